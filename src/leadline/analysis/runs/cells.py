"""Counting discoveries in each cell: one ensemble size at one hardness."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from leadline.analysis.runs.counting import COUNTS, caveats, count_verdicts, without_incomplete
from leadline.analysis.runs.groups import (
    difference_labels,
    identity_columns,
    join_labels,
    numbers,
    ordered_groups,
    row_groups,
)
from leadline.analysis.runs.table import GREEDY, standardised
from leadline.analysis.stats.intervals import wilson_bounds
from leadline.records.outcome import Status
from leadline.records.run import ENSEMBLE_SIZE

GROUP = ["agent", "env", "group"]
CELL = ["ensemble_size", "hardness"]


def cell_counts(runs: pd.DataFrame) -> pd.DataFrame:
    """One row per group and cell, for the runs whose environment has a hardness."""
    return count_cells(cell_runs(runs))


def count_cells(runs: pd.DataFrame) -> pd.DataFrame:
    """The `COUNTS` of runs from `cell_runs`, each cell's `caveat`, and its counts `by_seed`."""
    keys = [*GROUP, *CELL]
    each = runs[["seed", "discovered"]].assign(runs=1).to_numpy(dtype=np.int64)
    cells, texts = row_groups(runs, keys), runs["caveat"].to_numpy()
    return count_verdicts(runs, keys).assign(
        caveat=pd.Series([caveats(texts[rows]) for rows in cells], dtype=object),
        by_seed=pd.Series([tuple(map(tuple, each[rows].tolist())) for rows in cells], dtype=object),
    )


def seed_table(by_seed: Sequence[tuple]) -> np.ndarray:
    """`[cell, discoveries or runs, seed]`, from each cell's `(seed, discoveries, runs)` triples."""
    seed, *tallies = np.concatenate(list(by_seed)).T
    cell = np.repeat(np.arange(len(by_seed)), [len(runs) for runs in by_seed])
    seeds, place = np.unique(seed, return_inverse=True)
    table = np.zeros((len(by_seed), len(seeds), 2))
    np.add.at(table, (cell, place), np.transpose(tallies))
    return table.swapaxes(1, 2)


def seed_residuals(table: np.ndarray) -> np.ndarray:
    """From a `seed_table`, each seed's discoveries in each cell, less its share of the cell's."""
    found, runs = table[:, 0], table[:, 1]
    residuals = found - runs * found.sum(axis=1, keepdims=True) / runs.sum(axis=1, keepdims=True)
    return residuals[:, runs.any(axis=0)]


def cell_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs that have a hardness, each seed once, with the columns of `GROUP` and `CELL`.

    The two settings that place a run in its cell are blanked, so that the settings which remain
    are those of its group.
    """
    runs = standardised(runs).copy()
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
    """Sorted by `keys` and seed. Of a seed that was run in several ways, the fullest is kept."""
    status = runs["status"]
    fullness = np.select(
        [status == Status.FINISHED, runs["discovered"], status == Status.DIVERGED],
        [0, 1, 2],
        default=3,
    )
    # A failure finishes under both rules, but only the run that would have gone on gives a score.
    order = [*keys, "seed", "fullness", "until_discovery", "unevaluated"]
    ranked = runs.assign(
        fullness=fullness, unevaluated=runs.reindex(columns=[GREEDY])[GREEDY].isna()
    )
    ranked = ranked.sort_values(order, kind="stable").drop_duplicates([*keys, "seed"])
    return ranked.drop(columns=["fullness", "unevaluated"])


def with_rates(counts: pd.DataFrame, prefix: str = "") -> pd.DataFrame:
    """Adds each row's discovery `rate`, with the `low` and `high` ends of Wilson's interval."""
    found, runs = counts[f"{prefix}discoveries"], counts[f"{prefix}runs"]
    low, high = wilson_bounds(found.to_numpy(), runs.to_numpy())
    rates = {"rate": found / runs, "low": low, "high": high}
    return counts.assign(**{prefix + name: values for name, values in rates.items()})


def summed_counts(counts: pd.DataFrame) -> pd.DataFrame:
    """The columns that a law needs, with rows that repeat a cell added together."""
    counts = counts.reset_index(drop=True)
    cells = counts.reindex(columns=[*GROUP, "caveat"]).astype(object).where(pd.notna, "")
    if "group" not in counts:
        cells["group"] = difference_labels(cells, ["env"], within=["agent"])
    tallies = counts.reindex(columns=[*CELL, *COUNTS], fill_value=0)
    cells = cells.assign(**tallies, **counts.filter(["by_seed"]))
    if cells.duplicated([*GROUP, *CELL]).any():
        sums: dict = {name: "sum" for name in (*COUNTS, "by_seed") if name in cells}
        repeats = cells.groupby([*GROUP, *CELL], sort=False, as_index=False)
        cells = repeats.agg(sums | {"caveat": caveats})
    return without_incomplete(cells)
