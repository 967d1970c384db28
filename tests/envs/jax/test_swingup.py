import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import pytest

from leadline.envs.jax.swingup import LEVELS, STEPS, CartPoleSwingup


@eqx.filter_jit
def episodes(env, policy, count):
    """The steps of several episodes, and the index of each one's last step."""

    def episode(key):
        def advance(carry, key):
            state, step = env.step(None, carry[0], policy(carry[1], key), key)
            return (state, step.obs), step

        return jax.lax.scan(advance, env.reset(None, key), jr.split(key, STEPS))[1]

    steps = jax.vmap(episode)(jr.split(jr.key(0), count))
    return steps, jnp.argmax(steps.terminated | steps.truncated, axis=1)


def success_rate(env, policy, count):
    steps, last = episodes(env, policy, count)
    return np.asarray(steps.success)[np.arange(count), last].mean()


@pytest.mark.slow
def test_random_play_succeeds_far_less_as_hardness_grows():
    def random(obs, key):
        return jr.randint(key, (), 0, 3)

    easy, middling, hard = (
        success_rate(CartPoleSwingup(hardness=level), random, 2000) for level in (2, 6, 10)
    )
    # The ratios are about 7 and 11, each over five standard errors from 4.
    assert easy > 4 * middling > 16 * hard > 0


def test_pumping_energy_solves_the_hardest_level():
    def pump(obs, key):
        position, velocity, _, cos, spin = obs
        return jnp.where(-4 * spin * cos - position - velocity > 0, 2, 0)

    env = CartPoleSwingup(hardness=LEVELS - 1)
    steps, last = episodes(env, pump, 8)
    for rewards, success, end in zip(steps.reward, steps.success, last.tolist(), strict=True):
        assert success[end]
        assert np.asarray(rewards)[: end + 1].sum() == pytest.approx(1 - (end + 1) / 2000, 1e-5)


def test_waiting_costs_nothing_gains_no_height_and_is_truncated():
    steps, last = episodes(CartPoleSwingup(hardness=1), lambda obs, key: 1, 8)
    assert (last == STEPS - 1).all()
    assert not steps.terminated.any()
    assert not steps.reward.any()
    assert steps.obs[..., 3].max() < np.cos(np.pi - 0.1)
