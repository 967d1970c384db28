"""How the contenders compare over the tasks that they share."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd

from leadline.analysis.stats.comparisons import (
    interquartile_mean,
    percentile_scale,
    probability_of_improvement,
)


@dataclass(frozen=True)
class Ranking:
    """`iqm` has the contenders of the most contested task, over all the `tasks` that they share.

    Scores are normalised if there are several. `improvement` has each pair once, the likelier
    winner first, on the tasks that those two share.
    """

    tasks: int
    iqm: pd.DataFrame
    improvement: pd.DataFrame


def rank_contenders(runs: pd.DataFrame, facts: pd.DataFrame) -> Ranking:
    """For scored runs with `contender` labels, and the `facts` of their `task_returns`."""
    scores: dict[str, dict[str, pd.Series]] = {}
    for (contender, task), rows in runs.groupby(["contender", "task"], sort=False):
        scores.setdefault(contender, {})[task] = rows.set_index("seed")["score"]
    agents = dict(zip(runs["contender"], runs["agent"], strict=True))
    tasks = list(runs["task"].unique())
    fields = ({name: row for name, row in scores.items() if task in row} for task in tasks)
    field = max(fields, key=len, default={})
    shared = [task for task in tasks if all(task in row for row in field.values())]
    scales = {t: percentile_scale(np.hstack([row[t] for row in field.values()])) for t in shared}
    # DeepSea's returns already run from 0 to 1, and its percentiles could magnify move costs.
    scales |= {task: (0.0, 1.0) for task in shared if len(shared) == 1 or facts["margin"][task]}

    iqm = []
    for name, row in field.items():
        value, interval = interquartile_mean([(row[t] - a) / b for t, (a, b) in scales.items()])
        iqm.append((name, agents[name], value, *(interval or (np.nan, np.nan))))
    pairs = []
    for first, second in itertools.combinations(scores, 2):
        if tasks := [task for task in scores[first] if task in scores[second]]:
            ours, theirs = ([scores[name][task] for task in tasks] for name in (first, second))
            margins = facts["margin"][tasks].tolist()
            chance, (low, high) = probability_of_improvement(ours, theirs, margins)
            if chance < 0.5:
                first, second, chance, low, high = second, first, 1 - chance, 1 - high, 1 - low
            pairs.append((first, second, agents[first], len(tasks), chance, low, high))
    pair_columns = ["contender", "rival", "agent", "tasks", "probability", "low", "high"]
    return Ranking(
        len(shared),
        pd.DataFrame(iqm, columns=["contender", "agent", "iqm", "low", "high"]),
        pd.DataFrame(pairs, columns=pair_columns),
    )
