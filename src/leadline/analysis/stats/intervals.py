"""95% intervals for means and proportions, and the rule that all bootstrap intervals share."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

Interval = tuple[float, float]

TAIL = 0.025
Z = float(special.ndtri(1 - TAIL))
RESAMPLES = 2000
# Resamples are drawn in batches of about this many values, which bounds their memory.
BATCH_VALUES = 2_000_000
# The factor is itself estimated, and with a rare outcome it can come out far too low.
LEAST_INFLATION = 0.75


def student_factor(count: int | np.ndarray, tail: float = TAIL) -> np.ndarray:
    """Standard errors in half of the interval for the mean of `count` values. NaN below two."""
    return special.stdtrit(np.asarray(count) - 1, 1 - tail)


def mean_interval(values: Sequence[float] | np.ndarray, tail: float = TAIL) -> Interval | None:
    """Student's interval for the mean of the finite values, or None with fewer than two."""
    sample = np.asarray(values, dtype=float)
    sample = sample[np.isfinite(sample)]
    if sample.size < 2:
        return None
    half = student_factor(sample.size, tail) * sample.std(ddof=1) / math.sqrt(sample.size)
    return float(sample.mean() - half), float(sample.mean() + half)


def wilson_bounds(
    successes: np.ndarray, trials: int | np.ndarray, tail: float = TAIL
) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's interval for counts, which need not be whole. With no trials it is 0 to 1."""
    failures, z = trials - successes, -special.ndtri(tail)
    centre = (successes + z**2 / 2) / (trials + z**2)
    variance = successes * failures / np.where(trials > 0, trials, 1)
    half = z * np.sqrt(variance + z**2 / 4) / (trials + z**2)
    return np.where(successes > 0, centre - half, 0.0), np.where(failures > 0, centre + half, 1.0)


def span(parts: Iterable[ArrayLike]) -> Interval:
    """The shortest interval that holds all of some numbers and intervals."""
    ends = np.concatenate([np.ravel(part) for part in parts])
    return float(ends.min()), float(ends.max())


def expanded_percentiles(replicates: np.ndarray, count: int) -> Interval:
    """The percentile interval of a bootstrap over `count` things, widened for a small sample.

    A bootstrap's variance is low by (count − 1) / count, and its tails are normal where they
    should be Student's. Reading further into the tails corrects both. NaN is left out.
    """
    tail = special.ndtr(-student_factor(count) * math.sqrt(count / (count - 1)))
    low, high = np.nanquantile(replicates, [tail, 1 - tail])
    return float(low), float(high)


def grouped_means(frame: pd.DataFrame, keys: list[str], column: str) -> pd.DataFrame:
    """For each value of `keys`: the `count` of values, their `mean`, and its `low` and `high`."""
    means = frame.groupby(keys, sort=False, dropna=False)[column].agg(["count", "mean", "sem"])
    half = student_factor(means["count"]) * means.pop("sem")
    return means.assign(low=means["mean"] - half, high=means["mean"] + half).reset_index()


def variance_inflation(residuals: np.ndarray, spreads: np.ndarray | None = None) -> float:
    """By how much to multiply a variance that took the parts as independent, for a 95% interval.

    Parts, such as cells or tasks, share their seeds, and a seed lucky in one is lucky in the next.
    `residuals[part, seed]` is that run's share in the estimate's error, or 0 if there was no run.
    The factor is the variance from resampling whole seeds over that from resampling single runs,
    with Student's allowance for few seeds. It is at most what it would be if the parts, whose
    standard errors are as `spreads`, all moved together. If no seed differs, it is that.
    """
    spreads = np.ones(len(residuals)) if spreads is None or not spreads.any() else spreads
    spreads = spreads / spreads.max()
    worst = float(spreads.sum() ** 2 / (spreads**2).sum())
    if residuals.shape[1] < 2 or not (apart := (residuals**2).sum()) > 0:
        return worst
    ratio = (residuals.sum(axis=0) ** 2).sum() / apart
    allowance = (student_factor(residuals.shape[1]) / Z) ** 2
    return float(np.clip(ratio * allowance, LEAST_INFLATION, worst))
