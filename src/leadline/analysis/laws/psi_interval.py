"""The 95% interval for the best-of-K law's ψ."""

import numpy as np
from scipy import optimize

from leadline.analysis.laws import likelihood
from leadline.analysis.laws.excess import misfits, seed_inflation
from leadline.analysis.laws.likelihood import INDEPENDENT, Cells
from leadline.analysis.laws.maximum import best_point, bounds
from leadline.analysis.stats.intervals import RESAMPLES, Interval, Z, expanded_percentiles, span


def psi_interval(point: np.ndarray, cells: Cells) -> Interval:
    """The likelihood-ratio interval, widened by as much as shared seeds add to the variance.

    Where the seeds are unknown, or the law misfits, it also spans a bootstrap of cells.
    """
    intervals = [_not_rejected(point, cells, seed_inflation(point, cells, np.ones(1)))]
    if len(cells.runs) > 1 and (cells.by_seed is None or misfits(point, cells)):
        draws = resampled_psi(point, cells)
        intervals.append(expanded_percentiles(draws, len(cells.runs)))
    return span(intervals)


def psi_bound(cells: Cells) -> Interval:
    """For counts in which every run discovered, or none did.

    They cannot show how far cells that share seeds move together, so the most telling cell alone
    then sets the bound.
    """
    count = len(cells.runs)
    parts = [cells] if cells.by_seed is None else map(cells.where, np.arange(count)[:, None])
    lows, highs = np.transpose([_not_rejected(best_point(c, INDEPENDENT), c) for c in parts])
    return float(lows.max()), float(highs.min())


def _not_rejected(point: np.ndarray, cells: Cells, inflation: float = 1) -> Interval:
    threshold = likelihood.log_likelihood(point, cells) - inflation * Z**2 / 2

    def margin(log_decay: float) -> float:
        return float(likelihood.log_likelihood(np.array([log_decay]), cells) - threshold)

    least, most = bounds(cells, INDEPENDENT)[:, 0]
    # ψ = 0 never discovers and ψ = 1 never fails, so one run of the other kind rules each out.
    low = most if cells.discoveries.any() else np.inf
    high = least if (cells.discoveries < cells.runs).any() else -np.inf
    if margin(most) < 0:
        low = optimize.brentq(margin, point[0], most)
    if margin(least) < 0:
        high = optimize.brentq(margin, least, point[0])
    return span([likelihood.natural(np.array([[low], [high]]))])


def resampled_psi(point: np.ndarray, cells: Cells) -> np.ndarray:
    """ψ in a bootstrap of cells, whose draws depend only on their number, so groups can be paired.

    It is NaN where all runs discover or none does: the real counts rule out a ψ of 1 or 0.
    """
    count = len(cells.runs)
    weights = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    resamples = cells._replace(discoveries=weights * cells.discoveries, runs=weights * cells.runs)
    found, runs = resamples.discoveries.sum(axis=-1), resamples.runs.sum(axis=-1)
    psi = likelihood.natural(_refit(point, resamples))[:, 0]
    return np.where((found > 0) & (found < runs), psi, np.nan)


def _refit(point: np.ndarray, resamples: Cells) -> np.ndarray:
    """The slope is linear in the counts, so one product gives it on a grid for every resample."""
    found, runs = resamples.discoveries, resamples.runs
    grid = point + 0.01 * np.sinh(np.linspace(-8, 8, 161))
    up, down = (s[:, 0].T / np.exp(grid) for s in likelihood.slopes(grid[:, None], resamples))
    slopes = found @ up + (runs - found) @ down
    after = np.clip((slopes > 0).sum(axis=1, keepdims=True), 1, len(grid) - 1)
    rising, falling = (np.take_along_axis(slopes, at, axis=1) for at in (after - 1, after))
    share = np.clip(rising / np.maximum(rising - falling, 1e-200), 0, 1)
    return grid[after - 1] + share * (grid[after] - grid[after - 1])
