import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import pytest

from leadline.core.task import Codes
from leadline.parts.networks import Architecture
from leadline.parts.torsos import MLP, ConvNet, Linear


@pytest.mark.parametrize("activation", ["relu", "gelu", "glu"])
def test_a_lookup_equals_the_product_with_a_one_hot_vector(activation):
    mlp = MLP(9, (5, 4), activation, "uniform", jr.key(0))
    for index in (0, 8, 9):
        np.testing.assert_allclose(mlp.on_one_hot(index), mlp(jax.nn.one_hot(index, 9)), atol=1e-4)
        assert mlp.on_one_hot(index).shape == (4,)


def test_first_weights_have_the_stated_spread():
    uniform, lecun = (Linear(400, 100, init, jr.key(0)) for init in ("uniform", "lecun"))

    for values in (uniform.weight, uniform.bias):
        assert 0.045 < abs(values).max() <= 0.05
    assert lecun.weight.std() == pytest.approx(0.05, rel=0.02)
    assert not lecun.bias.any()


@pytest.mark.parametrize("shape", [(10, 10, 4), (84, 84, 3), (1, 33, 1)])
def test_the_convolutional_torso_takes_any_image(shape):
    def features(key):
        return ConvNet(shape, (8,), "relu", "uniform", key)(jnp.zeros(shape))

    assert jax.eval_shape(features, jr.key(0)).shape == (8,)


@pytest.mark.parametrize(("cell", "rest"), [((11, 6, 4), (4, 3, 3)), ((12,), ())])
def test_a_boards_embedding_is_a_product_with_each_cells_features(cell, rest):
    codes = Codes(cell * 9 + rest)
    obs = np.random.default_rng(0).integers(codes.sizes, size=(5, len(codes.sizes)), dtype=np.uint8)
    network = Architecture((8,), embedding_size=4).q_network(codes, 3, jr.key(0))

    def plainly(one):
        return network.head(network.torso(codes.features(one)))

    found = jax.jit(lambda: (network.on_batch(codes, obs), jax.vmap(plainly)(obs)))()
    assert len(network.torso.mlp.layers[0].weight) == 9 * 4 + sum(rest)
    np.testing.assert_allclose(*found, atol=1e-5)
