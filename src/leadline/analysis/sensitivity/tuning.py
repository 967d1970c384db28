"""The scores of Adkins, Bowling and White, from a matrix of environments by settings.

A setting that was not run in an environment holds NaN there.
"""

import itertools

import numpy as np
import pandas as pd
from scipy import sparse

from leadline.analysis.runs.groups import group_ids
from leadline.analysis.stats.intervals import (
    BATCH_VALUES,
    RESAMPLES,
    TAIL,
    Interval,
    Z,
    student_factor,
)

ENOUGH = 0.95
# Every subset of the hyperparameters is tried, which bounds how many there can be.
MOST_HYPERPARAMETERS = 16


def shared_settings(scores: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.isfinite(scores).all(axis=0))


def per_environment_score(scores: np.ndarray) -> float:
    """The mean over environments of the best score in each."""
    return float(np.nanmax(scores, axis=1).mean())


def best_shared_setting(scores: np.ndarray) -> int | None:
    """The setting with the best mean, among those run in every environment."""
    shared = shared_settings(scores)
    return int(shared[scores[:, shared].mean(axis=0).argmax()]) if shared.size else None


def dimensionality(scores: np.ndarray, settings: np.ndarray, start: int) -> int | None:
    """How few hyperparameters, tuned per environment from `start`, reach 95% of tuning them all.

    `settings` has a row per setting and a code for each hyperparameter's value.
    """
    best = per_environment_score(scores)
    target = best - (1 - ENOUGH) * abs(best)
    shared = shared_settings(scores)
    scores, changed = scores[:, shared], settings[shared] != settings[start]
    if per_environment_score(scores) < target:
        return settings.shape[1]
    changed = changed[:, changed.any(axis=0)]
    count = changed.shape[1]
    if count > MOST_HYPERPARAMETERS:
        return None
    for tuned in range(count):
        for held in itertools.combinations(range(count), count - tuned):
            if per_environment_score(scores[:, ~changed[:, held].any(axis=1)]) >= target:
                return tuned
    return count


def seed_influence(by_seed: pd.DataFrame, entries: int) -> sparse.csr_array:
    """Each seed's residual, scaled so that resampling a lone mean gives Student's interval."""
    grouped = by_seed.groupby("entry")["score"]
    count = np.maximum(grouped.transform("size").to_numpy(), 2)
    residual = (by_seed["score"] - grouped.transform("mean")).to_numpy()
    shares = residual * student_factor(count) / Z / np.sqrt(count * (count - 1))
    seed = group_ids(by_seed, ["seed"])
    return sparse.csr_array((shares, (by_seed["entry"], seed)), shape=(entries, seed.max() + 1))


def score_intervals(scores: np.ndarray, influence: sparse.csr_array) -> dict[str, Interval]:
    """Intervals for the per-environment score and, given shared settings, the other two.

    `influence` holds each seed's share in the error of each flattened entry of `scores`, and a
    resample gives every seed a random normal weight. The best of noisy means is biased upward,
    and a percentile interval would count that bias twice. So we bound the error of each maximum:
    at least the winner's error, and at most the largest among the settings that might tie it.
    """
    rng = np.random.default_rng(0)
    batch = int(np.clip(BATCH_VALUES // max(influence.shape), 1, RESAMPLES))
    shared = shared_settings(scores)
    means = scores[:, shared].mean(axis=0)
    each, across = [], []
    for _ in range(RESAMPLES // batch):
        weights = rng.standard_normal((influence.shape[1], batch))
        errors = (influence @ weights).reshape(*scores.shape, batch)
        bounds = [_error_bounds(*pair) for pair in zip(scores, errors, strict=True)]
        each.append(np.mean(bounds, axis=0))
        if shared.size:
            across.append(_error_bounds(means, errors[:, shared].mean(axis=0)))

    tuned, (least, most) = per_environment_score(scores), np.hstack(each)
    intervals = {"per_environment": _interval(tuned, least, most)}
    if shared.size:
        fixed, (fixed_least, fixed_most) = means.max(), np.hstack(across)
        low, high = _interval(tuned - fixed, least - fixed_most, most - fixed_least)
        intervals["cross_environment"] = _interval(fixed, fixed_least, fixed_most)
        intervals["sensitivity"] = (max(low, 0.0), max(high, 0.0))
    return intervals


def _error_bounds(means: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The least and the most by which the largest of `means` errs, in each resample."""
    winner = np.nanargmax(means)
    doubt = Z * (errors - errors[winner]).std(axis=1)
    gaps = np.maximum(means[winner] - means - doubt, 0)
    return np.stack([errors[winner], np.nanmax(errors - gaps[:, None], axis=0)])


def _interval(estimate: float, least: np.ndarray, most: np.ndarray) -> Interval:
    return float(estimate - np.quantile(most, 1 - TAIL)), float(estimate - np.quantile(least, TAIL))
