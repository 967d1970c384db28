"""HyperAgent's closed form against sampling, and its sparse updates against dense ones."""

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import optax
import pytest
from support import outcomes, setup_for

from leadline.agents.hyper_agent import ADAM_EPSILON, expected_error
from leadline.core.transition import Transition
from leadline.parts.replay import Replay

SMALL = {"env.size": 3, "agent.hidden_sizes": "5", "agent.batch_size": 4, "agent.index_size": 2}
SMALL |= {"agent.reward_noise": 0.3, "agent.prior_scale": 2.0, "agent.discount": 0.8}


def test_the_expected_error_is_the_mean_over_sampled_indices():
    rng = np.random.default_rng(0)
    terms, noise, indices = rng.normal(size=4), rng.normal(size=3), rng.normal(size=(10**6, 3))

    errors = (0.7 + indices @ noise - (terms[0] + indices @ terms[1:])) ** 2

    # Four standard errors.
    tolerance = 4 * errors.std() / 1000
    assert expected_error(terms, 0.7, noise) == pytest.approx(errors.mean(), abs=tolerance)


def test_ages_in_replay_follow_the_power_law():
    settings = {"agent.batch_size": 20_000, "agent.recency": 2.0}
    agent = setup_for("hyper-agent", "cartpole", None, settings).agent
    # The newest of 130 items is in slot 29.
    ages = Replay((29 - np.arange(100)) % 100 + jnp.int32(0), jnp.int32(130))

    drawn = jax.jit(lambda key: ages[agent.slots(ages, key)])(jr.key(0))

    # Four standard errors of a share.
    shares = np.bincount(drawn, minlength=100).cumsum() / 20_000
    np.testing.assert_allclose(shares, np.sqrt(np.arange(1, 101) / 100), atol=0.014)


@pytest.mark.slow
def test_sparse_updates_are_those_of_a_dense_network_with_a_copied_target():
    agent = setup_for("hyper-agent", "deep-sea", None, SMALL).agent
    rng = np.random.default_rng(0)
    # State 9 is the all-zero observation.
    obs, next_obs = rng.integers(10, size=(2, 30))
    seen = Transition(
        obs,
        rng.integers(2, size=30),
        rng.normal(size=30),
        next_obs,
        next_obs == 9,
        np.zeros(30, bool),
    )
    learner = jax.jit(lambda key: agent.record(agent.init(key), seen, key))(jr.key(0))
    prior = np.array(learner.prior) * [0, 1, 1] * 2.0 / np.sqrt(2)

    def dense(learner):
        layer, head = learner.online.torso.layers[0], learner.online.head
        return learner.rows.online(np.arange(9)), (layer.bias, head.weight, head.bias)

    def terms(weights, obs):
        first, (bias, head, head_bias) = weights
        hidden = jax.nn.relu(jax.nn.one_hot(obs, 9) @ first + bias)
        return (hidden @ head + head_bias).reshape(-1, 2, 3) + jnp.asarray(prior)[obs]

    def loss(weights, target, batch, indices):
        after = terms(target, batch.next_obs)
        best = (after[..., :1] + after[..., 1:] @ indices.T).max(axis=(1, 2))
        wanted = [batch.reward + 0.8 * best * ~batch.terminated, 0.3 * batch.extras["direction"]]
        chosen = terms(weights, batch.obs)[np.arange(4), batch.action]
        return jnp.sum((jnp.column_stack(wanted) - chosen) ** 2) / 4

    optimiser = optax.partition(
        {
            "rows": optax.adam(agent.row_learning_rate, b1=0, eps=ADAM_EPSILON),
            "rest": optax.adam(agent.learning_rate, eps=ADAM_EPSILON),
        },
        ("rows", "rest"),
    )

    @jax.jit
    def both_steps(learner, weights, target, moments, key):
        batch_key, index_key = jr.split(key)
        batch = learner.replay[agent.slots(learner.replay, batch_key)]
        draws = batch, agent.init_actor(learner, index_key)
        step, moments = optimiser.update(jax.grad(loss)(weights, target, *draws), moments)
        return agent.update(learner, None, key)[0], optax.apply_updates(weights, step), moments

    start = target = weights = dense(learner)
    moments = optimiser.init(weights)
    with jax.default_matmul_precision("highest"):
        for step in range(1, 61):
            learner, weights, moments = both_steps(learner, weights, target, moments, jr.key(step))
            if step % 7 == 0:
                learner, target = agent.sync(learner), weights

    assert np.abs(weights[0] - start[0]).max() > 0.1
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-5), dense(learner), weights)
    np.testing.assert_allclose(learner.rows.target(np.arange(9)), target[0], atol=2e-5)
    np.testing.assert_allclose(
        np.linalg.norm(learner.replay[np.arange(30)].extras["direction"], axis=1), 1, 1e-6
    )


@pytest.mark.slow
def test_its_defaults_learn_a_deep_sea_that_dithering_would_take_a_million_episodes_to_cross():
    setup = setup_for(
        "hyper-agent", "deep-sea", None, {"env.size": 20}, episodes=1000, until="learnt"
    )

    (outcome,) = outcomes(setup)

    assert outcome.status == "stopped"
    # Either may come first: the greedy policy can be right before it is followed.
    assert max(outcome.discovery_episode, outcome.metrics["episodes_to_learn"]) < 1000
