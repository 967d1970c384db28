"""Naming each run's task and variant, and choosing the runs whose scores may be compared."""

import numpy as np
import pandas as pd

from leadline.analysis.runs.cells import each_seed_once
from leadline.analysis.runs.groups import (
    difference_labels,
    identity_columns,
    join_labels,
    ordered_groups,
    row_groups,
    value_texts,
    varying,
)
from leadline.records.outcome import Status

BUDGET = ["episodes", "steps"]
# The columns that name a configuration once `with_tasks` has labelled the runs.
CONFIGURATION = ["task", "agent", "variant"]


def with_tasks(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs in order, each seed once, with a `task` and a `variant` label.

    A task is an environment with its settings, data and budget. A variant names whatever else
    varies within at least one task for that agent.
    """
    defining = _task_columns(runs)
    configurations, rank = ordered_groups(runs, ["env", *defining, "agent", *_agent_columns(runs)])
    configurations = configurations.assign(task=_task_labels(configurations, defining))
    variants = np.full(len(configurations), "", dtype=object)
    for rows in row_groups(configurations, ["agent"]):
        own = configurations.iloc[rows]
        variants[rows] = difference_labels(own, varied_within_tasks(own), within=[])

    tasks = configurations["task"].to_numpy()
    labelled = runs.assign(task=tasks[rank], variant=variants[rank], rank=rank)
    return each_seed_once(labelled, ["rank"]).drop(columns="rank").reset_index(drop=True)


def varied_within_tasks(runs: pd.DataFrame) -> list[str]:
    """The settings and conditions that take several values within one task."""
    columns = varying(runs, _agent_columns(runs))
    distinct = runs.groupby("task", sort=False)[columns].nunique(dropna=False)
    return [name for name in columns if (distinct[name] > 1).any()]


def hyperparameters_of(runs: pd.DataFrame) -> list[str]:
    """The settings that were tuned, in the runs of one agent."""
    return [name for name in varied_within_tasks(runs) if name.startswith("agent.")]


def scored(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs that used their whole budget whatever they found.

    Where runs stop at discovery, those that finish are the failures, so their mean would mislead.
    """
    stopping = runs["env"].isin(runs.loc[runs["status"] == Status.STOPPED, "env"].unique())
    selected = stopping & runs["until_discovery"].astype(bool)
    return runs[(runs["status"] == Status.FINISHED) & ~selected]


def named(name: str, label: str) -> str:
    return f"{name} ({label})" if label else name


def _task_columns(runs: pd.DataFrame) -> list[str]:
    return [*(name for name in runs.columns if name.startswith("env.")), *BUDGET, "data"]


def _agent_columns(runs: pd.DataFrame) -> list[str]:
    return [name for name in identity_columns(runs) if name not in _task_columns(runs)]


def _task_labels(configurations: pd.DataFrame, defining: list[str]) -> list[str]:
    settings = [name for name in defining if name != "data"]
    labels = difference_labels(configurations, settings, within=["env"])
    for rows in row_groups(configurations, ["env"]):
        own = configurations.iloc[rows]
        hardness = own["hardness_setting"].iloc[0]
        if hardness in settings and not varying(own, [hardness]):
            labels[rows] = join_labels(f"{hardness}=" + value_texts(own[hardness]), labels[rows])
    labels = join_labels(labels, configurations["data"].fillna("").to_numpy(dtype=object))
    return [named(env, label) for env, label in zip(configurations["env"], labels, strict=True)]
