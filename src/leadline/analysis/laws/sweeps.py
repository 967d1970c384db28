"""ψ against each setting that was swept."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from leadline.analysis.laws.excess import cell_errors
from leadline.analysis.laws.groups import fitted_cells
from leadline.analysis.laws.law import Fit, fit_law
from leadline.analysis.laws.likelihood import INDEPENDENT, Cells, natural, score_and_information
from leadline.analysis.laws.maximum import best_point, best_psi
from leadline.analysis.laws.resampling import resampled_psi
from leadline.analysis.runs.cells import (
    CELL,
    GROUP,
    count_cells,
    seed_residuals,
    seed_table,
    summed_counts,
)
from leadline.analysis.runs.groups import (
    difference_labels,
    group_ids,
    identity_columns,
    in_order,
    row_groups,
    varying,
)
from leadline.analysis.runs.table import RELEASE
from leadline.analysis.stats.intervals import Interval, Z, expanded_percentiles
from leadline.analysis.stats.seeds import variance_inflation


@dataclass(frozen=True)
class Sweep:
    """Groups that differ only in `setting`. `context` sets it apart from the agent's other sweeps.

    ψ depends on which cells were run, so besides each value's own fit there is one on just the
    cells that all the values have. `shared_fits` is empty if there are none.
    """

    agent: str
    context: str
    setting: str
    values: list
    fits: list[Fit]
    shared_fits: list[Fit]


def psi_sweeps(runs: pd.DataFrame, most: int = 24) -> list[Sweep]:
    """The `most` longest sweeps among runs from `cell_runs`."""
    counts = count_cells(runs)
    groups = runs.drop_duplicates(GROUP).merge(counts.query("runs > 0")[GROUP].drop_duplicates())
    found = []
    for own in (groups.iloc[rows] for rows in row_groups(groups, ["agent"])):
        columns = varying(own, ["env", *identity_columns(own)])
        for setting in (name for name in columns if name not in ("env", RELEASE)):
            others = [name for name in columns if name != setting]
            lines = [rows for rows in row_groups(own, others) if len(rows) > 1]
            contexts = difference_labels(own.iloc[[rows[0] for rows in lines]], others, within=[])
            found += [(own, *line, setting) for line in zip(lines, contexts, strict=True)]
    found.sort(key=lambda line: -len(line[1]))
    return [
        sweep_of(in_order(own.iloc[rows], [setting]), context, setting, counts)
        for own, rows, context, setting in found[:most]
    ]


def sweep_of(groups: pd.DataFrame, context: str, setting: str, counts: pd.DataFrame) -> Sweep:
    """`groups` has a row for each value of `setting`, in order, with the columns of `GROUP`."""
    cells = groups[GROUP].merge(counts)
    agent, values = groups["agent"].iloc[0], groups[setting].tolist()
    return Sweep(agent, context, setting, values, fit_law(cells), fit_law(shared_cells(cells)))


def psi_change(before: pd.DataFrame, after: pd.DataFrame) -> tuple[float, Interval] | None:
    """How much greater ψ is in one group's counts than in another's, on the cells that both have.

    The two are resampled together: by whole seeds if both know theirs, and otherwise by cells.
    It is None with fewer than three cells, or if either ψ has only a bound.
    """
    both = pd.concat([before.assign(group="before"), after.assign(group="after")])
    seeds_known = "by_seed" in before and "by_seed" in after
    both = both if seeds_known else both.drop(columns="by_seed", errors="ignore")
    shared = shared_cells(summed_counts(both.assign(agent="", env=""))).sort_values(CELL)
    if shared["group"].nunique() < 2:
        return None
    members, hardness, found, runs = shared[[*CELL, "discoveries", "runs"]].to_numpy(float).T
    by_seed = seed_table(shared["by_seed"]) if seeds_known else None
    together = Cells(members, hardness, found, runs, by_seed)
    sides = ((shared["group"] == side).to_numpy() for side in ("before", "after"))
    pair = [fitted_cells(together.where(side))[0] for side in sides]
    count = len(pair[0].runs)
    if count < 3 or any(cells.discoveries.sum() in (0, cells.runs.sum()) for cells in pair):
        return None
    change = best_psi(pair[1]) - best_psi(pair[0])
    if by_seed is None:
        first, second = (resampled_psi(best_point(own, INDEPENDENT), own) for own in pair)
        return change, expanded_percentiles(second - first, count)
    per_discovery, spreads = np.hstack([_psi_errors(pair[0], -1), _psi_errors(pair[1], 1)])
    residuals = seed_residuals(np.vstack([own.by_seed for own in pair if own.by_seed is not None]))
    inflation = variance_inflation(per_discovery[:, None] * residuals, spreads)
    half = Z * float(np.sqrt(inflation * (spreads**2).sum()))
    return change, (change - half, change + half)


def _psi_errors(cells: Cells, sign: int) -> np.ndarray:
    point = best_point(cells, INDEPENDENT)
    slope = -np.exp(point) * natural(point)  # Of ψ against the point.
    return cell_errors(point, cells, sign * slope / score_and_information(point, cells)[1][0])


def shared_cells(counts: pd.DataFrame) -> pd.DataFrame:
    """The rows of those cells in which every group has runs."""
    groups_in_cell = (counts["runs"] > 0).groupby(group_ids(counts, CELL)).transform("sum")
    return counts[groups_in_cell == len(counts.drop_duplicates(GROUP))]
