"""Sampling error when the parts of an estimate, such as cells or tasks, share their seeds.

A seed that is lucky in one part tends to be lucky in the next, so the seed is the unit.
"""

import numpy as np

from leadline.analysis.stats.intervals import Z, student_factor

# The factor is itself estimated, and with a rare outcome it can come out far too low.
LEAST_INFLATION = 0.75


def variance_inflation(residuals: np.ndarray, spreads: np.ndarray | None = None) -> float:
    """By how much to multiply a variance that took the parts as independent, for a 95% interval.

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
