"""The intervals beyond the best-of-K law's ψ must hold the truth as often as they claim.

Run this file as a module, from `tests`, to measure the coverage with more studies.
"""

import numpy as np
import pytest
from analysis.simulated import CAPPED, law_counts, refined_chance
from scipy import optimize, stats

from leadline.analysis.laws import refined, refined_estimate
from leadline.analysis.laws.frontier import half_crossings
from leadline.analysis.laws.law import groups_of
from leadline.analysis.laws.planning import plan_ensembles
from leadline.analysis.laws.run_cost import table_cost
from leadline.analysis.laws.sweeps import psi_change


def parameters(rng, seeds):
    """The share of the five that are covered. Missing the ceiling covers none."""
    ((_, cells),) = groups_of(law_counts(CAPPED, runs=seeds, rng=rng))
    low, high = refined.intervals(refined_estimate.estimate(cells), cells)
    return len(low) == 5 and np.mean((low <= CAPPED) & (high >= CAPPED))


def no_ceiling(rng, seeds):
    ((_, cells),) = groups_of(law_counts((0.85,), runs=seeds, rng=rng))
    return len(refined_estimate.estimate(cells)) == 3


def safe_size(rng, seeds):
    n, wanted = rng.uniform(8, 22), rng.uniform(0.5, 0.9)
    (plan,) = plan_ensembles(law_counts(CAPPED, runs=seeds, rng=rng), n, wanted, None, table_cost)
    size = plan.safe_ensemble_size
    return size is None or refined_chance(n, size, *CAPPED) >= wanted


def frontier(rng, seeds):
    law, size = [CAPPED, (0.85,)][rng.integers(2)], rng.choice([4, 6, 10, 20])
    truth = optimize.brentq(lambda n: refined_chance(n, size, *law) - 0.5, 0.1, 60)
    counts = law_counts(law, sizes=[size], depths=range(1, 44, 3), runs=seeds, rng=rng)
    _, low, high = half_crossings(counts)[size].summary()
    return low <= truth <= high


def change(rng, seeds):
    """Two groups that the best-of-K law misfits alike, and whose ψ therefore does not differ."""
    before, after = (law_counts(CAPPED, runs=seeds, rng=rng) for _ in range(2))
    _, (low, high) = psi_change(before, after.sample(frac=1, random_state=0))
    return low <= 0 <= high


# Each study, the rate that it claims, and how often the tests repeat it.
STUDIES = {
    "parameters": (parameters, 0.95, 4),
    "no ceiling invented": (no_ceiling, 0.99, 8),
    "safe size": (safe_size, 0.975, 4),
    "frontier": (frontier, 0.95, 20),
    "change in psi": (change, 0.95, 10),
}


def successes(study, seeds, repeats):
    rng = np.random.default_rng(0)
    return sum(study(rng, seeds) for _ in range(repeats))


@pytest.mark.parametrize("name", STUDIES)
def test_each_claimed_rate_is_met(name):
    study, rate, repeats = STUDIES[name]
    # A method with that rate falls below this once in a hundred tries.
    assert successes(study, 32, repeats) >= stats.binom.ppf(0.01, repeats, rate)


if __name__ == "__main__":
    for name, (study, *_) in STUDIES.items():
        print(f"{name} | {successes(study, 16, 100):.0f}%", flush=True)
