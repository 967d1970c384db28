import gymnasium
import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import pytest

from leadline.envs.jax.cartpole import Cart, CartPole

step = jax.jit(lambda state, action: CartPole().step(None, state, action, jr.key(0)))

POLICIES = {
    "random": lambda obs, rng: int(rng.integers(2)),
    "balancing": lambda obs, rng: int(obs @ [0.1, 0.3, 4, 1] > 0),
    "drifting": lambda obs, rng: int(obs @ [0, 0, 4, 1] > 0.15),
}


@pytest.mark.parametrize("policy", POLICIES)
def test_every_step_agrees_with_gymnasium(policy):
    rng, oracle = np.random.default_rng(0), gymnasium.make("CartPole-v1")
    obs, _ = oracle.reset(seed=0)
    state, over = Cart(jnp.asarray(obs), jnp.int32(0)), False
    while not over:
        action = POLICIES[policy](obs, rng)
        # The pole is unstable and would amplify rounding, so each step starts from the oracle's.
        state, ours = step(state._replace(motion=jnp.asarray(obs)), action)
        obs, reward, terminated, truncated, _ = oracle.step(action)
        np.testing.assert_allclose(ours.obs, obs, atol=1e-6)
        assert (ours.reward, ours.terminated, ours.truncated) == (reward, terminated, truncated)
        assert ours.success == truncated
        over = terminated or truncated
    assert (state.steps == 500) == (policy == "balancing")
    assert (abs(obs[0]) > 2.4) == (policy == "drifting")


def test_episodes_start_uniformly_within_five_hundredths():
    _, obs = jax.vmap(lambda key: CartPole().reset(None, key))(jr.split(jr.key(0), 1000))
    np.testing.assert_allclose(obs.min(axis=0), -0.05, atol=1e-3)
    np.testing.assert_allclose(obs.max(axis=0), 0.05, atol=1e-3)
