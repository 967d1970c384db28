"""Each interval must cover the truth in about 95% of simulated studies.

Run this file as a module, from `tests`, to measure the coverage with more studies.
"""

from functools import partial

import numpy as np
import pytest
from analysis.covering import assert_covers, coverage, simulate
from scipy import special

from leadline.analysis.stats.bands import curve_band, survival_band
from leadline.analysis.stats.comparisons import interquartile_mean, probability_of_improvement
from leadline.analysis.stats.intervals import wilson_bounds


def wilson(rng, seeds):
    chance = rng.uniform(0.02, 0.98)
    return chance, *wilson_bounds(rng.binomial(seeds, chance), seeds)


def curve(rng, seeds):
    time = np.arange(1.0, 4)
    band = curve_band([(time, time * rng.normal(1)) for _ in range(seeds)])
    return 3, band.low[-1], band.high[-1]


def survival(rng, seeds):
    found_at, budget = rng.exponential(size=seeds), rng.uniform(0.3, 3, seeds)
    band = survival_band(np.minimum(found_at, budget), found_at <= budget)
    moment = rng.uniform(0.1, 1.2)
    index = np.searchsorted(band.time, moment) - 1
    return np.exp(-moment), band.low[index], band.high[index]


def iqm(rng, seeds, tasks):
    centres = np.arange(tasks) - (tasks - 1) / 2
    return 0, *interquartile_mean(rng.normal(centres[:, None], size=(tasks, seeds)))[1]


def shared_luck(rng, tasks, seeds):
    """Standard normal scores, with half of their variance common to a seed's tasks."""
    return (rng.normal(size=seeds) + rng.normal(size=(tasks, seeds))) / 2**0.5


def shared_iqm(rng, seeds):
    return 0, *interquartile_mean(shared_luck(rng, 4, seeds))[1]


def shared_improvement(rng, seeds):
    shifts = rng.uniform(0, 2, (4, 1))
    ours, theirs = shifts + shared_luck(rng, 4, seeds), shared_luck(rng, 4, seeds)
    return special.ndtr(shifts / 2**0.5).mean(), *probability_of_improvement(ours, theirs)[1]


def skewed_iqm(rng, seeds):
    truth = 1 + 1.5 * np.log(4 / 3) - 0.5 * np.log(4)
    return truth, *interquartile_mean([rng.exponential(size=seeds)])[1]


def improvement(rng, seeds, tasks):
    shifts = rng.uniform(0, 2, (tasks, 1))
    ours, theirs = rng.normal(shifts, size=(tasks, seeds)), rng.normal(size=(tasks, seeds))
    return special.ndtr(shifts / 2**0.5).mean(), *probability_of_improvement(ours, theirs)[1]


# Each study, and how often the tests repeat it.
STUDIES = {
    "Wilson": (wilson, 1000),
    "curve band": (curve, 500),
    "survival band": (survival, 1000),
    "IQM, 1 task": (partial(iqm, tasks=1), 500),
    "IQM, 1 task, skewed": (skewed_iqm, 500),
    "IQM, 4 tasks": (partial(iqm, tasks=4), 500),
    "IQM, 4 tasks that share luck": (shared_iqm, 500),
    "improvement, 4 tasks that share luck": (shared_improvement, 500),
    "improvement, 1 task": (partial(improvement, tasks=1), 500),
    "improvement, 4 tasks": (partial(improvement, tasks=4), 500),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", STUDIES)
def test_intervals_cover_the_truth_with_five_seeds(name):
    study, repeats = STUDIES[name]
    assert_covers(*simulate(study, 5, repeats))


if __name__ == "__main__":
    for name, (study, _) in STUDIES.items():
        measured = (coverage(*simulate(study, seeds, 1000)) for seeds in (5, 10, 32))
        print(name, *measured, sep=" | ", flush=True)
