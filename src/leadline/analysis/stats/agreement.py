"""Whether two sets of discovery counts differ by more than sampling error."""

from typing import NamedTuple

import pandas as pd
from scipy import stats

# Three tests at this level reject counts that truly agree at most 5% of the time.
LEVEL = 0.05 / 3


class Agreement(NamedTuple):
    worst_cell_p: float  # Fisher's exact test, with Bonferroni's correction.
    scatter_p: float  # The cells' χ² statistics, summed.
    shift_p: float  # Cochran, Mantel and Haenszel's test for a difference in one direction.
    agrees: bool


def agreement(cells: pd.DataFrame) -> Agreement:
    """`cells` is a table from `compare_with_published`.

    The test for a shift allows for shared seeds, taking the published cells to share theirs as ours
    do. The test of scatter takes cells as independent.
    """
    runs = cells["runs"] + cells["published_runs"]
    rate = (cells["discoveries"] + cells["published_discoveries"]) / runs
    excess = cells["discoveries"] - cells["runs"] * rate
    variance = cells["runs"] * cells["published_runs"] * rate * (1 - rate) / (runs - 1)
    excess, variance = excess[variance > 0], variance[variance > 0]
    worst, scatter, shift = min(1.0, float(cells["p_value"].min()) * len(cells)), 1.0, 1.0
    if len(variance):
        scatter = float(stats.chi2.sf((excess**2 / variance).sum(), len(variance)))
        total = (variance * cells.get("inflation", 1)).sum()
        shift = float(stats.chi2.sf(excess.sum() ** 2 / total, 1))
    return Agreement(worst, scatter, shift, agrees=min(worst, scatter, shift) >= LEVEL)
