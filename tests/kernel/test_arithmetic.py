"""The kernel's parts against NumPy in float64. These need no JAX, so they run on any CPU."""

import numba
import numpy as np
import pytest

from leadline.kernel import activations, adam, linalg


@numba.njit
def multiply(out, left, right, rows, inner):
    linalg.multiply(out, left, right, rows, inner)


@numba.njit
def transpose(out, matrix):
    linalg.transpose(out, matrix)


@numba.njit
def activate(layer, code):
    activations.activate(layer, code, len(layer.linear))


@numba.njit
def lazy_adam(row, gradients, first_step, rate, decay, gaps):
    """Steps where the gradient is not zero, and settles the gaps between as the kernel does."""
    touched = settled = first_step
    for index in range(len(gradients)):
        t = first_step + index + 1
        rates = adam.rates_at(t, rate, decay)
        if gradients[index, 0] != 0:
            if touched < t - 1:
                adam.settle_row(row, 0, gradients.shape[1], gaps[t - 1 - touched])
            adam.step_row(row, 0, gradients, index, rates)
            touched = t
        adam.extend_gaps(gaps, t - settled, rates)
        if t - settled >= adam.longest_gap(t) or index == len(gradients) - 1:
            if touched < t:
                adam.settle_row(row, 0, gradients.shape[1], gaps[t - touched])
            touched = settled = t


@pytest.mark.parametrize("width", [8, 16, 24, 32, 40, 56, 64])
def test_products_and_transposes_equal_numpys(width):
    rng = np.random.default_rng(width)
    rows, inner = rng.integers(1, 30, size=2)
    left, right = rng.normal(size=(32, 32)).astype("f4"), rng.normal(size=(32, width)).astype("f4")
    out, flipped = np.zeros((32, width), "f4"), np.zeros((width, 32), "f4")

    multiply(out, left, right, rows, inner)
    transpose(flipped, right)

    expected = left[:rows, :inner].astype(float) @ right[:inner]
    np.testing.assert_allclose(out[:rows], expected, atol=1e-5)
    np.testing.assert_array_equal(flipped, right.T)


def gelu(x):
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


@pytest.mark.parametrize(("name", "function"), [("gelu", gelu), ("relu", lambda x: x * (x > 0))])
def test_activations_and_their_slopes(name, function):
    x = np.linspace(-12, 12, 4096, dtype="f4").reshape(-1, 8)
    layer = activations.Layer(x, *np.zeros((3, *x.shape), "f4"))

    activate(layer, activations.CODES[name])

    exact = x.astype(float)
    slope = (function(exact + 1e-6) - function(exact - 1e-6)) / 2e-6
    np.testing.assert_allclose(layer.output, function(exact), rtol=3e-7, atol=2e-7)
    np.testing.assert_allclose(layer.slope, slope, atol=3e-6)


@pytest.mark.parametrize("first_step", [0, 5000])
def test_putting_off_steps_equals_dense_adam(first_step):
    rng, rate, decay = np.random.default_rng(0), 2e-3, 0.1
    # Gradients run from far below Adam's ε to far above it, with gaps of every length.
    gradients = (rng.normal(size=(1500, 32)) * np.logspace(-11, 0, 32)).astype("f4")
    gradients *= rng.random((1500, 1)) < 0.03
    row = np.zeros((1, 96), "f4")
    row[0, :32] = rng.normal(size=32) * 0.05
    weight, mean, square = row.reshape(3, 32).astype(float)
    travelled = np.zeros(32)
    for t, g in enumerate(gradients.astype(float), first_step + 1):
        mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g**2
        move = rate * mean / (1 - 0.9**t) / (np.sqrt(square / (1 - 0.999**t)) + 1e-8)
        weight, travelled = weight - move - rate * decay * weight, travelled + abs(move)

    lazy_adam(row, gradients, first_step, rate, decay, adam.new_gaps())

    assert np.all(abs(row[0, :32] - weight) < 1e-5 * travelled + 1e-7)
    np.testing.assert_allclose(row[0, 32:64], mean, rtol=1e-4, atol=1e-24)
    np.testing.assert_allclose(row[0, 64:], square, rtol=1e-4)


def test_moments_never_become_denormal():
    gradients = np.zeros((100_000, 8), "f4")
    gradients[0] = 1e-3
    row = np.ones((1, 24), "f4")

    lazy_adam(row, gradients, 0, 1e-3, 0.0, adam.new_gaps())

    assert np.all((row == 0) | (abs(row) >= np.finfo("f4").tiny))
