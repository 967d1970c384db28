"""From a table of counts to the arrays that a law is fitted to, one group at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from leadline.analysis.laws.likelihood import Cells
from leadline.analysis.runs.cells import CELL, GROUP, seed_table, summed_counts
from leadline.analysis.runs.counting import Accounted
from leadline.analysis.runs.groups import row_groups


class Group(NamedTuple):
    names: tuple[str, str, str]
    cells: Cells
    account: Accounted


def groups_of(counts: pd.DataFrame) -> Iterator[Group]:
    """A group's cells come in an order that does not depend on the rows'."""
    table = summed_counts(counts)
    columns = {name: column.to_numpy() for name, column in table.items()}
    values = table[[*CELL, "discoveries", "runs"]].to_numpy(dtype=float)
    for rows in row_groups(table, GROUP):
        rows = rows[np.lexsort(values[rows].T)]
        part = {name: column[rows] for name, column in columns.items()}
        by_seed = seed_table(part["by_seed"]) if "by_seed" in part else None
        members, hardness, discoveries, runs = values[rows].T
        agent, env, group = (part[name][0] for name in GROUP)
        cells = Cells(members, hardness, discoveries, runs, by_seed)
        yield Group((agent, env, group), cells, Accounted.of(part))


def fitted_cells(cells: Cells) -> tuple[Cells, list[str]]:
    """The cells to which a law is fitted, and what should be said of the others."""
    notes = []
    used = cells.runs > 0
    if (used & (cells.hardness == 0)).any():
        used &= cells.hardness > 0
        notes.append("Cells of hardness 0 say nothing of ψ and are left out.")
    if (used & (cells.members > 1)).any():
        used &= cells.members > 1
    elif used.any():
        notes.append("Fitted on K = 1, since no larger ensemble was run.")
    return cells.where(used), notes
