"""Torsos that users write."""

import equinox as eqx
import jax.numpy as jnp
import pytest

import leadline


class Layers(eqx.Module):
    mlp: eqx.nn.MLP
    last: eqx.nn.Lambda

    def __init__(self, shape, key):
        self.mlp = eqx.nn.MLP(shape[0], 16, 16, 1, key=key)
        self.last = eqx.nn.Lambda(lambda x: jnp.tanh(2 * x))

    def __call__(self, x):
        return self.last(self.mlp(x))


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["dqn", "prior-dqn"])
def test_equinoxs_own_layers_train_inside_a_torso(agent, tmp_path):
    settings = {"agent.network": Layers, "env.size": 3}
    asked = {"steps": 3000, "out": tmp_path, "keep_agents": True, "workers": 1}

    results = leadline.run(agent, "deep-sea", settings=settings, **asked)

    assert leadline.evaluate(results.agents[0], settings=settings, episodes=1).score > 0.9
