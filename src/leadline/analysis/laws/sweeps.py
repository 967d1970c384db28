"""ψ against each setting that was swept."""

from dataclasses import dataclass

import pandas as pd

from leadline.analysis.laws.law import Fit, fit_law
from leadline.analysis.runs.cells import CELL, GROUP, count_cells
from leadline.analysis.runs.groups import (
    difference_labels,
    group_ids,
    identity_columns,
    in_order,
    row_groups,
    varying,
)
from leadline.analysis.runs.table import RELEASE


@dataclass(frozen=True)
class Sweep:
    """Groups that differ only in `setting`. `shared_fits` use just the cells that they all have."""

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
    for peers in (groups.iloc[rows] for rows in row_groups(groups, ["agent"])):
        columns = varying(peers, ["env", *identity_columns(peers)])
        for setting in (name for name in columns if name not in ("env", RELEASE)):
            others = [name for name in columns if name != setting]
            lines = [rows for rows in row_groups(peers, others) if len(rows) > 1]
            contexts = difference_labels(peers.iloc[[rows[0] for rows in lines]], others, within=[])
            found += [(peers, *line, setting) for line in zip(lines, contexts, strict=True)]
    found.sort(key=lambda line: -len(line[1]))
    return [
        sweep_of(in_order(peers.iloc[rows], [setting]), context, setting, counts)
        for peers, rows, context, setting in found[:most]
    ]


def sweep_of(groups: pd.DataFrame, context: str, setting: str, counts: pd.DataFrame) -> Sweep:
    """`groups` has a row for each value of `setting`, in order, with the columns of `GROUP`."""
    cells = groups[GROUP].merge(counts)
    agent, values = groups["agent"].iloc[0], groups[setting].tolist()
    return Sweep(agent, context, setting, values, fit_law(cells), fit_law(shared_cells(cells)))


def shared_cells(counts: pd.DataFrame) -> pd.DataFrame:
    """The rows of those cells in which every group has runs."""
    groups_in_cell = (counts["runs"] > 0).groupby(group_ids(counts, CELL)).transform("sum")
    return counts[groups_in_cell == len(counts.drop_duplicates(GROUP))]
