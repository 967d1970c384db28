"""The binomial likelihood of the best-of-K law, its maximum and its intervals.

The work is done in `log_decay = log(-log psi)`. The log-likelihood is concave in `-log psi`, so
its slope crosses zero once, and finding that root finds the maximum.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize

from leadline.analysis.stats.intervals import RESAMPLES, Interval, Z, expanded_percentiles

# Beyond this, psi ** hardness would underflow.
LARGEST_EXPONENT = 600.0


class Cells(NamedTuple):
    members: np.ndarray
    hardness: np.ndarray
    discoveries: np.ndarray
    runs: np.ndarray

    def where(self, chosen: np.ndarray) -> "Cells":
        return Cells(*(column[chosen] for column in self))


def best_psi(cells: Cells) -> float:
    return float(_psi(_best_log_decay(cells)))


def likelihood_interval(cells: Cells) -> Interval:
    """The values of psi that a likelihood-ratio test does not reject."""
    best = _best_log_decay(cells)
    threshold = _log_likelihood(best, cells) - Z**2 / 2

    def margin(log_decay: float) -> float:
        return _log_likelihood(log_decay, cells) - threshold

    least, most = _bracket(cells)
    low = _psi(_root(margin, best, most)) if margin(most) < 0 else 0.0
    high = _psi(_root(margin, least, best)) if margin(least) < 0 else 1.0
    return float(low), float(high)


def resampled_interval(cells: Cells) -> Interval:
    """The bootstrap interval for psi over cells, of which there must be two or more."""
    return expanded_percentiles(resampled_psi(cells), len(cells.runs))


def resampled_psi(cells: Cells) -> np.ndarray:
    """Which cells a resample takes depends only on their number, so two groups can be paired."""
    count = len(cells.runs)
    rng = np.random.default_rng(0)
    weights = rng.multinomial(count, np.full(count, 1 / count), size=RESAMPLES)
    # A resample's slope is a weighted sum of the cells' slopes, so one product refits them all.
    grid = _best_log_decay(cells) + 0.01 * np.sinh(np.linspace(-8, 8, 161))
    slopes = weights @ _slopes(grid[:, None], cells).T
    after = np.clip((slopes > 0).sum(axis=1), 1, len(grid) - 1)
    rising, falling = np.take_along_axis(slopes, np.stack([after - 1, after], axis=1), axis=1).T
    share = np.clip(rising / np.maximum(rising - falling, 1e-200), 0, 1)
    roots = grid[after - 1] + share * (grid[after] - grid[after - 1])
    return _psi(roots)


def _psi(log_decay: float | np.ndarray) -> np.ndarray:
    return np.exp(-np.exp(log_decay))


def _log_miss(log_decay: float | np.ndarray, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """The exponent `-log(psi ** hardness)`, and the log of the chance that every member fails."""
    exponent = np.clip(np.exp(log_decay) * cells.hardness, 1e-15, LARGEST_EXPONENT)
    return exponent, cells.members * np.log1p(-np.exp(-exponent))


def _log_likelihood(log_decay: float, cells: Cells) -> float:
    _, log_miss = _log_miss(log_decay, cells)
    failures = cells.runs - cells.discoveries
    return float(cells.discoveries @ np.log(-np.expm1(log_miss)) + failures @ log_miss)


def _slopes(log_decay: float | np.ndarray, cells: Cells) -> np.ndarray:
    """Each cell's derivative of the log-likelihood with respect to `-log psi`."""
    exponent, log_miss = _log_miss(log_decay, cells)
    odds_against = np.exp(log_miss) / -np.expm1(log_miss)
    surplus = cells.runs - cells.discoveries - cells.discoveries * odds_against
    return cells.members * cells.hardness / np.expm1(exponent) * surplus


def _bracket(cells: Cells) -> Interval:
    return math.log(1e-12 / cells.hardness.max()), math.log(100 / cells.hardness.min())


def _best_log_decay(cells: Cells) -> float:
    def slope(log_decay: float) -> float:
        return float(_slopes(log_decay, cells).sum())

    least, most = _bracket(cells)
    if slope(least) <= 0:
        return least
    return most if slope(most) >= 0 else _root(slope, least, most)


def _root(function: Callable[[float], float], low: float, high: float) -> float:
    return float(optimize.brentq(function, low, high, xtol=1e-10))
