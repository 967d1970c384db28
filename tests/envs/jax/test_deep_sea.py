import itertools

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import pytest
from bsuite.environments.deep_sea import DeepSea as BsuiteDeepSea

from leadline.core.keys import stream
from leadline.envs.jax.deep_sea import DeepSea


class RecordedChance:
    """Stands in for bsuite's generator, with the outcomes that we also give to our rules."""

    def rand(self):
        return 0.0 if self.slipped else 1.0

    def randn(self):
        return self.noise


def play(env, layout, actions, key):
    def step(cell, inputs):
        cell, result = env.step(layout, cell, *inputs)
        return cell, result

    return jax.lax.scan(step, env.reset(layout, key)[0], (actions, jr.split(key, len(actions))))[1]


@pytest.mark.parametrize("stochastic", [False, True])
@pytest.mark.parametrize("size", [1, 2, 5, 12])
@pytest.mark.slow
def test_trajectories_equal_bsuites(size, stochastic):
    rng, episodes = np.random.default_rng(size), 1000
    env = DeepSea(size=size, stochastic=stochastic, action_map="bsuite")
    layout = np.asarray(env.layout(jr.key(0)))
    oracle = BsuiteDeepSea(size, deterministic=not stochastic, mapping_seed=42)
    oracle._rng = chance = RecordedChance()
    seen, slips, noises = [], [], []
    for episode in range(episodes):
        step = oracle.reset()
        while not step.last():
            cell = int(step.observation.argmax())
            # Some episodes lean right, or the far side would never be seen.
            action = layout[cell] if rng.random() < episode / episodes else rng.integers(2)
            chance.slipped = stochastic and rng.random() < 1 / size
            chance.noise = float(np.float32(rng.normal())) * stochastic
            step = oracle.step(action)
            seen.append((cell, action, step.observation.ravel(), step.reward, step.last()))
            slips.append(chance.slipped)
            noises.append(chance.noise)
    cells, actions, observations, rewards, ends = map(np.array, zip(*seen, strict=True))

    if stochastic:
        ours = env.move(cells, actions == layout[cells], np.array(slips), np.array(noises))
    else:
        ours = jax.vmap(lambda c, a: env.step(jnp.array(layout), c, a, jr.key(0))[1])(
            cells, actions
        )

    np.testing.assert_array_equal(jax.vmap(env.task.observations.features)(ours.obs), observations)
    np.testing.assert_allclose(ours.reward, rewards, rtol=0, atol=5e-7)  # Ours are float32.
    np.testing.assert_array_equal(ours.terminated, ends)
    assert np.sum(ours.success) == oracle.bsuite_info()["denoised_return"] > 0


def test_chance_has_the_stated_odds():
    env = DeepSea(size=4, stochastic=True)
    layout, keys = env.layout(jr.key(0)), jr.split(jr.key(1), 20_000)
    first = jax.vmap(lambda key: env.step(layout, 0, layout[0], key)[1])(keys)
    corner = jax.vmap(lambda key: env.step(layout, 12, 1 - layout[12], key)[1])(keys)
    # Four standard errors.
    assert np.mean(first.obs == 4) == pytest.approx(1 / 4, abs=0.013)
    assert (corner.reward.mean(), corner.reward.std()) == pytest.approx((0, 1), abs=0.03)


@pytest.mark.parametrize("action_map", ["per-seed", "bsuite", "scaling-study"])
def test_exactly_one_action_sequence_pays(action_map):
    env = DeepSea(size=4, action_map=action_map)
    layout = env.layout(stream(3, "layout"))
    sequences = jnp.array(list(itertools.product([0, 1], repeat=4)))
    for key in jr.split(jr.key(0), 2):
        steps = jax.vmap(lambda actions, key=key: play(env, layout, actions, key))(sequences)
        returns = np.sort(steps.reward.sum(axis=1))
        assert returns[-1] == pytest.approx(0.99) and returns[-2] <= 0
        assert steps.success.sum() == 1


def test_only_the_per_seed_map_differs_between_seeds():
    def maps(name):
        env = DeepSea(size=8, action_map=name)
        return np.unique([env.layout(stream(seed, "layout")) for seed in range(8)], axis=0)

    assert len(maps("per-seed")) == 8
    assert len(maps("bsuite")) == 1
    np.testing.assert_array_equal(
        maps("scaling-study"), jr.bernoulli(jr.key(42), 0.5, (8, 8)).reshape(1, -1)
    )
