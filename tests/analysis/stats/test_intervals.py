import numpy as np
import pytest
from scipy import stats

from leadline.analysis.stats.bands import cumulative, curve_band, survival_band
from leadline.analysis.stats.comparisons import interquartile_mean, probability_of_improvement
from leadline.analysis.stats.intervals import mean_interval, wilson_bounds


def test_the_mean_interval_is_students():
    seeds = [0, 0, 0, 1, 1]
    assert mean_interval(seeds) == pytest.approx(stats.ttest_1samp(seeds, 0).confidence_interval())
    assert mean_interval([3.0, np.nan]) is None


@pytest.mark.parametrize(("successes", "trials"), [(0, 5), (5, 5), (7, 32), (1, 1)])
def test_the_wilson_interval_is_scipys(successes, trials):
    expected = stats.binomtest(successes, trials).proportion_ci(method="wilson")
    assert wilson_bounds(successes, trials) == pytest.approx(expected)


def test_no_trials_say_nothing():
    assert wilson_bounds(0, 0) == (0, 1)


def test_the_interquartile_mean_ignores_the_outer_quarters():
    estimate, _ = interquartile_mean([[-99, 1, 2, 3], [4, 5, 6, 999]])
    assert estimate == 3.5
    assert interquartile_mean([[1.0]]) == (1, None)


def test_the_bootstrap_never_moves_a_run_between_tasks():
    assert interquartile_mean([[0, 0, 0, 0], [1, 1, 1, 1]]) == (0.5, (0.5, 0.5))


def test_the_probability_of_improvement_counts_pairs():
    rng = np.random.default_rng(0)
    ours, theirs = rng.integers(4, size=(3, 6)), rng.integers(4, size=(3, 9))
    wins = (np.sign(ours[:, :, None] - theirs[:, None, :]).mean() + 1) / 2
    estimate, (low, high) = probability_of_improvement(ours, theirs)
    assert estimate == pytest.approx(wins)
    assert probability_of_improvement(theirs, ours)[1] == pytest.approx((1 - high, 1 - low))


def test_a_clean_sweep_of_three_seeds_is_not_certainty():
    estimate, (low, high) = probability_of_improvement([[4, 5, 6]], [[1, 2, 3]])
    assert (estimate, high) == (1, 1)
    assert low < 0.6


def test_survival_is_kaplan_meier():
    rng = np.random.default_rng(0)
    times, found = rng.integers(1, 15, 40), rng.random(40) < 0.6
    band = survival_band(times, found)
    expected = stats.ecdf(stats.CensoredData.right_censored(times, ~found)).sf
    np.testing.assert_allclose(band.value, expected.evaluate(band.time))


def test_without_early_censoring_the_survival_band_is_wilsons():
    band = survival_band(np.array([3, 5, 9, 9, 9]), np.array([True, True, False, False, False]))
    assert (band.low[-1], band.high[-1]) == pytest.approx(np.array(wilson_bounds(3, 5)))


def test_a_curve_band_is_over_seeds_whatever_their_grids():
    seeds = [0, 0, 0, 1, 1]
    grids = [np.linspace(1, 10 + index, 5 + 20 * index) for index in range(5)]
    curves = [(grid, slope * grid) for grid, slope in zip(grids, seeds, strict=True)]
    band = curve_band(curves)
    assert band.time[-1] == 10
    np.testing.assert_allclose(band.value, 0.4 * band.time)
    np.testing.assert_allclose(band.high, mean_interval(seeds)[1] * band.time)
    np.testing.assert_allclose(curve_band(curves * 3, [*range(5)] * 3).high, band.high)


@pytest.mark.filterwarnings("error")
def test_a_curve_is_not_invented_before_its_first_value():
    time = np.arange(1.0, 5)
    band = curve_band([(time, np.array([np.nan, 2, np.nan, 4]))])
    np.testing.assert_array_equal(band.value, [np.nan, 2, 3, 4])
    assert np.isnan(band.low).all()
    assert curve_band([(time, time * np.nan)]) is None


def test_counts_are_rates_times_the_length_of_each_stretch():
    assert cumulative(np.array([10, 30, 35]), np.array([0.5, np.nan, 1])).tolist() == [5, 5, 10]
