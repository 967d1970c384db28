import numpy as np
import pytest

from leadline.analysis.stats.bands import curve_band

TIME = np.arange(1.0, 21)


def test_smoothing_is_a_centred_mean_of_each_seed():
    values = np.random.default_rng(0).normal(size=(3, 20))
    band = curve_band([(TIME, own) for own in values], smoothing=0.2)
    expected = np.convolve(values.mean(axis=0), np.ones(5) / 5, "valid")
    np.testing.assert_allclose(band.value[2:-2], expected)
    assert band.value[0] == pytest.approx(values[:, :3].mean())


def test_a_logarithmic_band_stays_among_the_seeds():
    curves = [(TIME, np.full(20, level)) for level in (0.01, 0.02, 1.0)]
    assert curve_band(curves).low.max() < 0
    band = curve_band(curves, logarithmic=True)
    assert band.low.min() >= 0.01 and band.high.max() <= 1
