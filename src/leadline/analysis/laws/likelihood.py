"""The binomial likelihood of both laws.

A point is `log(-log psi)` for the best-of-K law. The refined law adds `(log c, g)`, and then
`(n0, log w)` if it has a ceiling. Points lie along the last axis of an array, and cells along the
last axis of a result.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

# The length of a point.
INDEPENDENT, WITHOUT_CEILING, WITH_CEILING = 1, 3, 5
# Beyond this, psi ** hardness would underflow.
LARGEST_EXPONENT = 600.0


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
