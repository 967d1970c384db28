"""Each interval must cover the truth in about 95% of simulated studies.

Run this file as a script to measure the coverage with more studies.
"""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from leadline.analysis.laws.law import fit_law
from leadline.analysis.sensitivity.scores import score_sensitivity
from leadline.analysis.stats.bands import curve_band, survival_band
from leadline.analysis.stats.comparisons import interquartile_mean, probability_of_improvement
from leadline.analysis.stats.intervals import wilson_bounds


def inside(truth, interval):
    return interval[0] - 1e-9 <= truth <= interval[1] + 1e-9


def wilson(rng, seeds):
    chance = rng.uniform(0.02, 0.98)
    return inside(chance, wilson_bounds(rng.binomial(seeds, chance), seeds))


def curve(rng, seeds):
    time = np.arange(1.0, 4)
    band = curve_band([(time, time * rng.normal(1)) for _ in range(seeds)])
    return inside(3, (band.low[-1], band.high[-1]))


def survival(rng, seeds):
    found_at, budget = rng.exponential(size=seeds), rng.uniform(0.3, 3, seeds)
    band = survival_band(np.minimum(found_at, budget), found_at <= budget)
    moment = rng.uniform(0.1, 1.2)
    index = np.searchsorted(band.time, moment) - 1
    return inside(np.exp(-moment), (band.low[index], band.high[index]))


def iqm(rng, seeds, tasks):
    centres = np.arange(tasks) - (tasks - 1) / 2
    return inside(0, interquartile_mean(rng.normal(centres[:, None], size=(tasks, seeds)))[1])


def skewed_iqm(rng, seeds):
    truth = 1 + 1.5 * np.log(4 / 3) - 0.5 * np.log(4)
    return inside(truth, interquartile_mean([rng.exponential(size=seeds)])[1])


def improvement(rng, seeds, tasks):
    shifts = rng.uniform(0, 2, (tasks, 1))
    ours, theirs = rng.normal(shifts, size=(tasks, seeds)), rng.normal(size=(tasks, seeds))
    return inside(special.ndtr(shifts / 2**0.5).mean(), probability_of_improvement(ours, theirs)[1])


def psi(rng, seeds, cells, scatter=0):
    members, depth = rng.choice([2, 4, 6, 10], cells), rng.permutation(np.linspace(6, 16, cells))
    chance = 1 - (1 - 0.8**depth) ** members
    if scatter:
        chance = rng.beta(chance / scatter, (1 - chance) / scatter)
    counts = {"ensemble_size": members, "hardness": depth, "runs": seeds}
    (fit,) = fit_law(pd.DataFrame(counts | {"discoveries": rng.binomial(seeds, chance)}))
    return inside(0.8, fit.psi_interval)


def sensitivity(rng, seeds, spread):
    """Whether each of the three scores is covered. With no spread, all settings tie."""
    means = rng.normal(0, spread, (4, 9))
    index = pd.MultiIndex.from_product(
        map(range, (4, 9, seeds)), names=["environment", "a", "seed"]
    )
    runs = pd.DataFrame({"score": rng.normal(means.repeat(seeds), 0.2)}, index).reset_index()
    (result,) = score_sensitivity(
        runs.assign(algorithm="x"), hyperparameters=["a"], seed="seed", normalised=True
    )
    tuned, fixed = means.max(axis=1).mean(), means.mean(axis=0).max()
    return (
        inside(tuned, result.per_environment_interval),
        inside(fixed, result.cross_environment_interval),
        inside(tuned - fixed, result.sensitivity_interval),
    )


# Each study, and how often the tests repeat it.
STUDIES = {
    "Wilson": (wilson, 1000),
    "curve band": (curve, 500),
    "survival band": (survival, 1000),
    "IQM, 1 task": (partial(iqm, tasks=1), 200),
    "IQM, 1 task, skewed": (skewed_iqm, 200),
    "IQM, 4 tasks": (partial(iqm, tasks=4), 100),
    "improvement, 1 task": (partial(improvement, tasks=1), 300),
    "improvement, 4 tasks": (partial(improvement, tasks=4), 300),
    "psi, 3 cells": (partial(psi, cells=3), 50),
    "psi, 20 overdispersed cells": (partial(psi, cells=20, scatter=0.15), 50),
    "sensitivity, distinct settings": (partial(sensitivity, spread=0.4), 30),
    "sensitivity, tied settings": (partial(sensitivity, spread=0), 30),
}


def coverage(study, seeds, repeats):
    rng = np.random.default_rng(0)
    return np.mean([study(rng, seeds) for _ in range(repeats)], axis=0)


@pytest.mark.parametrize("name", STUDIES)
def test_intervals_cover_the_truth_with_five_seeds(name):
    study, repeats = STUDIES[name]
    # A method that covers 95% of the time falls below this once in a thousand tries.
    least = stats.binom.ppf(0.001, repeats, 0.95) / repeats
    assert np.min(coverage(study, 5, repeats)) >= least


if __name__ == "__main__":
    for name, (study, _) in STUDIES.items():
        print(name, *(coverage(study, seeds, 1000) for seeds in (5, 10, 32)), sep=" | ", flush=True)
