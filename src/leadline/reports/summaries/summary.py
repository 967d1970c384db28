"""Everything that a report shows, computed from a table of runs and its curves."""

from dataclasses import replace

import numpy as np
import pandas as pd

from leadline.analysis.laws.depth import Depth, depths
from leadline.analysis.runs.cells import cell_runs
from leadline.analysis.runs.configurations import discovery_table, lost_scores, score_table
from leadline.analysis.runs.groups import natural_key
from leadline.analysis.runs.ranking import rank_contenders
from leadline.analysis.runs.returns import RETURNS, task_returns, with_results, within_limits
from leadline.analysis.runs.standings import (
    DISCOVERED,
    MOST_RIVAL_VARIANTS,
    Entry,
    Standings,
    contests,
)
from leadline.analysis.runs.table import GREEDY
from leadline.analysis.runs.tasks import CONFIGURATION, named, scored, superseded, with_tasks
from leadline.analysis.sensitivity.effects import setting_effects
from leadline.analysis.sensitivity.scores import sensitivity_of_runs
from leadline.analysis.stats.bands import CurveSource
from leadline.analysis.stats.intervals import Interval, mean_interval, wilson_bounds
from leadline.records.outcome import Status
from leadline.reports.colours import agent_colours
from leadline.reports.options import Options
from leadline.reports.style import Colours
from leadline.reports.summaries.contenders import MOST_VARIANTS, contenders, runs_of, spread
from leadline.reports.summaries.dynamics import Line, summarise_curves, survival_lines
from leadline.reports.summaries.scaling import summarise_scaling
from leadline.reports.summaries.selection import Selection

MOST_TASKS = 6


class Summary:
    """A part that does not apply to the runs is None or empty."""

    def __init__(
        self, runs: pd.DataFrame, curves: CurveSource, options: Options | None = None
    ) -> None:
        """Loads only the curves that will be drawn, however many runs there are."""
        self.options = options or Options()
        self.selection = Selection(runs, self.options)
        self.runs = runs = self.selection.runs
        self.labelled = labelled = self.selection.labelled(with_tasks(runs))
        self.agents, self.tasks = sorted(set(runs["agent"])), list(labelled["task"].unique())
        self.statuses = {status.value: int((runs["status"] == status).sum()) for status in Status}
        self.colours = _colours(labelled)

        self.returns = task_returns(labelled)
        old = superseded(labelled).groupby(labelled["task"]).transform("all").astype(bool)
        self.superseded_tasks = labelled.loc[old, "task"].nunique()
        self.contests = contests(labelled[~old], self.returns)

        self.scaling = summarise_scaling(runs, curves)
        # When every run belongs to the scaling study, its fits sum the runs up.
        self.about_scaling = bool(self.scaling and (runs["hardness_setting"] != "").all())
        self.depths = self._depths(labelled[~old]) if self.about_scaling else []

        self.scores = scores = within_limits(score_table(labelled), self.returns)
        self.lost_scores = lost_scores(labelled)
        self.discovery = discovery_table(labelled)
        # A run with no complete episode has no result, but it still has curves.
        finished = with_results(scored(labelled), self.returns)
        results = finished.groupby(CONFIGURATION, sort=False, as_index=False)["result"].mean()
        self.survival = _survival(labelled, self.discovery.merge(results, how="left"))
        tried = pd.concat(
            [scores[CONFIGURATION], self.lost_scores[CONFIGURATION]]
        ).drop_duplicates()
        was_tuned = tried.duplicated(["task", "agent"]).any() and tried["task"].nunique() > 1
        self.sensitivity = sensitivity_of_runs(runs) if was_tuned and len(scores) else []

        results = results.merge(scores, how="left")
        chosen = contenders(results, "score")
        competing = runs_of(chosen, finished)
        self.contenders = chosen.dropna(subset="score")
        current = ~competing["task"].isin(labelled.loc[old, "task"])
        self.ranking = rank_contenders(competing[current].dropna(subset="score"), self.returns)

        # The rest is limited to `MOST_TASKS` tasks.
        shown = _tasks_to_show(finished)
        self.in_view = labelled[labelled["task"].isin(shown)]
        self.effects = _possible(setting_effects(self.in_view), self.returns)
        self.confounded = _confounded(self.effects, self.in_view)
        drawn = runs_of(contenders(results, "result"), finished)
        drawn = drawn[drawn["task"].isin(shown)]
        self.lines, self.coverage = summarise_curves(drawn, curves, self.options.smoothing)

    @property
    def about_settings(self) -> bool:
        """Whether the study varied one agent's settings, or several agents' in earnest."""
        values = (
            self.effects[~self.confounded].groupby(["agent", "task", "setting", "measure"]).size()
        )
        return bool((values > (MOST_RIVAL_VARIANTS if len(self.agents) > 1 else 1)).any())

    @property
    def about_discovery(self) -> bool:
        return all(own.decided.measure not in RETURNS for own in self.contests)

    def interval(self, standings: Standings, entry: Entry) -> Interval | None:
        """The 95% interval of an entry's mean, within what is possible."""
        if standings.measure == DISCOVERED:
            low, high = wilson_bounds(entry.values.sum(), np.array(len(entry.values)))
        elif (ends := mean_interval(entry.values)) is None:
            return None
        elif standings.measure in RETURNS:
            low, high = np.clip(ends, *self.returns.loc[standings.task, ["least", "most"]])
        else:
            low, high = np.maximum(ends, 0)
        return float(low), float(high)

    def _depths(self, runs: pd.DataFrame) -> list[Depth]:
        """Nothing, if the answer to the study is in its returns and not in who finds the goal."""
        decided = [own.decided for own in self.contests]
        if any(own.measure == GREEDY for own in decided):
            return []
        if all(own.measure in RETURNS and not own.deep_sea for own in decided):
            return []
        found = depths(cell_runs(runs).query("hardness >= 0"))
        if all(own.leads and own.runs["discovered"].all() for own in found):
            return []
        return [
            replace(own, task=self.selection.task(own.task, own.runs["env"].iloc[0]))
            for own in found
        ]


