"""Which return the agents of a task are judged by, and what values a return there can take."""

import numpy as np
import pandas as pd

from leadline.analysis.runs.groups import row_groups
from leadline.analysis.runs.table import GREEDY
from leadline.analysis.runs.tasks import scored

FINAL, SCORE = "final_return", "score"
# In order of preference. The score averages over a whole run, so it charges for all exploration.
RETURNS = [GREEDY, FINAL, SCORE]
# The most that an episode of DeepSea pays for its moves.
MOVE_COSTS = 0.01
_DEEP_SEA = r"deep-sea$|bsuite:deep_sea|gymnasium:.*leadline/DeepSea-v0$"
_LIMITS = {
    _DEEP_SEA: (-MOVE_COSTS, 1 - MOVE_COSTS),
    "cartpole$": (0, 500),
    "cartpole-swingup$": (-0.1, 1),
    "mnist$": (-1, 1),
}


def is_deep_sea(runs: pd.DataFrame) -> pd.Series:
    return runs["env"].astype(str).str.match(_DEEP_SEA).astype(bool)


def task_returns(runs: pd.DataFrame) -> pd.DataFrame:
    """For runs from `with_tasks`, a row for each task that has returns, indexed by task.

    `measure` is the first of `RETURNS` that every run has. No return lies outside `least` to
    `most`. A difference of up to `margin` may be only DeepSea's move costs. That is infinite if no
    run found its reward.
    """
    runs = scored(runs).dropna(subset=SCORE)
    values = runs.reindex(columns=RETURNS).to_numpy(dtype=float)
    seas, found = is_deep_sea(runs).to_numpy(), runs["discovered"].to_numpy(dtype=bool)
    limits = np.full((len(runs), 2), [-np.inf, np.inf])
    for pattern, known in _LIMITS.items():
        limits[runs["env"].astype(str).str.match(pattern).to_numpy(dtype=bool)] = known
    rows = {}
    for places in row_groups(runs, ["task"]):
        returns, sea = values[places], seas[places[0]]
        measure = RETURNS[np.isfinite(returns).all(axis=0).argmax()]
        # Without its reward, the stochastic DeepSea's returns are noise of any size.
        paid = found[places].any() or np.nanmax(returns) > 0.5
        margin = 0 if not sea else MOVE_COSTS if paid else np.inf
        least, most = limits[places[0]]
        ends = -_ceiling(-returns, -least), _ceiling(returns, most)
        rows[runs["task"].iloc[places[0]]] = measure, margin, *ends
    columns = ["measure", "margin", "least", "most"]
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), dtype=object), columns)
    return table.astype(dict.fromkeys(columns[1:], float))


def with_results(runs: pd.DataFrame, tasks: pd.DataFrame) -> pd.DataFrame:
    """Adds `result`: each run's return by the measure of its task, among `task_returns`."""
    measure, values = runs["task"].map(tasks["measure"]), runs.reindex(columns=RETURNS)
    choices = [values[name].to_numpy(dtype=float) for name in RETURNS]
    result = np.select([(measure == name).to_numpy(bool) for name in RETURNS], choices, np.nan)
    return runs.assign(result=result)


def within_limits(table: pd.DataFrame, tasks: pd.DataFrame) -> pd.DataFrame:
    """Cuts the `low` and `high` ends of intervals to the returns that each `task` can give."""
    least, most = (table["task"].map(tasks[end]).astype(float) for end in ("least", "most"))
    return table.assign(low=table["low"].clip(lower=least), high=table["high"].clip(upper=most))


def _ceiling(returns: np.ndarray, known: float) -> float:
    """Where none is known, a highest return that several runs meet exactly is taken for one."""
    highest = float(np.nanmax(returns))
    if np.isfinite(known):
        return max(known, highest)
    return highest if (returns == highest).any(axis=1).sum() > 1 else np.inf
