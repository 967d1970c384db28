"""ψ against each setting that was swept."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from leadline.analysis.laws.law import Fit, fit_law, fitted_cells, groups_of, resampled_psi
from leadline.analysis.laws.likelihood import INDEPENDENT
from leadline.analysis.laws.maximum import best_point, best_psi
from leadline.analysis.runs.cells import CELL, GROUP, count_verdicts
from leadline.analysis.runs.groups import (
    difference_labels,
    group_ids,
    identity_columns,
    in_order,
    row_groups,
    varying,
)
from leadline.analysis.stats.intervals import Interval, expanded_percentiles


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
    counts = count_verdicts(runs, [*GROUP, *CELL]).query("runs > 0")
    groups = runs.drop_duplicates(GROUP).merge(counts[GROUP].drop_duplicates())
    found = []
    for own in (groups.iloc[rows] for rows in row_groups(groups, ["agent"])):
        columns = varying(own, ["env", *identity_columns(own)])
        for setting in (name for name in columns if name != "env"):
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

    The two are resampled together, so the law's misfit, which they share, largely cancels. It is
    None with fewer than three cells, or if either ψ has only a bound.
    """
    both = pd.concat([before.assign(group="before"), after.assign(group="after")])
    shared = shared_cells(both.assign(agent="", env="").query("runs > 0"))
    pair = [fitted_cells(cells)[0] for _, cells in groups_of(shared)]
    pair = [cells.where(np.lexsort([cells.hardness, cells.members])) for cells in pair]
    count = len(pair[0].runs) if len(pair) == 2 else 0
    if count < 3 or any(cells.discoveries.sum() in (0, cells.runs.sum()) for cells in pair):
        return None
    first, second = (resampled_psi(best_point(cells, INDEPENDENT), cells) for cells in pair)
    return best_psi(pair[1]) - best_psi(pair[0]), expanded_percentiles(second - first, count)


def shared_cells(counts: pd.DataFrame) -> pd.DataFrame:
    """The rows of those cells that every group has."""
    groups_in_cell = counts.groupby(group_ids(counts, CELL))["runs"].transform("size")
    return counts[groups_in_cell == len(counts.drop_duplicates(GROUP))]
