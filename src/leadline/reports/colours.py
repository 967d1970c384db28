"""A colour for each agent, and for its variants if they are so few that they compete as agents."""

import colorsys
import itertools
from collections.abc import Iterable, Mapping

import pandas as pd
from matplotlib.colors import to_hex

from leadline.analysis.runs.groups import natural_key
from leadline.analysis.runs.standings import MOST_RIVAL_VARIANTS
from leadline.analysis.runs.tasks import named
from leadline.reports.style import AGENT_COLOURS, ORANGE, Colours
from leadline.reports.summaries.contenders import MOST_VARIANTS

_SPARE = ["#999933", "#882255", ORANGE, "#8C510A", "#44AA99", "#1A1AE6"]


def agent_colours(names: Iterable[str], agents: Mapping[str, str] | None = None) -> Colours:
    """No two names share one. `agents` gives the stored agent behind a name."""
    # Steps of the golden ratio keep any number of hues apart.
    hues = (colorsys.hsv_to_rgb(index * 0.618034 % 1, 0.75, 0.7) for index in itertools.count())
    spare, colours = itertools.chain(_SPARE, map(to_hex, hues)), Colours()
    for name in dict.fromkeys(names):
        usual = AGENT_COLOURS.get((agents or {}).get(name, name))
        colours[name] = usual if usual and usual not in colours.values() else next(spare)
    return colours


def report_colours(runs: pd.DataFrame) -> Colours:
    """An agent's first variant has the agent's colour."""
    agents = dict(runs.groupby("agent")["stored_agent"].first())
    most = MOST_VARIANTS if len(agents) == 1 else MOST_RIVAL_VARIANTS
    variants = {
        agent: [named(agent, label) for label in sorted(labels, key=natural_key)]
        for agent, labels in runs.groupby("agent")["variant"].unique().items()
        if len(labels) <= most
    }
    others = [name for names in variants.values() for name in names[1:]]
    colours = agent_colours([*agents, *others], agents)
    return colours | {names[0]: colours[agent] for agent, names in variants.items()}
