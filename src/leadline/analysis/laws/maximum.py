"""The peak of the likelihood."""

import math

import numpy as np
from scipy import optimize

from leadline.analysis.laws import likelihood
from leadline.analysis.laws.likelihood import INDEPENDENT, WITH_CEILING, Cells

MOST_STEPS = 200
LEAST_GAIN = 1e-7


def best_psi(cells: Cells) -> float:
    return likelihood.natural(best_point(cells, INDEPENDENT)).item()


def best_point(cells: Cells, parameters: int) -> np.ndarray:
    """The best-of-K law has one peak. The refined law has several, so it gets several starts."""

    def slope(log_decay: float) -> float:
        return likelihood.score_and_information(np.array([log_decay]), cells)[0].item()

    least, most = bounds(cells, INDEPENDENT)[:, 0]
    if slope(least) <= 0 or slope(most) >= 0:
        log_decay = least if slope(least) <= 0 else most
    else:
        log_decay = optimize.brentq(slope, least, most, xtol=1e-10)
    if parameters == INDEPENDENT:
        return np.array([log_decay])
    starts = [[log_decay, 0.0, 1.0], [log_decay - 1, -2.0, 1.0], [log_decay + 1, 0.0, 2.0]]
    if parameters == WITH_CEILING:
        middles = np.quantile(np.unique(cells.hardness), [0.4, 0.6, 0.8, 1])
        starts = [[*start, n0, math.log(n0 / 10)] for start in starts for n0 in middles]
    peaks = _climb(np.array(starts), cells)
    return peaks[np.argmax(likelihood.log_likelihood(peaks, cells))]


def bounds(cells: Cells, parameters: int) -> np.ndarray:
    """The least and the greatest point. Rescaling hardness moves them with the estimate."""
    easiest, deepest = cells.hardness.min(), cells.hardness.max()
    if parameters == INDEPENDENT:
        return np.log([[1e-12 / deepest], [100 / easiest]])
    # A ceiling sharper than this would fall between two cells, where its width cannot be seen.
    sharpest = np.median(np.diff(np.unique(cells.hardness))) / 4
    least = [math.log(1e-3 / deepest), -20, 0, 0, math.log(sharpest)]
    most = [math.log(20 / easiest), 20, 10, 2 * deepest, math.log(deepest / 2)]
    return np.array([least, most])[:, :parameters]


def _climb(starts: np.ndarray, cells: Cells) -> np.ndarray:
    """Fisher scoring with Levenberg and Marquardt's damping, kept within the bounds."""
    low, high = bounds(cells, starts.shape[1])
    points = np.clip(starts, low, high)
    heights = likelihood.log_likelihood(points, cells)
    damping, active = np.full(len(points), 1e-3), np.arange(len(points))
    identity = np.eye(starts.shape[1])
    for _ in range(MOST_STEPS):
        here = points[active]
        score, information = likelihood.score_and_information(here, cells)
        free = np.where(score > 0, here < high, here > low)
        information *= free[:, :, None] & free[:, None, :]
        information += (
            damping[active, None, None] * identity * (information + 1 / (high - low) ** 2)
        )
        step = np.linalg.solve(information, (score * free)[..., None])[..., 0]
        there = np.clip(here + step, low, high)
        gain = likelihood.log_likelihood(there, cells) - heights[active]
        better = gain > 0
        points[active[better]] = there[better]
        heights[active[better]] += gain[better]
        damping[active] = np.maximum(damping[active] * np.where(better, 0.3, 8), 1e-9)
        active = active[(np.abs(gain) > LEAST_GAIN) & (damping[active] < 1e12)]
        if not len(active):
            break
    return points
