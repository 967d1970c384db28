"""The native passes compute what their plain twin does."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from leadline.native import arithmetic
from leadline.parts.convolution import convolution, plain_batches
from leadline.parts.perceptron import Layer, perceptron, plain


def drawn(seed):
    """Sizes on both sides of every tile's, with each option on or off."""
    rng = np.random.default_rng(seed)
    members, samples = rng.choice([1, 3]), rng.choice([1, 2, 7, 13, 64])
    widths = rng.choice([1, 2, 5, 16, 24, 64, 70, 136], rng.integers(2, 5))
    head, norm, looked_up, shared = rng.random(4) < 0.5
    head &= len(widths) > 2

    def normal(*shape):
        return rng.normal(size=shape).astype(np.float32)

    layers = []
    for index in range(1, len(widths)):
        inputs, outputs = widths[index - 1 : index + 1]
        weight = normal(members, inputs, outputs) / np.float32(inputs**0.5)
        normed = norm and outputs > 2 and not (head and index == len(widths) - 1)
        rest = (normal(members, outputs) for _ in range(3 if normed else 1))
        layers.append(Layer(None if looked_up and index == 1 else weight, *rest))
    x = normal(1 if shared else members, samples, widths[int(looked_up)])
    return bool(head), x, tuple(layers)


def assert_agree(transform, head, *arguments):
    ours, theirs = (
        jax.jit(transform(functools.partial(f, head)))(*arguments) for f in (perceptron, plain)
    )
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-4 * max(np.abs(b).max(), 1))


def slopes(argnums):
    return lambda f: jax.value_and_grad(lambda *x: jnp.sin(f(*x)).sum(), argnums)


@pytest.mark.parametrize(
    "seed", [pytest.param(x, marks=[pytest.mark.slow] * (x >= 8)) for x in range(40)]
)
def test_outputs_and_gradients_agree_at_any_size(seed, monkeypatch):
    if seed % 4 == 3:  # The tiles of a CPU with narrower registers.
        monkeypatch.setattr(arithmetic, "cpu_features", str)
    assert_agree(lambda f: f, *drawn(seed))
    assert_agree(slopes((0, 1) if seed % 2 else 1), *drawn(seed))


def test_it_can_be_mapped_and_differentiated_twice():
    head, x, layers = drawn(0)

    def penalty(f):
        return jax.grad(lambda x, w: jnp.sum(slopes(0)(f)(x, w)[1] ** 2), 1)

    assert_agree(lambda f: jax.vmap(slopes(1)(f), (0, None)), head, np.stack([x, -x]), layers)
    assert_agree(lambda f: slopes(1)(jax.vmap(f, (0, None))), head, np.stack([x, -x]), layers)
    assert_agree(penalty, head, x, layers)


def test_a_diverged_weight_shows_in_the_output():
    layers = (Layer(np.full((1, 3, 16), np.nan, np.float32), np.zeros((1, 16), np.float32)),)

    assert np.isnan(perceptron(False, np.ones((1, 2, 3), np.float32), layers)).all()


@pytest.mark.parametrize(
    "seed", [pytest.param(x, marks=[pytest.mark.slow] * (x >= 4)) for x in range(16)]
)
def test_convolutions_and_their_gradients_agree_with_xla_at_any_size(seed, monkeypatch):
    if seed % 4 == 3:
        monkeypatch.setattr(arithmetic, "cpu_features", str)
    rng = np.random.default_rng(seed)
    members, samples, channels, stride = map(
        int, map(rng.choice, [[1, 2], [1, 5], [1, 4, 16], [1, 2]])
    )
    sides, owners = rng.choice([3, 10, 21], 2), rng.choice([1, members])
    shapes = (owners, samples, *sides, channels), (members, 9 * channels, 16), (members, 16)
    arguments = [rng.normal(size=shape).astype(np.float32) / 3 for shape in shapes]

    def by_xla(stride, images, weight, bias):
        def one(x, w, b):
            w, layout = w.reshape(3, 3, channels, 16), ("NHWC", "HWIO", "NHWC")
            z = jax.lax.conv_general_dilated(x, w, [stride] * 2, [(1, 1)] * 2, None, None, layout)
            return jax.nn.relu(z + b[None, None, None])

        return jnp.stack([one(images[k % owners], weight[k], bias[k]) for k in range(members)])

    wanted = slopes((0, 1, 2) if seed % 3 else (1, 2))
    ours, twin, theirs = (
        jax.tree.leaves(jax.jit(wanted(functools.partial(f, stride)))(*arguments))
        for f in (convolution, plain_batches, by_xla)
    )
    for a, b, c in zip(ours, twin, theirs, strict=True):
        np.testing.assert_allclose([a, b], [c, c], atol=1e-4 * max(np.abs(c).max(), 1))
