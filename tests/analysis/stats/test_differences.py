import itertools

import numpy as np
import pytest
from scipy import stats

from leadline.analysis.stats.differences import mean_difference, rate_difference


def outcomes(successes, seeds):
    return (np.arange(seeds) < successes).astype(float)


def chance_of_a_clear_lead(first, second, seeds):
    """Exactly, over every pair of counts."""
    ours, theirs = (stats.binom.pmf(range(seeds + 1), seeds, rate) for rate in (first, second))
    return sum(
        ours[a] * theirs[b]
        for b, a in itertools.combinations(range(seeds + 1), 2)
        if rate_difference(outcomes(a, seeds), outcomes(b, seeds)).clear
    )


def test_a_difference_in_means_has_welchs_interval():
    first, second = np.array([3.0, 9.0, 4.0, 7.0]), np.array([1.0, 2.0, 1.5])
    expected = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert mean_difference(first, second).interval == pytest.approx(tuple(expected))


def test_a_difference_in_rates_is_built_from_corrected_wilson_intervals():
    ours, theirs = (
        stats.binomtest(*counts).proportion_ci(method="wilsoncc") for counts in ((56, 70), (48, 80))
    )
    below = np.hypot(0.8 - ours.low, theirs.high - 0.6)
    above = np.hypot(ours.high - 0.8, 0.6 - theirs.low)
    interval = rate_difference(outcomes(56, 70), outcomes(48, 80)).interval
    assert interval == pytest.approx((0.2 - below, 0.2 + above), abs=1e-5)


@pytest.mark.parametrize("seeds", [3, 4, 5, 8, 16])
def test_equal_agents_are_told_apart_in_at_most_one_study_of_twenty(seeds):
    assert max(2 * chance_of_a_clear_lead(rate, rate, seeds) for rate in (0.2, 0.5)) <= 0.05


def test_two_seeds_settle_nothing():
    lead = mean_difference(np.array([5.0, 5.0]), np.array([0.0, 0.0]))
    assert (lead.value, lead.interval, lead.clear, lead.seeds_needed) == (5, None, False, None)


def test_the_seeds_needed_for_means_give_a_t_test_its_power():
    def power(seeds):
        freedom = 2 * seeds - 2
        return stats.nct.sf(stats.t.ppf(0.975, freedom), freedom, 1.5 / np.sqrt(2 * 4 / seeds))

    spread = np.array([-2.0, 0.0, 2.0])
    needed = mean_difference(spread + 1.5, spread).seeds_needed
    assert power(needed - 1) < 0.8 <= power(needed)


@pytest.mark.parametrize(("first", "second"), [(5, 3), (4, 1)])
def test_the_seeds_needed_for_rates_show_the_lead_in_about_four_studies_of_five(first, second):
    needed = rate_difference(outcomes(first, 5), outcomes(second, 5)).seeds_needed
    # With so few seeds, power moves in steps of several points.
    assert 0.77 < chance_of_a_clear_lead(first / 5, second / 5, needed) < 0.93
