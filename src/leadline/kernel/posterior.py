"""Bayesian DQN's linear regression on the features, one for each action.

It is `parts.posterior` by another route: the normal equations in float64, which hold as many
digits of the answer as that module's square roots do in float32.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from leadline.kernel.matrix import Mat, from_row, load
from leadline.kernel.vector import compiled, filled, inlined, total


class Regression(NamedTuple):
    prior_std: float
    noise_std: float
    forgetting: float
    settling: float
    posterior_period: int
    sample_period: int


class Posterior(NamedTuple):
    """The posterior's mean is the head of the learner's network."""

    evidence: np.ndarray  # [action, feature + 1, feature + 1]: the lower half of [Φᵀ y]ᵀ[Φᵀ y].
    roots: Any  # [action × feature, feature]: the covariance is `root @ root.T`.
    sampled: Any  # [actor × action, feature]
    target: np.ndarray  # [state, action]: the target network's values.
    counters: np.ndarray


@inlined
def feature_count(posterior: Posterior) -> int:
    return posterior.evidence.shape[1] - 1


@inlined
def settling_factor(regression: Any, posterior: Posterior) -> float:
    """See `BayesianDQN.settling_factor`."""
    last, squares = feature_count(posterior), 0.0
    for a in range(len(posterior.evidence)):
        squares += posterior.evidence[a, last, last]
    return 1 / (1 + regression.settling * squares / regression.noise_std**2)


@inlined
def forget(evidence: np.ndarray, share: float) -> None:
    for a in range(len(evidence)):
        for i in range(evidence.shape[1]):
            for j in range(i + 1):
                kept = (1 - share) * evidence[a, i, j]
                # What a dead feature left behind would otherwise fade into slow denormals.
                evidence[a, i, j] = 0.0 if abs(kept) < 1e-200 else kept


@inlined
def observe(evidence: np.ndarray, phi: np.ndarray, samples: float, targets: float) -> None:
    """Adds so many samples that share their features, given the sum of their targets."""
    last = len(phi)
    for i in range(np.uint32(last)):
        if phi[i] != 0:
            row, weight = evidence[i], samples * phi[i]
            for j in range(np.uint32(i + 1)):
                row[np.uint32(j)] += weight * phi[np.uint32(j)]
            evidence[last, i] += targets * phi[i]


@compiled
def _subtract(row: np.ndarray, factor: float, other: np.ndarray, start: int, stop: int) -> None:
    for j in range(np.uint64(start), np.uint64(stop)):
        row[j] -= factor * other[j]


@inlined
def solve(regression: Any, posterior: Posterior, a: int, head: Mat, work: np.ndarray) -> None:
    """Sets action a's mean and root from its evidence. `work` is [feature, 2 × feature + 1].

    Elimination turns [precision | Φy / noise_std² | I] into [R | R⁻ᵀΦy / noise_std² | R⁻ᵀ], where
    RᵀR is the precision. The root is R⁻¹.
    """
    n, evidence = feature_count(posterior), posterior.evidence[a]
    for i in range(n):
        for j in range(i, n + 1):
            work[i, j] = evidence[j, i] / regression.noise_std**2
        work[i, i] += 1 / regression.prior_std**2
        for j in range(n):
            work[i, n + 1 + j] = i == j
    for i in range(n):
        # A pivot is never below the prior's precision, unless rounding has put it there.
        pivot = 1 / math.sqrt(max(work[i, i], 1 / regression.prior_std**2))
        for j in range(i, n + i + 2):
            work[i, j] *= pivot
        for below in range(i + 1, n):
            _subtract(work[below], work[i, below], work[i], below, n + i + 2)
    for i in range(n):
        mean = 0.0
        for j in range(i, n):
            posterior.roots[a * n + i, j] = work[j, n + 1 + i]
            mean += work[j, n + 1 + i] * work[j, n]
        head[a, i] = mean


@inlined
def draw(posterior: Posterior, head: Mat, spread: float, normals: np.ndarray) -> None:
    """Draws each actor's weights, from standard normals [actor, action, feature]."""
    actors, actions, n = normals.shape
    for actor in range(actors):
        for a in range(actions):
            for i in range(n):
                offset = np.float32(0)
                for j in range(i, n):
                    offset += posterior.roots[a * n + i, j] * normals[actor, a, j]
                posterior.sampled[actor * actions + a, i] = head[a, i] + spread * offset


@inlined
def variance(posterior: Posterior, a: int, features: Mat, row: int) -> float:
    """Of action a's value, at one row of features."""
    n = feature_count(posterior)
    root = from_row(posterior.roots, a * n)
    projected = filled(load(root, 0, 0), 0.0)
    for i in range(n):
        projected += features[row, i] * load(root, i, 0)
    return total(projected * projected)


@inlined
def follow(posterior: Posterior, actor: int, features: Mat, row: int) -> tuple[int, float]:
    """The best action under an actor's sampled weights, and its value under them."""
    actions, phi = len(posterior.evidence), load(features, row, 0)
    action, best = 0, total(phi * load(posterior.sampled, actor * actions, 0))
    for a in range(1, actions):
        value = total(phi * load(posterior.sampled, actor * actions + a, 0))
        action, best = (a, value) if value > best else (action, best)
    return action, best
