"""Measuring how often an interval holds the truth, and judging that from both sides.

A study takes a generator and a number of seeds, and returns the truth and its interval's two ends.
The three may be arrays, for several estimates at once.
"""

import numpy as np
from scipy import stats

# The true coverage that we accept of a 95% interval. Small counts make exactly 95% impossible.
LEAST, MOST = 0.94, 0.97
# The chance that an acceptable method fails either side of a check.
RISK = 0.005


def simulate(study, seeds, repeats):
    """The truths, the low ends and the high ends, each with a row per repeat."""
    rng = np.random.default_rng(0)
    return np.array([study(rng, seeds) for _ in range(repeats)], dtype=float).swapaxes(0, 1)


def coverage(truth, low, high):
    return ((low - 1e-9 <= truth) & (truth <= high + 1e-9)).mean(axis=0)


def assert_covers(truth, low, high, least=LEAST, most=MOST):
    """The tolerance is the binomial error of so many repeats, about a rate in `least` to `most`."""
    repeats, measured = len(truth), coverage(truth, low, high)
    floor, cap = stats.binom.ppf([RISK, 1 - RISK], repeats, [least, most]) / repeats
    assert cap < 1, "Too few repeats to reject an interval that always covers."
    assert np.all((floor <= measured) & (measured <= cap)), (floor, measured, cap)
