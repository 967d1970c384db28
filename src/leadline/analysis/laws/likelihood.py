"""The binomial likelihood of both laws, and its peak.

A point is `log(-log psi)` for the best-of-K law. The refined law adds `(log c, g)`, and then
`(n0, log w)` if it has a ceiling. Points lie along the last axis of an array, and cells along the
last axis of a result.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

# The length of a point.
INDEPENDENT, WITHOUT_CEILING, WITH_CEILING = 1, 3, 5
# Beyond this, psi ** hardness would underflow.
LARGEST_EXPONENT = 600.0
MOST_STEPS = 200
LEAST_GAIN = 1e-7


class Cells(NamedTuple):
    """One group's counts. `discoveries` and `runs` may have a row for each of many resamples.

    Where it is known, `by_seed[cell]` has a row of discoveries and a row of runs, by seed.
    """

    members: np.ndarray
    hardness: np.ndarray
    discoveries: np.ndarray
    runs: np.ndarray
    by_seed: np.ndarray | None = None

    def where(self, chosen: np.ndarray) -> "Cells":
        members, hardness, discoveries, runs = (column[chosen] for column in self[:4])
        by_seed = None if self.by_seed is None else self.by_seed[chosen]
        return Cells(members, hardness, discoveries, runs, by_seed)


def natural(points: np.ndarray) -> np.ndarray:
    """As many of ψ, c, g, n₀ and w as the points have."""
    values = points.copy()
    values[..., 0] = np.exp(-np.exp(points[..., 0]))
    values[..., 1::3] = np.exp(points[..., 1::3])
    return values


def hazard(points: np.ndarray, hardness: np.ndarray, members: np.ndarray | int) -> np.ndarray:
    """`-c K**g log(1 - psi**n)`. All of the members fail with probability `exp(-hazard)`."""
    alone = -np.log1p(-np.exp(-_exponent(points, hardness)))
    if points.shape[-1] == INDEPENDENT:
        return alone * members
    return alone * np.exp(points[..., 1, None]) * members ** points[..., 2, None]


def limit(points: np.ndarray, hardness: np.ndarray) -> np.ndarray:
    """The ceiling's factor, `sigmoid((n0 - n) / w)`, which no ensemble exceeds."""
    return special.expit(headroom(points, hardness))


def probability(points: np.ndarray, cells: Cells) -> np.ndarray:
    """`(1 - (1 - psi**n) ** (c * K**g)) * sigmoid((n0 - n) / w)`."""
    return -np.expm1(-hazard(points, cells.hardness, cells.members)) * limit(points, cells.hardness)


def log_likelihood(points: np.ndarray, cells: Cells) -> np.ndarray:
    """Without the binomial coefficients."""
    rate = hazard(points, cells.hardness, cells.members)
    found, missed = _log_chances(rate, headroom(points, cells.hardness))
    return (cells.discoveries * found + (cells.runs - cells.discoveries) * missed).sum(axis=-1)


def slopes(points: np.ndarray, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """The gradients of the log-chances of discovery and of failure, by parameter and cell."""
    exponent, room = _exponent(points, cells.hardness), headroom(points, cells.hardness)
    rate = hazard(points, cells.hardness, cells.members)
    found, missed = _log_chances(rate, room)
    # How each parameter moves the log of the hazard.
    moves = [exponent / (np.expm1(exponent) * np.log1p(-np.exp(-exponent)))]
    moves += [1, np.log(cells.members)] if points.shape[-1] > INDEPENDENT else []
    up, down = 1 / special.exprel(rate), -rate * np.exp(special.log_expit(room) - rate - missed)
    pairs = [(up * move, down * move) for move in moves]
    if points.shape[-1] == WITH_CEILING:
        beyond = special.log_expit(-room)
        up, down = np.exp(beyond), -np.exp(found + beyond - missed)
        pairs += [(up * move, down * move) for move in (np.exp(-points[..., 4, None]), -room)]
    of_found, of_missed = zip(*pairs, strict=True)
    return np.stack(of_found, axis=-2), np.stack(of_missed, axis=-2)


def score_and_information(points: np.ndarray, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """The log-likelihood's gradient at each point, and Fisher's information."""
    found, missed = slopes(points, cells)
    failures = cells.runs - cells.discoveries
    return found @ cells.discoveries + missed @ failures, -(found * cells.runs) @ missed.mT


def _exponent(points: np.ndarray, hardness: np.ndarray) -> np.ndarray:
    return np.clip(np.exp(points[..., 0, None]) * hardness, 1e-15, LARGEST_EXPONENT)


def headroom(points: np.ndarray, hardness: np.ndarray) -> np.ndarray:
    """`(n0 - n) / w`, which is infinite without a ceiling."""
    if points.shape[-1] < WITH_CEILING:
        return np.full(1, np.inf)
    return (points[..., 3, None] - hardness) / np.exp(points[..., 4, None])


def _log_chances(rate: np.ndarray, room: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of discovery and of failure. Neither is taken from 1, which would round it to zero."""
    below = special.log_expit(room)
    return np.log(-np.expm1(-rate)) + below, np.logaddexp(below - rate, special.log_expit(-room))


def best_psi(cells: Cells) -> float:
    return natural(best_point(cells, INDEPENDENT)).item()


def best_point(cells: Cells, parameters: int) -> np.ndarray:
    """The best-of-K law has one peak. The refined law has several, so it gets several starts."""

    def slope(log_decay: float) -> float:
        return score_and_information(np.array([log_decay]), cells)[0].item()

    least, most = bounds(cells, INDEPENDENT)[:, 0]
    log_decay = least if slope(least) <= 0 else most
    if slope(least) > 0 > slope(most):
        log_decay = optimize.brentq(slope, least, most, xtol=1e-10)
    if parameters == INDEPENDENT:
        return np.array([log_decay])
    starts = [[log_decay, 0.0, 1.0], [log_decay - 1, -2.0, 1.0], [log_decay + 1, 0.0, 2.0]]
    if parameters == WITH_CEILING:
        middles = np.quantile(np.unique(cells.hardness), [0.4, 0.6, 0.8, 1])
        starts = [[*start, n0, math.log(n0 / 10)] for start in starts for n0 in middles]
    peaks = _climb(np.array(starts), cells)
    return peaks[np.argmax(log_likelihood(peaks, cells))]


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
    heights = log_likelihood(points, cells)
    damping, active = np.full(len(points), 1e-3), np.arange(len(points))
    identity = np.eye(starts.shape[1])
    for _ in range(MOST_STEPS):
        here = points[active]
        score, information = score_and_information(here, cells)
        free = np.where(score > 0, here < high, here > low)
        information *= free[:, :, None] & free[:, None, :]
        information += (
            damping[active, None, None] * identity * (information + 1 / (high - low) ** 2)
        )
        step = np.linalg.solve(information, (score * free)[..., None])[..., 0]
        there = np.clip(here + step, low, high)
        gain = log_likelihood(there, cells) - heights[active]
        better = gain > 0
        points[active[better]] = there[better]
        heights[active[better]] += gain[better]
        damping[active] = np.maximum(damping[active] * np.where(better, 0.3, 8), 1e-9)
        active = active[(np.abs(gain) > LEAST_GAIN) & (damping[active] < 1e12)]
        if not len(active):
            break
    return points
