"""Who did best in each task, by how much, and whether the seeds can tell."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from leadline.analysis.runs.counting import count_verdicts
from leadline.analysis.runs.groups import group_ids, row_groups
from leadline.analysis.runs.returns import FINAL, RETURNS, is_deep_sea, with_results
from leadline.analysis.runs.table import GREEDY
from leadline.analysis.runs.tasks import CONFIGURATION, named, scored
from leadline.analysis.stats.differences import (
    FEWEST_SEEDS,
    Difference,
    mean_difference,
    rate_difference,
)
from leadline.analysis.stats.intervals import TAIL, Interval, mean_interval, span, wilson_bounds
from leadline.records.outcome import Status

DISCOVERED, STEPS = "discovered", "discovery_step"
REACHED, STEPS_TO_RETURN = "reached", "steps_to_return"
# Among other agents, one with more variants than this competes with its best.
MOST_RIVAL_VARIANTS = 2
# Greedy and training returns disagree if they differ by more than this share, at this level.
DISAGREEMENT, DISAGREEMENT_LEVEL = 0.25, 0.01


@dataclass
class Entry:
    """One configuration's `values` by seed, their mean's `interval`, and its other `returns`.

    It was chosen as the best of so many variants if `best_of` is above 1. Its intervals then hold
    whichever was chosen, by Bonferroni's correction.
    """

    agent: str
    variant: str
    values: np.ndarray
    returns: dict[str, np.ndarray]
    best_of: int = 1
    interval: Interval | None = None

    @property
    def name(self) -> str:
        return named(self.agent, "best variant" if self.best_of > 1 else self.variant)

    @property
    def mean(self) -> float:
        return float(self.values.mean())


@dataclass(frozen=True)
class Standings:
    """A task's `entries` by one `measure`, best first, and the first's `leads` over the others."""

    task: str
    measure: str
    entries: list[Entry]
    leads: list[Difference]
    deep_sea: bool
    margin: float = 0.0
    per_step: bool = False

    @property
    def clear(self) -> bool:
        """Whether the first is ahead of all others. That takes no correction for their number."""
        return bool(self.leads) and all(lead.clear for lead in self.leads)

    @property
    def closest(self) -> tuple[Entry, Difference]:
        """The best rival that is not clearly behind, or else the runner-up."""
        return min(zip(self.entries[1:], self.leads, strict=True), key=lambda pair: pair[1].clear)

    @property
    def disagreeing(self) -> list[Entry]:
        """The entries whose greedy return is far from their last returns in training.

        The gap must be large beside both of those, and beside the range of all the task's means.
        The seeds must also rule out chance, among so many entries.
        """
        means = [values.mean() for entry in self.entries for values in entry.returns.values()]

        def far(greedy: np.ndarray, final: np.ndarray) -> bool:
            scale = max(abs(greedy.mean()), abs(final.mean()), max(means) - min(means))
            ends = mean_interval(greedy - final, DISAGREEMENT_LEVEL / 2 / len(self.entries))
            shown = ends is not None and len(greedy) >= FEWEST_SEEDS and ends[0] * ends[1] > 0
            return shown and abs((greedy - final).mean()) > max(DISAGREEMENT * scale, self.margin)

        both = [entry for entry in self.entries if {GREEDY, FINAL} <= entry.returns.keys()]
        return [entry for entry in both if far(entry.returns[GREEDY], entry.returns[FINAL])]


class Contest(NamedTuple):
    """The standings that decide a task, and those by return if it has any."""

    decided: Standings
    by_return: Standings | None


def contests(runs: pd.DataFrame, tasks: pd.DataFrame) -> list[Contest]:
    """A contest for each task with a result, from runs of `with_tasks` and their `task_returns`."""
    aiming = runs.reindex(columns=["until_return"])["until_return"].notna()
    found, runs = _races(runs[aiming]), runs[~aiming]
    finished = with_results(scored(runs), tasks).dropna(subset="result")
    has_goal = runs[DISCOVERED] | (runs["hardness_setting"] != "") | is_deep_sea(runs)
    searches = runs[runs["env"].isin(runs["env"][has_goal].unique())]
    searches = searches.merge(
        count_verdicts(searches, CONFIGURATION).query("runs > 0")[CONFIGURATION]
    )
    returns, goals = (dict(iter(rows.groupby("task", sort=False))) for rows in (finished, searches))
    for task in (task for task in runs["task"].unique() if task in returns or task in goals):
        by_return = None
        if task in returns:
            by_return = _standings(returns[task], *tasks.loc[task])
        decided = _decider(goals[task], by_return) if task in goals else by_return
        assert decided is not None
        found.append(Contest(decided, by_return))
    return found


def _races(runs: pd.DataFrame) -> list[Contest]:
    """Runs that stop at a return are judged by their steps, if all reached it."""
    owed = (runs["status"] == Status.MISSING).groupby(group_ids(runs, CONFIGURATION))
    tasks = runs[~owed.transform("any").astype(bool)].groupby("task", sort=False)
    return [
        Contest(_standings(rows, STEPS_TO_RETURN if rows[REACHED].all() else REACHED), None)
        for _, rows in tasks
    ]


def _decider(runs: pd.DataFrame, by_return: Standings | None) -> Standings:
    """DeepSea asks who finds the reward, so return decides there only if it has more to say."""
    by_discovery = _standings(runs, DISCOVERED)
    # Runs that stop at discovery have no return, which may leave none to compare.
    if by_return is None or (
        len(by_return.entries) == 1 < len(by_discovery.entries) and runs["until_discovery"].any()
    ):
        return _standings(runs, STEPS) if runs[STEPS].notna().all() else by_discovery
    if np.isinf(by_return.margin):
        return by_discovery
    if not by_return.deep_sea or by_return.measure == GREEDY:
        return by_return
    all_found = all(entry.mean == 1 for entry in by_discovery.entries)
    return by_return if not by_discovery.clear and (by_return.clear or all_found) else by_discovery


def _standings(runs: pd.DataFrame, measure: str, margin: float = 0.0) -> Standings:
    values = runs[measure].to_numpy(dtype=float)
    returns = runs.reindex(columns=RETURNS if measure in RETURNS else []).to_numpy(dtype=float)
    names, sign = (
        runs[["agent", "variant"]].to_numpy(),
        -1 if measure in (STEPS, STEPS_TO_RETURN) else 1,
    )
    entries, binary = [], np.isin(values, (0, 1)).all()
    for rows in row_groups(runs, ["agent", "variant"]):
        columns = zip(RETURNS, returns[rows].T, strict=False)
        known = {name: column for name, column in columns if np.isfinite(column).all()}
        agent, variant = names[rows[0]]
        entries.append(Entry(agent, variant, values[rows], known))
    entries = _best_variants(sorted(entries, key=lambda entry: -sign * entry.mean))
    for entry in entries:
        entry.interval = mean_interval(entry.values, tail := TAIL / entry.best_of)
        if binary:
            entry.interval = span(wilson_bounds(entry.values.sum(), len(entry.values), tail))
    (first, *rest), tail = entries, TAIL / entries[0].best_of
    leads = [
        rate_difference(first.values, other.values, tail)
        if binary
        else mean_difference(sign * first.values, sign * other.values, margin, tail=tail)
        for other in rest
    ]
    deep_sea = bool(is_deep_sea(runs.head(1)).all())
    task, per_step = runs[["task", "per_step"]].iloc[0]
    return Standings(task, measure, entries, leads, deep_sea, margin, per_step)


def _best_variants(ranked: list[Entry]) -> list[Entry]:
    variants = Counter(entry.agent for entry in ranked)
    if len(variants) == 1:
        return ranked
    best = {entry.agent: entry for entry in reversed(ranked)}
    return [
        replace(entry, best_of=count) if count > MOST_RIVAL_VARIANTS else entry
        for entry in ranked
        if (count := variants[entry.agent]) <= MOST_RIVAL_VARIANTS or entry is best[entry.agent]
    ]
