"""The intervals of laws, plans and frontiers must hold the truth as often as they claim.

Here the cells are independent, and only their counts are known.

Run this file as a module, from `tests`, to print the coverage.
"""

from functools import partial

import numpy as np
import pytest
from analysis.covering import RISK, assert_covers, coverage, simulate
from analysis.simulated import CAPPED, law_counts, refined_chance
from psi_change import psi_change
from scipy import optimize, stats

from leadline.analysis.laws import refined
from leadline.analysis.laws.frontier import half_crossings
from leadline.analysis.laws.law import fit_cells, groups_of
from leadline.analysis.laws.likelihood import Cells
from leadline.analysis.laws.planning import plan_ensembles
from leadline.analysis.laws.refined import parameter_interval
from leadline.analysis.laws.run_cost import table_cost

pytestmark = pytest.mark.slow


def psi(rng, seeds, cells, scatter=0):
    members, depth = rng.choice([2, 4, 6, 10], cells), rng.permutation(np.linspace(6, 16, cells))
    chance = 1 - (1 - 0.8**depth) ** members
    if scatter:
        chance = rng.beta(chance / scatter, (1 - chance) / scatter)
    fit = fit_cells(Cells(members, depth, rng.binomial(seeds, chance), np.full(cells, seeds)))
    return 0.8, *fit.psi_interval


def parameters(rng, seeds):
    """One of the five, at random. Missing the ceiling covers none."""
    ((_, cells, _),) = groups_of(law_counts(CAPPED, runs=seeds, rng=rng))
    points, index = refined.candidates(cells), rng.integers(5)
    interval = parameter_interval(points, cells, index) if len(points[0]) == 5 else (np.nan, np.nan)
    return CAPPED[index], *interval


def frontier(rng, seeds):
    law, size = [CAPPED, (0.85,)][rng.integers(2)], rng.choice([4, 6, 10, 20])
    truth = optimize.brentq(lambda n: refined_chance(n, size, *law) - 0.5, 0.1, 60)
    counts = law_counts(law, sizes=[size], depths=range(1, 44, 3), runs=seeds, rng=rng)
    _, low, high = half_crossings(counts)[size].summary()
    return truth, low, high


def change(rng, seeds):
    """Two groups that the best-of-K law misfits alike, and whose ψ therefore does not differ."""
    before, after = (law_counts(CAPPED, runs=seeds, rng=rng) for _ in range(2))
    _, (low, high) = psi_change(before, after.sample(frac=1, random_state=0))
    return 0, low, high


# Each study, the seeds in each of its cells, and how often the tests repeat it.
STUDIES = {
    "psi, 3 cells": (partial(psi, cells=3), 5, 300),
    "psi, 20 overdispersed cells": (partial(psi, cells=20, scatter=0.15), 5, 300),
    "refined parameters": (parameters, 32, 300),
    "frontier": (frontier, 32, 300),
    "change in psi": (change, 32, 300),
}


@pytest.mark.parametrize("name", STUDIES)
def test_each_interval_covers_the_truth(name):
    assert_covers(*simulate(*STUDIES[name]))


def test_a_ceiling_is_found_where_there_is_one_and_seldom_elsewhere():
    def ceilings(truth):
        counts = (law_counts(truth, rng=rng) for rng in range(100))
        return sum(len(refined.estimate(next(groups_of(own))[1])) == 5 for own in counts)

    # The F test's level is 1%, and we ask as much of its power against so plain a ceiling.
    errors = stats.binom.ppf(1 - RISK, 100, 0.01)
    assert ceilings((0.85,)) <= errors and ceilings(CAPPED) >= 100 - errors


def test_the_safe_size_suffices_without_being_lavish():
    rng, sizes, spare = np.random.default_rng(0), np.arange(1, 1000), []
    for _ in range(100):
        n, wanted = rng.uniform(8, 22), rng.uniform(0.5, 0.9)
        (plan,) = plan_ensembles(law_counts(CAPPED, rng=rng), n, wanted, None, table_cost)
        needed = sizes[refined_chance(n, sizes, *CAPPED) >= wanted][0]
        spare.append((plan.safe_ensemble_size or np.inf) - needed)
    assert np.less(spare, 0).sum() <= stats.binom.ppf(1 - RISK, 100, 0.025)
    # The needed sizes are 3 to 10, and the standard error is a few percent of them. So the
    # rounding up to a whole number decides, and it adds one member at most.
    assert np.quantile(spare, 0.75, method="nearest") <= 1


if __name__ == "__main__":
    for name, study in STUDIES.items():
        print(name, f"{coverage(*simulate(*study)):.1%}", sep=" | ", flush=True)
