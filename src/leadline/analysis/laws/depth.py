"""Who explores deepest, read from the counts alone, with no law in between."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from leadline.analysis.laws.frontier import Crossing, half_crossings
from leadline.analysis.runs.cells import CELL, GROUP, count_cells
from leadline.analysis.runs.groups import group_ids
from leadline.analysis.runs.returns import is_deep_sea
from leadline.analysis.runs.tasks import named, with_names
from leadline.analysis.stats.differences import Difference, mean_difference, rate_difference


class Lead(NamedTuple):
    """The runs of the best and of a rival, in the cells that they share."""

    first: pd.DataFrame
    second: pd.DataFrame
    difference: Difference


@dataclass(frozen=True)
class Depth:
    """One task's runs at every hardness, and the best one's `leads`, the closest first."""

    task: str
    deep_sea: bool
    leads: list[Lead]
    runs: pd.DataFrame

    def frontiers(self, name: str) -> dict[int, Crossing]:
        """By ensemble size, the hardness at which half discover, where three cells place it."""
        cells = count_cells(self.runs[self.runs["name"] == name])
        return half_crossings(cells[cells.groupby("ensemble_size")["runs"].transform("size") > 2])


def depths(runs: pd.DataFrame) -> list[Depth]:
    """For runs from `cell_runs`: each task that was run at several hardnesses, largest first."""
    runs = runs.merge(count_cells(runs).query("runs > 0")[[*GROUP, *CELL]])
    if runs.empty:
        return []
    found = []
    for task, rows in with_names(runs.assign(hardness_setting="")).groupby("task", sort=False):
        if rows["hardness"].nunique() < 2:
            continue
        names = list(map(named, rows["agent"], rows["variant"]))
        rows = rows.assign(name=names, group=rows["variant"])
        leads = _leads(rows, CELL)
        if len(leads) < rows["name"].nunique() - 1:
            # Agents that have no ensemble size in common still meet at each hardness.
            several = rows.groupby("name")["ensemble_size"].transform("nunique") > 1
            sized = rows["name"] + " with " + rows["ensemble_size"].astype(str) + " members"
            rows = rows.assign(name=sized.where(several, rows["name"]))
            leads = _leads(rows, ["hardness"])
        deep_sea = bool(is_deep_sea(rows.head(1)).all())
        found.append(Depth(task, deep_sea, leads, rows))
    return sorted(found, key=lambda depth: -len(depth.runs))


def _lead(first: pd.DataFrame, second: pd.DataFrame) -> Lead:
    """Compares two sets of runs. Over several cells, each seed's share of them is one value."""
    a, b = (side.groupby("seed")["discovered"].mean().to_numpy(float) for side in (first, second))
    # Welch's interval has no width if every seed does the same, as when each always discovers.
    binary = all(np.isin(side, (0, 1)).all() for side in (a, b))
    difference = rate_difference(a, b) if binary else mean_difference(a, b, most=1)
    return Lead(first, second, difference)


def _leads(runs: pd.DataFrame, cell: list[str]) -> list[Lead]:
    """The best is the one that most exceeds the mean rate of the cells in which it ran."""
    runs = runs[["name", "seed", "discovered"]].assign(cell=group_ids(runs, cell))
    rates = runs.groupby(["name", "cell"], sort=False)["discovered"].mean()
    best = (rates - rates.groupby("cell").transform("mean")).groupby("name").sum().idxmax()
    ours, leads = runs[runs["name"] == best], []
    for _, theirs in runs[runs["cell"].isin(ours["cell"]) & (runs["name"] != best)].groupby("name"):
        leads.append(_lead(ours[ours["cell"].isin(theirs["cell"])], theirs))
    return sorted(leads, key=lambda lead: (lead.difference.clear, lead.difference.value))
