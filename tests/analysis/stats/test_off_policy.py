import numpy as np
import pytest
from scipy import stats

from leadline.analysis.stats.off_policy import effective_sample_size, estimates


def test_the_estimates_of_a_log_small_enough_to_work_by_hand():
    rewards, weights = np.array([1.0, 0, 4, 2]), np.array([2.0, 0, 1, 0])
    found = estimates(rewards, weights, taken=np.full(4, 2.0), followed=np.full(4, 3.0))

    assert [estimate.value for estimate in found] == pytest.approx([1.5, 2, 3, 1.75, 1.25])
    assert effective_sample_size(weights) == pytest.approx(9 / 5)


def test_intervals_cover_a_fixed_policy_though_the_model_is_wrong():
    rng, means, chances = np.random.default_rng(0), np.array([1.0, 3, 2]), np.array([0.6, 0.1, 0.3])
    policy, model, hits = np.array([0, 0.8, 0.2]), np.array([2.0, 2, 4]), []
    truths = np.array([2.8, 2.8, 2.8, 1.5, 1.3])
    for _ in range(1000):
        taken = rng.choice(3, 500, p=chances)
        rewards, weights = rng.normal(means[taken]), (policy / chances)[taken]
        _, low, high = np.array(estimates(rewards, weights, model[taken], policy @ model)).T
        hits.append((low <= truths) & (truths <= high))

    # Three standard errors of 1,000 logs are 0.021.
    np.testing.assert_allclose(np.mean(hits, axis=0), 0.95, atol=0.021)


def test_the_upper_end_for_no_clicks_is_wilson_s():
    rewards, importances = np.repeat([0.0, 1], [9970, 30]), np.repeat([20.0, 0], [500, 9500])
    found = estimates(rewards, importances, np.zeros(10_000), np.zeros(10_000))

    wilson = stats.binomtest(0, 500).proportion_ci(method="wilson").high
    assert found.self_normalised == pytest.approx((0, 0, wilson), rel=0.01)


def test_copies_of_a_row_add_nothing_when_they_are_one_unit():
    rewards, zeros = np.random.default_rng(0).normal(size=50), np.zeros(200)
    copies = estimates(rewards.repeat(4), zeros + 1, zeros, zeros, units=np.arange(200) // 4)

    expected = stats.ttest_1samp(rewards, 0).confidence_interval()
    assert copies.logged[1:] == pytest.approx(expected, abs=0.005)


def test_a_weight_gives_the_mean_of_so_many_copies():
    rewards, importances, model, weights = np.random.default_rng(0).integers(1, 5, (4, 30))
    weighed = estimates(rewards, importances, model, model, weights=weights)
    copied = estimates(*(x.repeat(weights) for x in (rewards, importances, model, model)))

    np.testing.assert_allclose(np.array(weighed)[:, 0], np.array(copied)[:, 0])
