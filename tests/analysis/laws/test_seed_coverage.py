"""Coverage when every cell of a study has the same seeds.

Run this file as a module, from `tests`, to measure it with more studies, or just those named.
"""

import itertools
import math
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from analysis.covering import RISK, assert_covers, coverage, simulate
from analysis.simulated import CAPPED, REAL_CORRELATION, refined_chance, seeded_outcomes
from psi_change import psi_change
from scipy import optimize, special, stats

from leadline.analysis.laws import refined
from leadline.analysis.laws.frontier import half_crossings
from leadline.analysis.laws.law import Group, fit_cells
from leadline.analysis.laws.likelihood import Cells
from leadline.analysis.laws.planning import plan_group
from leadline.analysis.laws.refined import parameter_interval
from leadline.analysis.runs.counting import Accounted

SEEDS, CORRELATIONS = (8, 16, 32), (REAL_CORRELATION, 0)
PLAIN, COOPERATING, LOW_CEILING = (0.85,), (0.85, 0.5, 1.2), (0.85, 0.3, 1, 30, 2)


def cells_of(truth, rng, seeds, correlation, **design):
    members, n, found = seeded_outcomes(
        truth, seeds=seeds, correlation=correlation, rng=rng, **design
    )
    by_seed = np.stack([found, np.ones(found.shape)], axis=1)
    return Cells(members * 1.0, n * 1.0, *by_seed.sum(axis=2).T, by_seed)


def counts_by_seed(members, n, found):
    by_seed = [tuple((seed, int(own), 1) for seed, own in enumerate(row)) for row in found]
    counts = {"ensemble_size": members, "hardness": n, "discoveries": found.sum(axis=1)}
    return pd.DataFrame(counts | {"runs": found.shape[1], "by_seed": by_seed})


def psi(rng, seeds, correlation):
    return PLAIN[0], *fit_cells(cells_of(PLAIN, rng, seeds, correlation)).psi_interval


def refined_psi(rng, seeds, correlation, truth=COOPERATING):
    cells = cells_of(truth, rng, seeds, correlation)
    return truth[0], *parameter_interval(refined.candidates(cells), cells, 0)


def plan(rng, seeds, correlation, truth, law, depths=(26, 30), **design):
    """It needs over 80 members, so that rounding up to a whole one adds little coverage."""
    n, cells = rng.uniform(*depths), cells_of(truth, rng, seeds, correlation, **design)
    needed = optimize.brentq(lambda size: refined_chance(n, size, *truth) - 0.8, 1, 1e5)
    planned = plan_group(Group(("", "", ""), cells, Accounted()), n, 0.8, law)
    return math.ceil(needed), *(end or np.inf for end in planned.ensemble_size_interval)


def frontier(rng, seeds, correlation):
    truth = math.log(1 - 0.5 ** (1 / 6)) / math.log(PLAIN[0])
    outcomes = seeded_outcomes(PLAIN, [6], range(1, 44, 3), seeds, correlation, rng)
    return truth, *half_crossings(counts_by_seed(*outcomes))[6].summary()[1:]


def change(rng, seeds, correlation):
    """Each group has luck of its own, which is the harder case: none of it cancels."""
    design = {"seeds": seeds, "correlation": correlation, "rng": rng}
    before, after = (counts_by_seed(*seeded_outcomes((own,), **design)) for own in (0.8, 0.85))
    return 0.05, *psi_change(before, after)[1]


# Each study, and how often the tests repeat it for each number of seeds and correlation.
STUDIES = {
    "psi": (psi, 400),
    "plan": (partial(plan, truth=PLAIN, law="best-of-k"), 400),
    "refined psi": (refined_psi, 100),
    "refined plan": (partial(plan, truth=COOPERATING, law=None), 100),
    "frontier": (frontier, 50),
    "change in psi": (change, 40),
}
# These take too long for the tests to repeat.
WITH_CEILING = {
    "refined psi, with a ceiling": partial(refined_psi, truth=CAPPED),
    "refined plan, with a faint ceiling": partial(
        plan, truth=LOW_CEILING, law=None, depths=(18, 22), sizes=(4, 16, 64, 256, 1024)
    ),
}


def test_the_simulated_seeds_are_as_alike_as_the_real_ones():
    def inflation(found):
        return np.sqrt(found.sum(axis=1).var() / found.var(axis=0).sum())

    runs = pd.read_csv(Path(__file__).parents[3] / "experiments/results/scaling-law-seeds.csv")
    real = runs.pivot(index="seed", columns="hardness", values="discovered").to_numpy()
    common, own = np.split(np.random.default_rng(0).normal(size=(50_000, 9)), [1], axis=1)
    luck = REAL_CORRELATION**0.5 * common + (1 - REAL_CORRELATION) ** 0.5 * own
    assert inflation(special.ndtr(luck) < real.mean(axis=0)) == pytest.approx(
        inflation(real), abs=0.02
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", STUDIES)
def test_intervals_cover_92_to_98_percent(name):
    """Each condition is checked if it has the repeats, and all of them together in any case."""
    study, repeats = STUDIES[name]
    conditions = [
        simulate(partial(study, correlation=correlation), seeds, repeats)
        for seeds, correlation in itertools.product(SEEDS, CORRELATIONS)
    ]
    for truth, low, high in conditions:
        floors = stats.binom.ppf(RISK, repeats, [0.92, 0.95]) / repeats
        assert coverage(truth, low, high) >= floors[0]
        assert "plan" not in name or coverage(truth, 0, high) >= floors[1]
        if repeats >= 400:
            assert_covers(truth, low, high, 0.92, 0.98)
    truth, low, high = np.hstack(conditions)
    assert 0.92 <= coverage(truth, low, high) <= 0.98
    assert "plan" not in name or coverage(truth, 0, high) >= 0.95


@pytest.mark.slow
def test_a_plan_allows_for_a_ceiling_that_eight_seeds_seldom_show():
    study = partial(WITH_CEILING["refined plan, with a faint ceiling"], correlation=0)
    assert coverage(*simulate(study, 8, 40)) >= stats.binom.ppf(RISK, 40, 0.92) / 40


if __name__ == "__main__":
    # Four times the tests' repeats, and 200 where there is a ceiling.
    studies = {name: (study, 4 * repeats) for name, (study, repeats) in STUDIES.items()}
    studies |= {name: (study, 200) for name, study in WITH_CEILING.items()}
    for name in sys.argv[1:] or studies:
        study, repeats = studies[name]
        for correlation in CORRELATIONS:
            runs = [simulate(partial(study, correlation=correlation), s, repeats) for s in SEEDS]
            both = [f"{coverage(*own):.1%}" for own in runs]
            below = [f"{coverage(own[0], 0, own[2]):.1%}" for own in runs if "plan" in name]
            print(name, correlation, *both, *below, sep=" | ", flush=True)
