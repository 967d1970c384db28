"""The kernel's parts against NumPy in float64. These need no JAX, so they run on any CPU."""

import numba
import numpy as np
import pytest
from support import slow_except

from leadline.engines.kernel.draws import Rng
from leadline.kernel import activations, adam, linalg, pcg
from leadline.kernel.matrix import Matrix, load


@numba.njit
def multiply_and_transpose(out, flipped_out, flipped, left, right, rows, inner):
    linalg.multiply(out, left, right, rows, inner)
    linalg.multiply_flipped(flipped_out, left, right, rows, inner)
    linalg.transpose(flipped, right)


@numba.njit
def activate(layer, bias, code, rows):
    activations.activate(layer, bias, code, rows)


@numba.njit
def _lazy_adam(row, gradients, steps, first_step, rate, decay, gaps):
    touched = settled = first_step
    for index in range(steps):
        t = first_step + index + 1
        if gradients[index, 0] != 0:
            adam.settle(row, 0, gaps[t - 1 - touched])
            adam.accumulate(row, 0, load(gradients, index, 0))
            touched = t - 1
        adam.extend_gaps(gaps, t - settled, adam.rates_at(t, rate, decay))
        if t % adam.MAX_GAP == 0:
            adam.flush(row, 1)
        if t - settled >= adam.longest_gap(t) or index == steps - 1:
            adam.settle(row, 0, gaps[t - touched])
            touched = settled = t


def lazy_adam(row, gradients, first_step, rate, decay, gaps):
    """Adds the gradients that are not zero, and settles the gaps between as the kernel does."""
    trained = Matrix(row, gradients.shape[1])
    _lazy_adam(trained, Matrix(gradients), len(gradients), first_step, rate, decay, gaps)


# One strip and several, equal and not, where the widest is AVX2's 24 floats or AVX-512's 96.
@pytest.mark.parametrize("width", slow_except([8, 16, 24, 32, 40, 56, 104], 8, 56))
def test_products_and_transposes_equal_numpys(width):
    rng = np.random.default_rng(width)
    rows, inner = rng.integers(1, 30, size=2)
    left, right = rng.normal(size=(32, 32)).astype("f4"), rng.normal(size=(32, width)).astype("f4")
    (out, flipped_out), flipped = np.zeros((2, 32, width), "f4"), np.zeros((width, 32), "f4")

    multiply_and_transpose(*map(Matrix, (out, flipped_out, flipped, left, right)), rows, inner)

    for ours, factor in ((out, left), (flipped_out, left.T)):
        expected = factor[:rows, :inner].astype(float) @ right[:inner]
        np.testing.assert_allclose(ours[:rows], expected, atol=1e-5)
    np.testing.assert_array_equal(flipped, right.T)


def gelu(x):
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


@pytest.mark.parametrize(("name", "function"), [("gelu", gelu), ("relu", lambda x: x * (x > 0))])
def test_activations_and_their_slopes(name, function):
    x = np.linspace(-12, 12, 4096, dtype="f4").reshape(-1, 8)
    slopes, outputs, bias = np.zeros((3, *x.shape), "f4")
    layer = activations.Layer(*map(Matrix, (x, slopes, outputs)))

    activate(layer, Matrix(bias), activations.CODES[name], len(x))

    exact = x.astype(float)
    slope = (function(exact + 1e-6) - function(exact - 1e-6)) / 2e-6
    np.testing.assert_allclose(outputs, function(exact), rtol=3e-7, atol=2e-7)
    np.testing.assert_allclose(slopes, slope, atol=3e-6)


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
    gradients = np.zeros((100_000, 32), "f4")
    gradients[0] = 1e-3
    row = np.ones((1, 96), "f4")

    lazy_adam(row, gradients, 0, 1e-3, 0.0, adam.new_gaps())

    assert np.all((row == 0) | (abs(row) >= np.finfo("f4").tiny))


@pytest.mark.parametrize(("first", "width"), [(0, 8), (1_000_003, 7)])
def test_batches_drawn_in_the_kernel_are_numpys(first, width):
    @numba.njit
    def two_rows(generator, out):
        pcg.fill(generator, out[0])
        pcg.fill(generator, out[1])

    drawn = np.zeros((2, 8), np.uint32)
    two_rows(Rng(5).generator("batches", first, width), drawn)

    np.testing.assert_array_equal(drawn[:, :width], Rng(5).bits("batches", first, 2, width))
