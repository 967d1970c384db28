"""Counting discoveries in each cell: one ensemble size at one hardness."""

import numpy as np
import pandas as pd

from leadline.analysis.runs.groups import (
    difference_labels,
    identity_columns,
    join_labels,
    numbers,
    ordered_groups,
)
from leadline.analysis.stats.intervals import wilson_bounds
from leadline.records.outcome import Status
from leadline.records.run import ENSEMBLE_SIZE

GROUP = ["agent", "env", "group"]
CELL = ["ensemble_size", "hardness"]
COUNTS = ["discoveries", "runs", "diverged", "missing"]


def cell_counts(runs: pd.DataFrame) -> pd.DataFrame:
    """One row per group and cell, for the runs whose environment has a hardness.

    A group is the runs that differ only in ensemble size, hardness, seed and stopping rule.
    `runs` counts those with a verdict: they discovered, or used their whole budget. The others
    are counted in `diverged` and `missing`.
    """
    return count_verdicts(cell_runs(runs), [*GROUP, *CELL])


def cell_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs that have a hardness, each seed once, with the columns of `GROUP` and `CELL`.

    The two settings that place a run in its cell are blanked, so that the settings which remain
    are those of its group.
    """
    runs = runs.reset_index(drop=True)
    hardness = pd.Series(np.nan, index=runs.index)
    for name in set(runs["hardness_setting"].unique()) & set(runs.columns):
        applies = runs["hardness_setting"] == name
        hardness = hardness.mask(applies, numbers(runs[name]))
        runs[name] = runs[name].astype(object).mask(applies).infer_objects()
    members = numbers(runs[ENSEMBLE_SIZE]).fillna(1).astype(int) if ENSEMBLE_SIZE in runs else 1
    runs = runs.drop(columns=ENSEMBLE_SIZE, errors="ignore")
    runs = runs.assign(ensemble_size=members, hardness=hardness)[np.isfinite(hardness)]
    if (runs["hardness"] % 1 == 0).all():
        runs = runs.astype({"hardness": int})

    identity = identity_columns(runs)
    groups, rank = ordered_groups(runs, ["agent", "env", *identity])
    labels = join_labels(
        difference_labels(groups, ["env"], within=["agent"]),
        difference_labels(groups, identity, within=["agent", "env"]),
    )
    runs = each_seed_once(runs.assign(group=rank), ["group", *CELL])
    return runs.assign(group=labels[runs["group"].to_numpy()])


def each_seed_once(runs: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Sorted by `keys` and seed. Of a seed run under both stopping rules, the fuller is kept."""
    status = runs["status"]
    fullness = np.select(
        [status == Status.FINISHED, runs["discovered"].astype(bool), status == Status.DIVERGED],
        [0, 1, 2],
        default=3,
    )
    # A failure finishes under both rules, but only the run that would have gone on gives a score.
    order = [*keys, "seed", "fullness", "until_discovery"]
    ranked = runs.assign(fullness=fullness).sort_values(order, kind="stable")
    return ranked.drop_duplicates([*keys, "seed"]).drop(columns="fullness")


def count_verdicts(runs: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The columns of `COUNTS` for each value of `keys`. Diverging later undoes no discovery."""
    discovered = runs["discovered"].astype(bool)
    diverged = (runs["status"] == Status.DIVERGED) & ~discovered
    missing = runs["status"] == Status.MISSING
    verdicts = runs[keys].assign(
        discoveries=discovered, runs=~(diverged | missing), diverged=diverged, missing=missing
    )
    return verdicts.groupby(keys, sort=False, observed=True)[COUNTS].sum().astype(int).reset_index()


def with_rates(counts: pd.DataFrame, prefix: str = "") -> pd.DataFrame:
    """Adds each row's discovery `rate`, with the `low` and `high` ends of Wilson's interval."""
    found, runs = counts[f"{prefix}discoveries"], counts[f"{prefix}runs"]
    low, high = wilson_bounds(found.to_numpy(), runs.to_numpy())
    rates = {"rate": found / runs, "low": low, "high": high}
    return counts.assign(**{prefix + name: values for name, values in rates.items()})


def summed_counts(counts: pd.DataFrame) -> pd.DataFrame:
    """The columns that a law needs, with rows that repeat a cell added together."""
    cells = counts.reindex(columns=GROUP).astype(object).fillna("")
    if "group" not in counts:
        cells["group"] = difference_labels(cells, ["env"], within=["agent"])
    cells[[*CELL, *COUNTS[:2]]] = counts[[*CELL, *COUNTS[:2]]]
    return cells.groupby([*GROUP, *CELL], sort=False).sum().reset_index()
