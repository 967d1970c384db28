"""The sensitivity scores' intervals must hold the truth, and not by being far too wide.

Run this file as a module, from `tests`, to measure the coverage with more studies.
"""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from analysis.covering import LEAST, RISK, coverage, simulate
from scipy import stats

from leadline.analysis.sensitivity.scores import score_sensitivity


def sensitivity(rng, seeds, spread):
    """The three scores. With no spread, all settings tie."""
    means = rng.normal(0, spread, (4, 9))
    index = pd.MultiIndex.from_product(
        map(range, (4, 9, seeds)), names=["environment", "a", "seed"]
    )
    runs = pd.DataFrame({"score": rng.normal(means.repeat(seeds), 0.2)}, index).reset_index()
    (result,) = score_sensitivity(runs.assign(algorithm="x"), runs, {"x": ["a"]}, normalised=True)
    tuned, fixed = means.max(axis=1).mean(), means.mean(axis=0).max()
    intervals = result.per_environment_interval, result.cross_environment_interval
    return (tuned, fixed, tuned - fixed), *np.transpose([*intervals, result.sensitivity_interval])


STUDIES = {
    "distinct settings": (partial(sensitivity, spread=0.4), 150),
    "tied settings": (partial(sensitivity, spread=0), 150),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", STUDIES)
def test_the_intervals_cover_the_truth_without_being_far_too_wide(name):
    """They allow for ties that may not be there, so they cover more than 95% by design."""
    study, repeats = STUDIES[name]
    truth, low, high = simulate(study, 5, repeats)
    # A method that covers `LEAST` of the time falls below this with chance `RISK`.
    floor = stats.binom.ppf(RISK, repeats, LEAST) / repeats
    assert coverage(truth, low, high).min() >= floor
    # Each score averages four environments, so it must be known better than one setting in one.
    assert (high - low).mean(axis=0).max() < 2 * stats.t.ppf(0.975, 4) * 0.2 / 5**0.5
    if name == "distinct settings":
        third = (high - low) / 3
        assert coverage(truth, low + third, high - third).max() < floor


if __name__ == "__main__":
    for name, (study, _) in STUDIES.items():
        measured = (coverage(*simulate(study, seeds, 1000)) for seeds in (5, 10, 32))
        print(name, *measured, sep=" | ", flush=True)
