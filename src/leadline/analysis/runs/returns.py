"""Which return the agents of a task are judged by."""

import numpy as np
import pandas as pd

from leadline.analysis.runs.table import GREEDY
from leadline.analysis.runs.tasks import scored

FINAL, SCORE = "final_return", "score"
# In order of preference. The score averages over a whole run, so it charges for all exploration.
RETURNS = [GREEDY, FINAL, SCORE]
# The most that an episode of DeepSea pays for its moves.
MOVE_COSTS = 0.01
_DEEP_SEA = r"deep-sea$|bsuite:deep_sea|gymnasium:.*leadline/DeepSea-v0$"


def is_deep_sea(runs: pd.DataFrame) -> pd.Series:
    return runs["env"].astype(str).str.match(_DEEP_SEA).astype(bool)


def task_returns(runs: pd.DataFrame) -> pd.DataFrame:
    """For runs from `with_tasks`, a row for each task that has returns, indexed by task.

    `measure` is the first of `RETURNS` that every run has. A difference of up to `margin` may be
    only DeepSea's move costs. That is infinite if no run found its reward.
    """
    runs = scored(runs)
    # A run in which no training episode ended has no score, but may have a greedy return.
    evaluated = runs[GREEDY].notna().groupby(runs["task"]).transform("all").astype(bool)
    runs = runs[evaluated | runs[SCORE].notna()]
    values, tasks = runs.reindex(columns=RETURNS).astype(float), runs["task"].astype(object)
    measure = values.notna().groupby(tasks, sort=False).all().idxmax(axis=1)
    # Without its reward, the stochastic DeepSea's returns are noise of any size.
    paid = (runs["discovered"] | (values.max(axis=1) > 0.5)).groupby(tasks, sort=False).any()
    seas = is_deep_sea(runs).groupby(tasks, sort=False).any()
    margin = np.where(seas, np.where(paid, MOVE_COSTS, np.inf), 0)
    return pd.DataFrame({"measure": measure, "margin": margin})


def with_results(runs: pd.DataFrame, tasks: pd.DataFrame) -> pd.DataFrame:
    """Adds `result`: each run's return by the measure of its task, among `task_returns`."""
    measure, values = runs["task"].map(tasks["measure"]), runs.reindex(columns=RETURNS)
    choices = [values[name].to_numpy(dtype=float) for name in RETURNS]
    result = np.select([(measure == name).to_numpy(bool) for name in RETURNS], choices, np.nan)
    return runs.assign(result=result)
