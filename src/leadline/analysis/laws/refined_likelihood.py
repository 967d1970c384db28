"""The binomial likelihood of the refined law, and its maximum for many starts or samples at once.

A point is `(log(-log psi), log c, g)`, followed by `(n0, log w)` if the law has a ceiling. Points
lie along the last axis of an array, and cells along the last axis of a result.
"""

import itertools
import math

import numpy as np
from scipy import special

from leadline.analysis.laws.likelihood import LARGEST_EXPONENT, Cells, best_psi
from leadline.analysis.stats.intervals import BATCH_VALUES

WITHOUT_CEILING, WITH_CEILING = 3, 5
MOST_STEPS = 200
LEAST_GAIN = 1e-7


def member_hazard(points: np.ndarray, hardness: np.ndarray) -> np.ndarray:
    """`-c log(1 - psi**n)`. K members all fail with probability `exp(-K**g * hazard)`."""
    return -np.exp(points[..., 1, None]) * np.log1p(-np.exp(-_exponent(points, hardness)))


def limit(points: np.ndarray, hardness: np.ndarray) -> np.ndarray:
    """The ceiling's factor, `sigmoid((n0 - n) / w)`, which no ensemble exceeds."""
    return special.expit(_headroom(points, hardness))


def probability(points: np.ndarray, hardness: np.ndarray, members: np.ndarray) -> np.ndarray:
    """`(1 - (1 - psi**n) ** (c * K**g)) * sigmoid((n0 - n) / w)`."""
    return -np.expm1(-_hazard(points, hardness, members)) * limit(points, hardness)


def log_likelihood(points: np.ndarray, cells: Cells) -> np.ndarray:
    """Without the binomial coefficients. `cells.discoveries` may have a row for each point."""
    found, missed = _chances(points, cells)
    failures = cells.runs - cells.discoveries
    return (cells.discoveries * np.log(found) + failures * np.log(missed)).sum(axis=-1)


def bounds(cells: Cells, parameters: int) -> np.ndarray:
    """The least and the greatest point. Rescaling hardness moves them with the estimate."""
    deepest = cells.hardness.max()
    # A ceiling sharper than this would fall between two cells, where its width cannot be seen.
    sharpest = np.median(np.diff(np.unique(cells.hardness))) / 4
    ranges = [
        (math.log(1e-3 / deepest), math.log(20 / cells.hardness.min())),
        (-20.0, 20.0),
        (0.0, 10.0),
        (0.0, 2 * deepest),
        (math.log(sharpest), math.log(deepest / 2)),
    ]
    return np.array(ranges[:parameters]).T


def best_point(cells: Cells, parameters: int) -> np.ndarray:
    """The best of several climbs, since the likelihood has more than one peak."""
    log_decay = math.log(-math.log(np.clip(best_psi(cells), 1e-300, 1 - 1e-12)))
    starts = [[log_decay, 0.0, 1.0], [log_decay - 1, -2.0, 1.0], [log_decay + 1, 0.0, 2.0]]
    if parameters == WITH_CEILING:
        middles = np.quantile(np.unique(cells.hardness), [0.4, 0.6, 0.8, 1])
        starts = [
            [*start, middle, math.log(middle / 10)]
            for start, middle in itertools.product(starts, middles)
        ]
    peaks = climb(np.array(starts), cells)
    return peaks[np.argmax(log_likelihood(peaks, cells))]


def climb(starts: np.ndarray, cells: Cells) -> np.ndarray:
    """The peak above each start. `cells.discoveries` may have a row for each."""
    discoveries = np.broadcast_to(cells.discoveries, (len(starts), len(cells.runs)))
    batches = min(len(starts), math.ceil(discoveries.size * starts.shape[1] / BATCH_VALUES))
    return np.concatenate(
        [
            _climb(starts[rows], cells._replace(discoveries=discoveries[rows]))
            for rows in np.array_split(np.arange(len(starts)), batches)
        ]
    )


def score_and_information(points: np.ndarray, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """The log-likelihood's gradient at each point, and Fisher's information."""
    exponent, headroom = _exponent(points, cells.hardness), _headroom(points, cells.hardness)
    hazard = _hazard(points, cells.hardness, cells.members)
    found, missed = _chances(points, cells)
    by_log_hazard = hazard * np.exp(-hazard) * special.expit(headroom)
    slopes = [
        by_log_hazard * exponent / (np.expm1(exponent) * np.log1p(-np.exp(-exponent))),
        by_log_hazard,
        by_log_hazard * np.log(cells.members),
    ]
    if points.shape[-1] == WITH_CEILING:
        by_headroom = found * special.expit(-headroom)
        slopes += [by_headroom / np.exp(points[..., 4, None]), -by_headroom * headroom]
    jacobian = np.stack(slopes, axis=-2)
    weighted = jacobian / (found * missed)[..., None, :]
    surplus = cells.discoveries - cells.runs * found
    return (weighted @ surplus[..., None])[..., 0], (weighted * cells.runs) @ jacobian.mT


def _climb(starts: np.ndarray, cells: Cells) -> np.ndarray:
    """Fisher scoring with Levenberg and Marquardt's damping, kept within the bounds."""
    low, high = bounds(cells, starts.shape[1])
    points = np.clip(starts, low, high)
    heights = log_likelihood(points, cells)
    damping, active = np.full(len(points), 1e-3), np.arange(len(points))
    identity = np.eye(starts.shape[1])
    for _ in range(MOST_STEPS):
        here, own = points[active], cells._replace(discoveries=cells.discoveries[active])
        score, information = score_and_information(here, own)
        free = np.where(score > 0, here < high, here > low)
        information *= free[:, :, None] & free[:, None, :]
        information += (
            damping[active, None, None] * identity * (information + 1 / (high - low) ** 2)
        )
        step = np.linalg.solve(information, (score * free)[..., None])[..., 0]
        there = np.clip(here + step, low, high)
        gain = log_likelihood(there, own) - heights[active]
        better = gain > 0
        points[active[better]] = there[better]
        heights[active[better]] += gain[better]
        damping[active] = np.maximum(damping[active] * np.where(better, 0.3, 8), 1e-9)
        active = active[(np.abs(gain) > LEAST_GAIN) & (damping[active] < 1e12)]
        if not len(active):
            break
    return points


def _exponent(points: np.ndarray, hardness: np.ndarray) -> np.ndarray:
    return np.clip(np.exp(points[..., 0, None]) * hardness, 1e-15, LARGEST_EXPONENT)


def _hazard(points: np.ndarray, hardness: np.ndarray, members: np.ndarray) -> np.ndarray:
    return member_hazard(points, hardness) * members ** points[..., 2, None]


def _headroom(points: np.ndarray, hardness: np.ndarray) -> np.ndarray:
    if points.shape[-1] == WITHOUT_CEILING:
        return np.full(1, np.inf)
    return (points[..., 3, None] - hardness) / np.exp(points[..., 4, None])


def _chances(points: np.ndarray, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """Of discovery and of failure. Neither is taken from 1, which would round it to zero."""
    hazard = _hazard(points, cells.hardness, cells.members)
    headroom = _headroom(points, cells.hardness)
    below = special.expit(headroom)
    found, missed = -np.expm1(-hazard) * below, special.expit(-headroom) + np.exp(-hazard) * below
    return np.maximum(found, 1e-200), np.maximum(missed, 1e-200)
