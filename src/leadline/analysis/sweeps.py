"""ψ against each setting that was swept."""

from dataclasses import dataclass

import pandas as pd

from leadline.analysis.cells import CELL, GROUP, cell_runs, count_verdicts
from leadline.analysis.groups import (
    difference_labels,
    group_ids,
    identity_columns,
    in_order,
    row_groups,
    varying,
)
from leadline.analysis.law import Fit, fit_law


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
    """The `most` longest sweeps in a table of runs."""
    runs = cell_runs(runs)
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


def shared_cells(counts: pd.DataFrame) -> pd.DataFrame:
    """The rows of those cells that every group has."""
    groups_in_cell = counts.groupby(group_ids(counts, CELL))["runs"].transform("size")
    return counts[groups_in_cell == len(counts.drop_duplicates(GROUP))]
