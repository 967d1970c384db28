"""Likelihood-ratio intervals for any quantity of the refined law.

With few seeds the estimate is biased toward a sharp frontier. A bootstrap repeats that bias, and
its intervals then miss twice as often as they should. The likelihood's own shape does not.
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from leadline.analysis.laws import likelihood
from leadline.analysis.laws.excess import misfit_inflation, misfits, seed_inflation
from leadline.analysis.laws.likelihood import Cells
from leadline.analysis.laws.maximum import bounds
from leadline.analysis.stats.intervals import Z

Quantity = Callable[[np.ndarray], float]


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
