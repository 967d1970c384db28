"""Refitting the best-of-K law to resamples of its cells."""

import numpy as np

from leadline.analysis.laws import likelihood
from leadline.analysis.laws.likelihood import Cells
from leadline.analysis.stats.intervals import RESAMPLES


def resampled_psi(point: np.ndarray, cells: Cells) -> np.ndarray:
    """NaN for a resample in which all runs discover or none does.

    Its ψ would be 1 or 0, which the real counts, with both outcomes, rule out.
    """
    resamples = _over_cells(cells)
    found, runs = resamples.discoveries.sum(axis=-1), resamples.runs.sum(axis=-1)
    psi = likelihood.natural(_refit(point, resamples))[:, 0]
    return np.where((found > 0) & (found < runs), psi, np.nan)


def _over_cells(cells: Cells) -> Cells:
    """Which cells a resample takes depends only on their number, so two groups can be paired."""
    count = len(cells.runs)
    weights = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    return cells._replace(discoveries=weights * cells.discoveries, runs=weights * cells.runs)


def _refit(point: np.ndarray, resamples: Cells) -> np.ndarray:
    """The slope is linear in the counts, so one product gives it on a grid for every resample."""
    found, runs = resamples.discoveries, resamples.runs
    grid = point + 0.01 * np.sinh(np.linspace(-8, 8, 161))
    up, down = (own[:, 0].T / np.exp(grid) for own in likelihood.slopes(grid[:, None], resamples))
    slopes = found @ up + (runs - found) @ down
    after = np.clip((slopes > 0).sum(axis=1, keepdims=True), 1, len(grid) - 1)
    rising, falling = (np.take_along_axis(slopes, at, axis=1) for at in (after - 1, after))
    share = np.clip(rising / np.maximum(rising - falling, 1e-200), 0, 1)
    return grid[after - 1] + share * (grid[after] - grid[after - 1])