def _colours(runs: pd.DataFrame) -> Colours:
    """For each agent, and for its variants if they are so few that they compete as agents do."""
    kinds = runs[["agent", "stored_agent", "variant"]].drop_duplicates()
    agents = dict(sorted(zip(kinds["agent"], kinds["stored_agent"], strict=True)))
    most = MOST_VARIANTS if len(agents) == 1 else MOST_RIVAL_VARIANTS
    firsts: dict[str, str] = {}
    others: list[str] = []
    for agent, variants in kinds.groupby("agent")["variant"]:
        if variants.nunique() <= most:
            first, *rest = (named(agent, own) for own in sorted(set(variants), key=natural_key))
            firsts[first], others = agent, others + rest
    colours = agent_colours([*agents, *others], agents)
    return colours | {first: colours[agent] for first, agent in firsts.items()}


def _possible(effects: pd.DataFrame, returns: pd.DataFrame) -> pd.DataFrame:
    """Intervals end where scores must, and the other measures are never negative."""
    effects = effects.astype({"low": float, "high": float})
    others = effects.assign(low=effects["low"].clip(lower=0))
    return within_limits(effects, returns).where(effects["measure"] == "score", others, axis=0)


def _confounded(effects: pd.DataFrame, runs: pd.DataFrame) -> pd.Series:
    """A few variants that differ in several settings at once, as presets do, show no effect."""
    variants = runs.groupby(["agent", "task"])["variant"].nunique()
    pairs = zip(effects["agent"], effects["task"], strict=True)
    few = pd.Series([variants[pair] <= MOST_VARIANTS for pair in pairs], effects.index, bool)
    return few & ~effects["matched"].astype(bool)


def _tasks_to_show(runs: pd.DataFrame) -> list[str]:
    """An even spread of the tasks, after one for each pairing of agent and environment."""
    tasks = runs["task"].unique()
    ends = runs.drop_duplicates(["agent", "env"], keep="last")["task"].unique()[:MOST_TASKS]
    return [*ends, *spread(tasks[~pd.Index(tasks).isin(ends)], MOST_TASKS - len(ends))]


def _survival(runs: pd.DataFrame, configurations: pd.DataFrame) -> list[Line]:
    """A task in which nothing was found has no curve to draw."""
    runs = runs_of(contenders(configurations[configurations["runs"] > 0], "result"), runs)
    tasks = runs.loc[runs["discovered"], "task"].unique()
    return survival_lines(runs[runs["task"].isin(spread(tasks, MOST_TASKS))])
