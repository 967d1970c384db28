"""The frontier: the hardness at which an ensemble's discovery rate falls to a given level."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import optimize, special

from leadline.analysis.runs.cells import CELL, seed_residuals, seed_table
from leadline.analysis.stats.intervals import TAIL, variance_inflation

LEVELS = (0.9, 0.5, 0.1)
DRAWS = 4000
_SKEWS = np.linspace(-0.3, 0.3, 13)[:, None, None]


@dataclass(frozen=True)
class Crossing:
    """Draws from the posterior of a frontier. They may be subtracted, if from different runs."""

    draws: np.ndarray

    def __sub__(self, other: "Crossing") -> "Crossing":
        return Crossing(self.draws - other.draws)

    def summary(self) -> tuple[float, float, float]:
        """The median and its 95% interval."""
        middle, low, high = np.quantile(self.draws, [0.5, TAIL, 1 - TAIL])
        return float(middle), float(low), float(high)


def observed_frontier(cells: pd.DataFrame) -> pd.DataFrame:
    """Where one group's discovery rate crosses each level; NaN if its cells do not straddle it."""
    crossings = {}
    for members, row in cells[cells["runs"] > 0].sort_values(CELL).groupby("ensemble_size"):
        rate = _falling_rates(row)
        depth = row["hardness"].to_numpy(dtype=float)
        crossings[members] = np.interp(LEVELS, rate[::-1], depth[::-1], left=np.nan, right=np.nan)
    return pd.DataFrame.from_dict(crossings, orient="index", columns=list(LEVELS))


def half_crossings(cells: pd.DataFrame, seed: int = 0) -> dict[int, Crossing]:
    """Where half of one group's runs discover, for each ensemble size whose cells straddle that.

    No law links the sizes. Crossings that are to be subtracted need different values of `seed`.
    """
    rng, cells = np.random.default_rng(seed), cells[cells["runs"] > 0].sort_values(CELL)
    straddling = observed_frontier(cells)[0.5].dropna().index
    rows = {int(size): cells[cells["ensemble_size"] == size] for size in straddling}
    return {size: _crossing(row, rng) for size, row in rows.items() if len(row) > 1}


def half_frontier(cells: pd.DataFrame) -> pd.DataFrame:
    """The `half_crossings` as a table, with their intervals."""
    rows = [(size, *crossing.summary()) for size, crossing in half_crossings(cells).items()]
    return pd.DataFrame(rows, columns=["ensemble_size", "frontier", "low", "high"])


def _crossing(row: pd.DataFrame, rng: np.random.Generator) -> Crossing:
    # The shape is only assumed, so far tails that depart from it would drag the crossing along.
    rate = _falling_rates(row)
    row = row.iloc[max(0, (rate > 0.9).sum() - 2) : (rate >= 0.1).sum() + 2]
    tallies = row[["discoveries", "runs"]].to_numpy(dtype=float)
    if "by_seed" in row:
        # Cells that share their seeds are worth fewer runs than they hold.
        chance = (tallies[:, 0] + 0.5) / (tallies[:, 1] + 1)
        spreads = np.sqrt(tallies[:, 1] * chance * (1 - chance))
        tallies = tallies / variance_inflation(seed_residuals(seed_table(row["by_seed"])), spreads)
    middles, weights = _posterior(row["hardness"].to_numpy(), *tallies.T)
    # Evenly spaced quantiles, shuffled, carry no sampling noise into the summary.
    shares = (rng.permutation(DRAWS) + 0.5) / DRAWS
    return Crossing(np.interp(shares, np.cumsum(weights) - weights / 2, middles))


def _posterior(depth: np.ndarray, found: np.ndarray, runs: np.ndarray) -> tuple[np.ndarray, ...]:
    """The rate is a skewed logistic in hardness, with flat priors on middle, log width and skew.

    If it drops from all to none between two cells, the posterior spreads over the gap.
    """
    gap = np.median(np.diff(depth))
    ranges = np.array(
        [[max(0, depth[0] - gap), depth[-1] + gap], np.log([gap / 10, np.ptp(depth)])]
    )
    # A coarse pass finds where the posterior lies, and a fine one resolves it.
    for shape in ((40, 14), (100, 20)):
        middles, log_widths = grids = [
            np.linspace(a, b, n) for (a, b), n in zip(ranges, shape, strict=True)
        ]
        log_likelihood = np.zeros((len(_SKEWS), *shape))
        for n, successes, trials in zip(depth, found, runs, strict=True):
            margin = np.clip((middles[:, None] - n) / np.exp(log_widths), -30, 30)
            logit = margin * special.exprel(_SKEWS * margin)
            log_likelihood += successes * logit + trials * special.log_expit(-logit)
        posterior = special.softmax(log_likelihood).sum(axis=0)
        weights = posterior.sum(axis=1)
        ranges = np.array([*map(_support, grids, (weights, posterior.sum(axis=0)))])
    return middles, weights


def _falling_rates(row: pd.DataFrame) -> np.ndarray:
    observed = row["discoveries"] / row["runs"]
    return optimize.isotonic_regression(observed, weights=row["runs"], increasing=False).x


def _support(grid: np.ndarray, weights: np.ndarray) -> np.ndarray:
    (likely,) = np.nonzero(weights > 1e-6 * weights.max())
    return grid[[max(likely[0] - 1, 0), min(likely[-1] + 1, len(grid) - 1)]]
