"""Likelihood-ratio intervals for the laws, widened for shared seeds and for misfit.

With few seeds the estimate is biased toward a sharp frontier. A bootstrap repeats that bias, and
its intervals then miss twice as often as they should. The likelihood's own shape does not.
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from leadline.analysis.laws import likelihood
from leadline.analysis.laws.likelihood import INDEPENDENT, Cells, best_point, bounds
from leadline.analysis.runs.cells import seed_residuals
from leadline.analysis.stats.intervals import (
    RESAMPLES,
    Interval,
    Z,
    expanded_percentiles,
    span,
    student_factor,
    variance_inflation,
)

Quantity = Callable[[np.ndarray], float]
MISFIT_LEVEL = 0.001


def psi_interval(point: np.ndarray, cells: Cells) -> Interval:
    """Where the seeds are unknown, or the law misfits, it also spans a bootstrap of cells."""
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


class Region:
    """The points that a test of one quantity, at the 5% level, would not reject."""

    def __init__(self, point: np.ndarray, cells: Cells, quantity: Quantity) -> None:
        self._peak, self._cells, self._quantity = point, cells, quantity
        self._low, self._high = bounds(cells, len(point))
        _, information = likelihood.score_and_information(point, cells)
        covariance = np.linalg.inv(information + np.diag((self._high - self._low) ** -2.0))
        direction = covariance @ optimize.approx_fprime(point, quantity, 1e-6)
        inflation = seed_inflation(point, cells, direction)
        if cells.by_seed is None or misfits(point, cells):
            inflation += misfit_inflation(point, cells) - 1
        self._drop = inflation * Z**2 / 2
        self._floor = likelihood.log_likelihood(point, cells) - self._drop
        # Along these axes the region is roughly the unit ball, which suits the optimiser.
        variances, axes = np.linalg.eigh(covariance)
        self._axes = axes * np.sqrt(2 * self._drop * np.abs(variances))

    def ends(self) -> np.ndarray:
        """The points at which the quantity is least and greatest."""
        return np.array([self.least(self._quantity), self.least(lambda p: -self._quantity(p))])

    def least(self, quantity: Quantity, start: np.ndarray | None = None) -> np.ndarray:
        """The point at which a quantity is least, searching from `start` or else the peak."""

        def value(place: np.ndarray) -> float:
            return quantity(self._point(place))

        origin = np.linalg.solve(self._axes, (self._peak if start is None else start) - self._peak)
        scale = np.linalg.norm(optimize.approx_fprime(origin, value, 1e-6)) or 1.0
        constraints = [
            optimize.NonlinearConstraint(self._margin, 0, np.inf, self._margin_slope),
            optimize.LinearConstraint(self._axes, self._low - self._peak, self._high - self._peak),
        ]
        places = [origin]
        # A search that fails has usually overshot, so it starts again from the region's edge.
        for _ in range(3):
            found = optimize.minimize(
                lambda place: value(place) / scale,
                places[-1],
                method="SLSQP",
                constraints=constraints,
                tol=1e-5,
            )
            places.append(self._within(np.nan_to_num(found.x)))
            if found.success:
                break
        return self._point(min(places, key=value))

    def _point(self, place: np.ndarray) -> np.ndarray:
        return np.clip(self._peak + self._axes @ place, self._low, self._high)

    def _margin(self, place: np.ndarray) -> float:
        height = likelihood.log_likelihood(self._point(place), self._cells)
        return float((height - self._floor) / self._drop)

    def _margin_slope(self, place: np.ndarray) -> np.ndarray:
        score, _ = likelihood.score_and_information(self._point(place), self._cells)
        return score @ self._axes / self._drop

    def _within(self, place: np.ndarray) -> np.ndarray:
        if self._margin(place) >= 0:
            return place
        return place * optimize.brentq(lambda share: self._margin(share * place), 0, 1, disp=False)


def seed_inflation(point: np.ndarray, cells: Cells, direction: np.ndarray) -> float:
    """From sharing seeds, for an estimate that moves as the score does along `direction`."""
    if cells.by_seed is None:
        return 1.0
    per_discovery, spreads = cell_errors(point, cells, direction)
    return variance_inflation(per_discovery[:, None] * seed_residuals(cells.by_seed), spreads)


def cell_errors(point: np.ndarray, cells: Cells, direction: np.ndarray) -> np.ndarray:
    """For each cell, how far a discovery moves such an estimate, and the standard error it adds."""
    found, missed = likelihood.slopes(point, cells)
    per_discovery = direction @ (found - missed)
    return np.array([per_discovery, np.abs(per_discovery) * np.sqrt(_variances(point, cells))])


def misfit_inflation(point: np.ndarray, cells: Cells) -> float:
    """From the cells' scatter about the law, with Student's allowance for estimating that."""
    allowance = (student_factor(np.array(_freedom(point, cells) + 1)) / Z) ** 2
    return float(max(scatter(point, cells) * allowance, 1))


def misfits(point: np.ndarray, cells: Cells) -> bool:
    """Whether the cells plainly scatter about the law by more than sampling explains.

    The estimate then depends on which cells were run, and no resampling of seeds shows that.
    """
    freedom = _freedom(point, cells)
    return bool(special.chdtrc(freedom, freedom * scatter(point, cells)) < MISFIT_LEVEL)


def scatter(point: np.ndarray, cells: Cells) -> float:
    """The counts' variance about the law, as a multiple of the binomial's.

    Unlike Pearson's dispersion, this ratio of sums is not swayed by one freak discovery.
    """
    squares = (cells.discoveries - cells.runs * likelihood.probability(point, cells)) ** 2
    ratio = squares.sum() / _variances(point, cells).sum()
    return float(ratio * _informative_cells(point, cells) / _freedom(point, cells))


def _variances(point: np.ndarray, cells: Cells) -> np.ndarray:
    chance = likelihood.probability(point, cells).clip(1e-12, 1 - 1e-12)
    return cells.runs * chance * (1 - chance)


def _informative_cells(point: np.ndarray, cells: Cells) -> float:
    """Kish's effective number of cells, when each is weighted by its variance."""
    variance = _variances(point, cells)
    return float(variance.sum() ** 2 / (variance**2).sum())


def _freedom(point: np.ndarray, cells: Cells) -> float:
    return max(_informative_cells(point, cells) - len(point), 1)
