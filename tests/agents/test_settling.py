"""Bayesian DQN's `settling`, against its recursion in NumPy and its fixed point."""

import functools

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import pytest
from support import setup_for

from leadline.core.transition import Transition
from leadline.engines import rounds

BATCH, FORGETTING, SETTLING, NOISE_STD, PRIOR_STD = 16, 0.9, 0.1, 0.8, 0.5
SETTINGS = {
    "agent.hidden_sizes": "4",
    "agent.batch_size": 8,
    "agent.replay_capacity": 20,
    "agent.posterior_batch": BATCH,
    "agent.forgetting": FORGETTING,
    "agent.settling": SETTLING,
    "agent.noise_std": NOISE_STD,
    "agent.prior_std": PRIOR_STD,
}
RNG = np.random.default_rng(0)
OBS, ACTIONS, SIGNS = RNG.normal(size=(20, 4)), RNG.integers(2, size=20), RNG.choice([-1, 1], 20)


@pytest.fixture(scope="module")
def after():
    """After regressions on final rewards: the learner, its settling factor, batches and draws."""
    agent = setup_for("bayesian-dqn", "cartpole", None, SETTINGS).agent

    def regress(learner, index):
        key = jr.key(index)
        return agent._update_posterior(learner, jnp.ones((1, 2, 4)), key), learner.replay.slots(
            key, (BATCH,)
        )

    @jax.jit
    def run(rewards):
        seen = jax.tree.map(
            jnp.asarray,
            Transition(OBS, ACTIONS, rewards, OBS, np.ones(20, bool), np.zeros(20, bool)),
        )
        learner = agent.record(agent.init(jr.key(0)), seen, jr.key(0))
        learner, slots = jax.lax.scan(regress, learner, jnp.arange(60))
        begin = rounds.clock_at(0, 1, 0.0)
        act = functools.partial(agent.act, learner, jnp.zeros((2, 4)), seen.obs[0], True, begin)
        draws = jax.vmap(act)(jr.split(jr.key(1), 20_000))[0]
        return learner, agent.settling_factor(learner.evidence), slots, draws

    with jax.default_matmul_precision("highest"):
        yield lambda rewards: jax.device_get(run(rewards))


def test_forgetting_and_the_spread_of_draws_follow_the_signal(after):
    rewards = SIGNS * np.linspace(0.1, 0.9, 20)
    learner, _, batches, draws = after(rewards)
    (layer,) = learner.online.layers
    rows = np.column_stack([np.maximum(OBS @ layer.weight + layer.bias, 0), rewards]) / NOISE_STD

    grams, factor = np.zeros((2, 5, 5)), 1.0
    for batch in batches:
        for action in range(2):
            own = rows[batch[ACTIONS[batch] == action]]
            grams[action] = (1 - FORGETTING * factor) * grams[action] + own.T @ own
        factor = 1 / (1 + SETTLING * grams[:, -1, -1].sum())

    assert factor < 0.5
    for action, gram in enumerate(grams):
        covariance = np.linalg.inv(gram[:-1, :-1] + np.eye(4) / PRIOR_STD**2)
        mean = covariance @ gram[:-1, -1]
        np.testing.assert_allclose(learner.posterior.mean[action], mean, atol=1e-4)
        spread = factor * np.sqrt(np.diag(covariance))
        # Four standard errors.
        np.testing.assert_allclose(draws[:, action].std(axis=0), spread, rtol=0.02)


@pytest.mark.parametrize("share", [0.0, 0.2, 0.7])
def test_below_the_threshold_the_factor_levels_off(after, share):
    size = NOISE_STD * np.sqrt(share * FORGETTING / SETTLING / BATCH)

    assert after(SIGNS * size)[1] == pytest.approx(1 - share, abs=0.002)


def test_above_the_threshold_the_factor_keeps_falling(after):
    size = NOISE_STD * np.sqrt(3 * FORGETTING / SETTLING / BATCH)

    # Each of 60 updates adds three times the most that one can forget.
    assert 1 / (1 + 3 * 60 * FORGETTING) < after(SIGNS * size)[1] < 1 / (1 + 2 * 60 * FORGETTING)
