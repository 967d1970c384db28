"""The JAX swing-up against bsuite's own."""

import jax
import jax.random as jr
import numpy as np
import pytest
from bsuite.experiments.cartpole_swingup import sweep
from bsuite.experiments.cartpole_swingup.cartpole_swingup import CartpoleSwingup
from support import setup_for, slow_except

from leadline.envs.jax.bsuite_swingup import BsuiteSwingup, Swing


def balance(state, rng):
    return 2 * int(np.dot([1, 2, 30, 6], [*state[:2], np.sin(state.theta), state.theta_dot]) > 0)


# Each is a policy, and how far from hanging its pole starts.
PLAYS = {
    "random": (lambda state, rng: int(rng.integers(3)), 0),
    "still": (lambda state, rng: 1, 0),
    "off the track": (lambda state, rng: 2, 0),
    "balance": (balance, np.pi),
    "balance, then fall": (lambda s, rng: balance(s, rng) if s.time_elapsed < 0.2 else 1, np.pi),
}


def bsuites_episode(hardness, policy, turn):
    env, rng = CartpoleSwingup(**sweep.SETTINGS[hardness], seed=hardness), np.random.default_rng(0)
    steps, states, actions = [env.reset()], [], []
    env._state = env._state._replace(theta=env._state.theta - turn)
    while not steps[-1].last():
        states.append(env._state[:4])
        actions.append(policy(env._state, rng))
        steps.append(env.step(actions[-1]))
    return np.float32(states), np.int32(actions), steps[1:], env.bsuite_info()["best_episode"]


@pytest.mark.parametrize("hardness", slow_except([0, 10, 17, 19], 17))
def test_every_step_is_bsuites(hardness):
    env, successes = BsuiteSwingup(hardness=hardness), {}
    step = jax.jit(lambda state, action: env.step(None, state, action, None))
    for name, play in PLAYS.items():
        motions, actions, theirs, best = bsuites_episode(hardness, *play)
        state, ours = Swing(motions[0], np.int32(0), np.int32(0)), []
        # The motion is chaotic, so each step starts from bsuite's, which is in float64.
        for motion, action in zip(motions, actions, strict=True):
            state, answer = step(state._replace(motion=motion), action)
            ours.append(answer[:5])
        obs, reward, terminated, truncated, success = map(np.array, zip(*ours, strict=True))

        np.testing.assert_allclose(obs, [x.observation[0] for x in theirs], atol=1e-5)
        np.testing.assert_allclose(reward, [x.reward for x in theirs], atol=1e-6)
        assert terminated.tolist() == [x.discount == 0 for x in theirs] and not truncated.any()
        assert success.tolist() == [False] * (len(theirs) - 1) + [best > 100]
        successes[name] = best > 100
    # At the hardest levels this controller strays too far from the middle.
    assert (successes["balance"] or hardness > 17) and not successes["random"]


def test_first_observations_span_the_range_of_bsuites():
    keys = jr.split(jr.key(0), 2000)
    ours = jax.jit(jax.vmap(lambda key: BsuiteSwingup().reset(None, key)[1]))(keys)
    env = CartpoleSwingup(**sweep.SETTINGS[10], seed=0)
    theirs = [env.reset().observation[0] for _ in keys]

    # The least of 2,000 draws from a range of 0.1 is within 0.001 of its end, but for e⁻²⁰.
    for end in (np.min, np.max):
        np.testing.assert_allclose(end(np.asarray(ours), axis=0), end(theirs, axis=0), atol=1e-3)


def test_the_budget_is_bsuites():
    assert setup_for("dqn", "bsuite-swingup").config.budget.episodes == sweep.NUM_EPISODES
