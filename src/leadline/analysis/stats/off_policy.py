"""What a policy would have earned, from a log of another's decisions and their probabilities."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from leadline.analysis.stats.intervals import student_factor

PerRow = Float[np.ndarray, " row"]
Labels = Int[np.ndarray, " row"]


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
    rewards: PerRow,
    importances: PerRow,
    taken: PerRow,
    followed: PerRow,
    disagreement: float = 0.0,
    *,
    weights: PerRow | None = None,
    units: Labels | None = None,
    periods: Sequence[Labels] = (),
    unsupported: float = 0.0,
) -> Estimates:
    """`importances` are the policy's probabilities of the logged actions over the log's.

    A model that never saw the row expects `taken` of the logged action, and `followed` of the
    policy. `disagreement` is how often the policies of two folds would choose differently.

    A row stands for `weights` decisions, and the rows of a unit are not independent. Nor are
    those of a period, in each way of dividing them into `periods`. The share `unsupported` of the
    policy's decisions had no chance in the log, and may pay anything in the rewards' range.
    """
    shares = np.ones(len(rewards)) if weights is None else weights
    shares, low, high = shares / shares.sum(), rewards.min(), rewards.max()
    groups = np.arange(len(rewards)) if units is None else units
    corrections = importances * (rewards - taken)
    # Each fold's policy learnt from the others' noise, which makes the folds' errors agree. Between
    # two equal actions that adds 2/π of the variance, and the policies differ in a quarter of rows.
    shared = min(2.5 * disagreement, 2 / math.pi) * _squares(groups, shares * corrections)

    def mean_of(scores: PerRow, say: PerRow, doubt: float, blind: float) -> Estimate:
        """`say` is each row's part in the estimate."""
        mean, count = shares @ scores, max(effective_sample_size(np.bincount(groups, say)), 2)
        parts = shares * (scores - mean)
        variance = _squares(groups, parts) * count / (count - 1) + doubt
        half = float(student_factor(np.array(count))) * math.sqrt(variance)
        half = max([half, *(_between(labels, parts) for labels in periods)])
        # As in Wilson's interval, the variance grows as the mean leaves an end of the range.
        shift = 1.96**2 / 2 * _variance_slope(rewards, shares, say)
        far, blind = abs(shift) + math.hypot(half, shift), blind * (high - low)
        down, up = (half, far) if shift > 0 else (far, half)
        return Estimate(float(mean), float(mean - down - blind), float(mean + up + blind))

    def within_range(estimate: Estimate) -> Estimate:
        return Estimate(*np.clip(estimate, low, high).tolist())

    say = shares * importances
    ratio, robust = say @ rewards / say.sum(), followed + corrections
    plain = ratio + importances * (rewards - ratio) / say.sum()
    # The model can only move the estimate by chance, unless it has seen what came afterwards.
    moved = shares @ (robust - plain)
    suspect = moved**2 > 4 * _squares(groups, shares * (robust - plain - moved))
    modelled = say, shared + suspect * moved**2 / 2, unsupported
    return Estimates(
        within_range(mean_of(importances * rewards, say, shared, unsupported)),
        within_range(mean_of(plain, say, shared, unsupported)),
        within_range(mean_of(robust, *modelled)),
        within_range(mean_of(rewards, shares, 0, 0)),
        mean_of(robust - rewards, *modelled),
    )


def _squares(labels: Labels, parts: PerRow) -> float:
    return float((np.bincount(labels, parts) ** 2).sum())


def _between(periods: Labels, parts: PerRow) -> float:
    """Half of the interval that takes each period for one observation."""
    if (count := periods.max() + 1) < 2:
        return 0.0
    return float(student_factor(count)) * math.sqrt(_squares(periods, parts) * count / (count - 1))


def _variance_slope(rewards: PerRow, shares: PerRow, say: PerRow) -> float:
    """How fast an estimate's variance grows with its mean μ, if that is φ (μ − low) (high − μ) / n.

    The dispersion φ is the whole log's, so a policy that has seen no reward borrows their size.
    """
    low, high, mean = rewards.min(), rewards.max(), shares @ rewards
    dispersion = shares @ (rewards - mean) ** 2 / ((mean - low) * (high - mean) or 1)
    # With rows sampled by their reward, one more rare reward has the weight of its kind.
    rarity = np.abs(rewards - np.median(rewards))
    weight = (shares**2 @ rarity) / (shares @ rarity or 1)
    size = say.sum() ** 2 / (say**2 / shares).sum()
    return float(dispersion * (low + high - 2 * (say @ rewards) / say.sum()) * weight / size)
