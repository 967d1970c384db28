"""What a policy would have earned, from a log of another's decisions and their probabilities."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from leadline.analysis.stats.intervals import student_factor

PerRow = Float[np.ndarray, " row"]


class Estimate(NamedTuple):
    """A mean reward per decision, and its 95% interval."""

    value: float
    low: float
    high: float


class Estimates(NamedTuple):
    inverse_propensity: Estimate
    self_normalised: Estimate
    doubly_robust: Estimate
    logged: Estimate
    gain: Estimate


def effective_sample_size(weights: PerRow) -> float:
    """Kish's: `(Σ w)² / Σ w²`."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def estimates(
    rewards: PerRow, weights: PerRow, taken: PerRow, followed: PerRow, disagreement: float = 0.0
) -> Estimates:
    """`weights` are the policy's probabilities of the logged actions over the log's own.

    A model that never saw the row expects `taken` of the logged action, and `followed` of the
    policy. `disagreement` is how often the policies of two folds would choose differently.
    """
    corrections = weights * (rewards - taken)
    # Each fold's policy learnt from the others' noise, which makes the folds' errors agree. Between
    # two equal actions that adds 2/π of the variance, and the policies differ in a quarter of rows.
    shared = min(2.5 * disagreement, 2 / math.pi) * np.mean(corrections**2)
    count = max(effective_sample_size(weights), 2)

    def mean_of(scores: PerRow, extra: float = shared, count: float = count) -> Estimate:
        half = student_factor(np.array(count)) * math.sqrt(
            (scores.var(ddof=1) + extra) / len(scores)
        )
        return Estimate(*(float(scores.mean() + step) for step in (0, -half, half)))

    ratio = weights @ rewards / weights.sum()
    return Estimates(
        inverse_propensity=mean_of(weights * rewards),
        self_normalised=mean_of(ratio + weights * (rewards - ratio) / weights.mean()),
        doubly_robust=mean_of(followed + corrections),
        logged=mean_of(rewards, 0, len(rewards)),
        gain=mean_of(followed + corrections - rewards),
    )
