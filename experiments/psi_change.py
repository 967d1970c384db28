"""The difference between two groups' ψ, with its 95% interval."""

import numpy as np
import pandas as pd

from leadline.analysis.laws.law import fitted_cells
from leadline.analysis.laws.likelihood import (
    INDEPENDENT,
    Cells,
    best_point,
    natural,
    score_and_information,
)
from leadline.analysis.laws.sweeps import shared_cells
from leadline.analysis.laws.uncertainty import cell_errors, resampled_psi
from leadline.analysis.runs.cells import CELL, seed_residuals, seed_table, summed_counts
from leadline.analysis.stats.intervals import Interval, Z, expanded_percentiles, variance_inflation


def psi_change(before: pd.DataFrame, after: pd.DataFrame) -> tuple[float, Interval] | None:
    """How much greater ψ is in one group's counts than in another's, on the cells that both have.

    The two are resampled together: by whole seeds if both know theirs, and otherwise by cells.
    It is None with fewer than three cells, or if either ψ has only a bound.
    """
    both = pd.concat([before.assign(group="before"), after.assign(group="after")])
    seeds_knside = "by_seed" in before and "by_seed" in after
    both = both if seeds_knside else both.drop(columns="by_seed", errors="ignore")
    shared = shared_cells(summed_counts(both.assign(agent="", env=""))).sort_values(CELL)
    if shared["group"].nunique() < 2:
        return None
    members, hardness, found, runs = shared[[*CELL, "discoveries", "runs"]].to_numpy(float).T
    by_seed = seed_table(shared["by_seed"]) if seeds_knside else None
    together = Cells(members, hardness, found, runs, by_seed)
    sides = ((shared["group"] == side).to_numpy() for side in ("before", "after"))
    pair = [fitted_cells(together.where(side))[0] for side in sides]
    count = len(pair[0].runs)
    if count < 3 or any(cells.discoveries.sum() in (0, cells.runs.sum()) for cells in pair):
        return None
    points = [best_point(side, INDEPENDENT) for side in pair]
    change = (natural(points[1]) - natural(points[0])).item()
    if by_seed is None:
        first, second = map(resampled_psi, points, pair)
        return change, expanded_percentiles(second - first, count)
    per_discovery, spreads = np.hstack([_psi_errors(pair[0], -1), _psi_errors(pair[1], 1)])
    residuals = seed_residuals(np.vstack([side.by_seed for side in pair]))
    inflation = variance_inflation(per_discovery[:, None] * residuals, spreads)
    half = Z * float(np.sqrt(inflation * (spreads**2).sum()))
    return change, (change - half, change + half)


def _psi_errors(cells: Cells, sign: int) -> np.ndarray:
    point = best_point(cells, INDEPENDENT)
    slope = -np.exp(point) * natural(point)  # Of ψ against the point.
    return cell_errors(point, cells, sign * slope / score_and_information(point, cells)[1][0])
