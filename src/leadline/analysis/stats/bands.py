"""Estimates over time with pointwise 95% bands: means over seeds, and survival."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from leadline.analysis.stats.intervals import Interval, student_factor, wilson_bounds
from leadline.records.outcome import CURVE_POINTS

Curves = dict[str, np.ndarray]
CurveSource = Callable[[Sequence[str]], dict[str, Curves]]


class Band(NamedTuple):
    """`low` and `high` are NaN where there is no interval. `each` seed's row spans `reached`."""

    time: np.ndarray
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    seeds: int
    reached: Interval = (-np.inf, np.inf)
    each: np.ndarray | tuple = ()

    def within(self, least: float | np.ndarray, most: float | np.ndarray) -> Self:
        return self._replace(low=self.low.clip(least, most), high=self.high.clip(least, most))


def curve_band(
    curves: Sequence[tuple[np.ndarray, np.ndarray]],
    seeds: Sequence[int] | None = None,
    smoothing: float = 0.0,
    logarithmic: bool = False,
) -> Band | None:
    """The mean of `(time, value)` curves with Student's band, or None if all are empty.

    Curves are interpolated to one grid, which ends with the shortest so that no run drops out.
    Those that share a seed are not independent, so they are averaged first and count once.
    Each seed's is then averaged over a centred window, of the share `smoothing` of the grid.

    A `logarithmic` band is for a positive quantity on such an axis. It is the band of the mean's
    logarithm, and never passes the lowest or the highest seed.
    """
    kept = [index for index, (_, value) in enumerate(curves) if np.isfinite(value).any()]
    if not kept:
        return None
    times = [curves[index][0] for index in kept]
    end = min(time[-1] for time in times)
    start = min(end, max(time[0] for time in times))
    grid = np.linspace(start, end, min(CURVE_POINTS, max(map(len, times))))
    if len(times[0]) == len(grid) and all(np.array_equal(time, times[0]) for time in times):
        grid = times[0]
    values = np.array([_interpolate(grid, *curves[index]) for index in kept])
    owner = np.array(kept if seeds is None else [seeds[index] for index in kept])
    values = np.array([_mean(values[owner == seed]) for seed in np.unique(owner)])
    if reach := int(smoothing * len(grid) / 2):
        means = pd.DataFrame(values.T).rolling(2 * reach + 1, min_periods=1, center=True).mean()
        values = np.where(np.isfinite(values), means.to_numpy().T, np.nan)

    mean, count = _mean(values), np.isfinite(values).sum(axis=0)
    variance = _mean((values - mean) ** 2) / np.maximum(count - 1, 1)
    half = student_factor(count) * np.sqrt(variance)
    least, most = np.fmin.reduce(values), np.fmax.reduce(values)
    reached = float(np.fmin.reduce(least)), float(np.fmax.reduce(most))
    if not logarithmic:
        return Band(grid, mean, mean - half, mean + half, len(values), reached, values)
    factor = np.exp(half / np.where(mean > 0, mean, np.inf))
    return Band(grid, mean, mean / factor, mean * factor, len(values), reached).within(least, most)


def cumulative(step: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """The running count of an event, from its rate over each bin."""
    counts = np.nancumsum(rate * np.diff(step, prepend=0))
    return counts if np.isfinite(rate).any() else rate


def survival_band(times: np.ndarray, discovered: np.ndarray) -> Band:
    """Kaplan and Meier's share of runs yet to discover, as steps that hold until the next time.

    A run that never discovered is censored at its time. The band is Wilson's, on the number of
    uncensored runs that would leave as many still searching, so it never has zero width.
    """
    distinct, position, leaving = np.unique(times, return_inverse=True, return_counts=True)
    found = np.bincount(position, weights=discovered)
    searching = len(times) - np.cumsum(leaving) + leaving
    survival = np.append(1.0, np.cumprod(1 - found / searching))
    effective = np.append(len(times), searching / survival[:-1])
    low, high = wilson_bounds(survival * effective, effective)
    return Band(np.append(0, distinct), survival, low, high, len(times))


def _interpolate(grid: np.ndarray, time: np.ndarray, value: np.ndarray) -> np.ndarray:
    known = np.isfinite(value)
    return np.interp(grid, time[known], value[known], left=np.nan)


def _mean(values: np.ndarray) -> np.ndarray:
    """The mean of each column's finite values, and NaN, without a warning, where it has none."""
    count = np.isfinite(values).sum(axis=0)
    return np.nansum(values, axis=0) / np.where(count > 0, count, np.nan)
