"""Sensitivity from a table of runs: what its algorithms and hyperparameters are."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from leadline.analysis.runs.counting import (
    counted,
)
from leadline.analysis.runs.groups import difference_labels, numbers, row_groups
from leadline.analysis.runs.tasks import (
    hyperparameters_of,
    named,
    score_runs,
    superseded,
    varied_within_tasks,
    with_tasks,
)
from leadline.analysis.sensitivity.scores import Sensitivity, score_sensitivity
from leadline.errors import InputError, unknown
from leadline.records.outcome import Status


def sensitivity_of_runs(
    runs: pd.DataFrame, hyperparameters: Sequence[str] | None = None, score: str = "score"
) -> list[Sensitivity]:
    """Scores each agent in a table of runs, with its tasks as the environments.

    The hyperparameters are by default the agent's settings that vary within a task. Anything
    else that varies within a task splits the agent into separately named algorithms.
    """
    runs = score_runs(with_tasks(runs))
    old = superseded(runs)
    left_out, runs = runs.loc[old, "agent"].value_counts(), runs[~old]
    if score not in runs:
        raise unknown("column", score, runs.columns)
    known = [name for name in runs.columns if name.startswith("agent.")]
    for name in hyperparameters or ():
        if name not in known:
            raise unknown("hyperparameter", name, known)
    scores = numbers(runs[score]).where(runs["status"] == Status.FINISHED)
    if not np.isfinite(scores).any():
        raise InputError(
            f"No run has a number for {score!r}. Sensitivity needs runs that use their "
            "whole budget, without diverging or stopping at discovery."
        )
    algorithms = np.empty(len(runs), dtype=object)
    tuned: dict[str, Sequence[str]] = {}
    for rows in row_groups(runs, ["agent"]):
        part = runs.iloc[rows]
        chosen = dict.fromkeys(hyperparameters or hyperparameters_of(part))
        names = [name for name in chosen if part[name].notna().any()]
        others = [name for name in varied_within_tasks(part) if name not in names]
        agent = part["agent"].iloc[0]
        algorithms[rows] = [named(agent, label) for label in difference_labels(part, others, [])]
        tuned |= dict.fromkeys(algorithms[rows], names)
    rows = runs[["seed", "caveat"]].assign(
        algorithm=algorithms,
        environment=runs["task"],
        score=scores,
        missing=runs["status"] == Status.MISSING,
    )
    agents = dict(zip(algorithms, runs["agent"], strict=True))
    results = score_sensitivity(rows, runs, tuned)
    for index, result in enumerate(results):
        if count := left_out.get(agents[result.algorithm], 0):
            remark = f"Left out: {counted(count, 'run')} on tasks that have a later revision."
            results[index] = replace(result, warning=f"{result.warning} {remark}".strip())
    return results
