"""A colour of its own for each agent."""

import colorsys
import itertools
from collections.abc import Iterable, Iterator, Mapping

from matplotlib.colors import to_hex

from leadline.reports.style import AGENT_COLOURS, ORANGE, Colours

_SPARE = ["#999933", "#882255", ORANGE, "#8C510A", "#44AA99", "#A0A0A0", "#1A1AE6"]


def agent_colours(
    names: Iterable[str], agents: Mapping[str, str] | None = None, settled: Colours | None = None
) -> Colours:
    """No two names get the same colour. `agents` gives the stored agent behind a name.

    The first name of a built-in agent has that agent's colour in every report. Names that are
    `settled` keep theirs.
    """
    names, colours = list(dict.fromkeys(names)), dict(settled or {})
    for name in names:
        own = AGENT_COLOURS.get((agents or {}).get(name, name))
        if own and name not in colours and own not in colours.values():
            colours[name] = own
    taken = set(colours.values())
    spare = (colour for colour in _palette() if colour not in taken)
    return colours | dict(zip((name for name in names if name not in colours), spare, strict=False))


def _palette() -> Iterator[str]:
    yield from dict.fromkeys([*_SPARE, *AGENT_COLOURS.values()])
    for index in itertools.count():
        # Steps of the golden ratio keep any number of hues apart.
        yield to_hex(colorsys.hsv_to_rgb(index * 0.618034 % 1, 0.75, 0.55 + 0.15 * (index % 3)))
