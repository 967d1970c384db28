"""Each agent's loss against the same loss written out in NumPy."""

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import pytest
from support import setup_for, slow_except

from leadline.agents.bayesian_dqn import Target
from leadline.core.transition import Transition
from leadline.engines import rounds

SMALL = {"agent.hidden_sizes": "5", "agent.batch_size": 16, "agent.replay_capacity": 20}
KEY = jr.key(1)


@pytest.fixture(autouse=True)
def exact_products():
    with jax.default_matmul_precision("highest"):
        yield


def filled(name, settings, env="cartpole"):
    """An agent, and a learner with a replay of random transitions."""
    agent = setup_for(name, env, None, SMALL | settings).agent
    rng = np.random.default_rng(0)
    obs, next_obs = (
        rng.normal(size=(2, 20, 4)) if env == "cartpole" else rng.integers(9, size=(2, 20))
    )
    seen = Transition(
        obs,
        rng.integers(2, size=20),
        rng.normal(size=20),
        next_obs,
        rng.random(20) < 0.3,
        np.zeros(20, bool),
    )
    fill = jax.jit(
        lambda: agent.record(agent.init(jr.key(0)), jax.tree.map(jnp.asarray, seen), KEY)
    )
    return agent, fill(), seen


def hidden(torso, obs):
    (layer,) = torso.layers
    return np.maximum(obs @ np.asarray(layer.weight) + np.asarray(layer.bias), 0)


def q(torso, head, obs):
    return hidden(torso, obs) @ np.asarray(head.weight) + np.asarray(head.bias)


def squared_errors(values, next_values, chooser, batch, noise=0):
    rows = np.arange(len(values))
    bootstrap = 0.99 * next_values[rows, chooser.argmax(axis=1)] * ~batch.terminated
    return (values[rows, batch.action] - batch.reward - noise - bootstrap) ** 2


def pick(tree, index):
    return jax.tree.map(lambda x: np.asarray(x)[index], tree)


@pytest.mark.parametrize("double", slow_except([False, True], True))
def test_dqn(double):
    agent, learner, seen = filled("dqn", {"agent.double_q": double})
    learner = learner._replace(target=agent.init(jr.key(5)).online)
    batch = pick(seen, learner.replay.slots(KEY, (16,)))
    after = q(*learner.target, batch.next_obs)
    chooser = q(*learner.online, batch.next_obs) if double else after

    _, loss, _ = jax.jit(lambda: agent.update(learner, None, KEY))()

    errors = squared_errors(q(*learner.online, batch.obs), after, chooser, batch)
    assert loss == pytest.approx(errors.mean(), rel=1e-5)


@pytest.mark.parametrize("options", slow_except([False, True], True))
def test_an_ensemble_with_priors(options):
    settings = {"agent.ensemble_size": 3}
    if options:
        settings |= {"agent.double_q": True, "agent.shared_trunk": True}
        settings |= {"agent.mask_probability": 0.5, "agent.reward_noise": 0.7}
    agent, learner, seen = filled("prior-dqn", settings)
    slots, items, errors = learner.replay.slots(KEY, (16, 3)), learner.replay.items, []
    for k in range(3):
        batch = pick(seen, slots[:, k])

        def member(obs, *ensembles, k=k):
            return sum(
                q(e.torso if options else pick(e.torso, k), pick(e.head, k), obs) for e in ensembles
            )

        after = member(batch.next_obs, learner.target.network, learner.target.prior)
        chooser = member(batch.next_obs, learner.online, learner.prior) if options else after
        mask, noise = pick(tuple(items.extras), (slots[:, k], k)) if options else (1, 0)
        values = member(batch.obs, learner.online, learner.prior)
        errors.append(mask * squared_errors(values, after, chooser, batch, noise))

    _, loss, _ = jax.jit(lambda: agent.update(learner, None, KEY))()

    assert loss == pytest.approx(np.mean(errors), rel=1e-5)
    if options:
        assert 0.3 < items.extras.mask.mean() < 0.7 and 0.5 < items.extras.noise.std() < 0.9


def test_bayesian_dqn_and_its_regression():
    settings = {"agent.posterior_batch": 16, "agent.prior_std": 0.5, "agent.noise_std": 0.8}
    agent, learner, seen = filled("bayesian-dqn", settings)
    other, rng = agent.init(jr.key(5)), np.random.default_rng(1)
    sampled, target_mean = rng.normal(size=(2, 2, 5)).astype("f4")
    learner = learner._replace(target=Target(other.online, target_mean))
    batch = pick(seen, learner.replay.slots(KEY, (16,)))
    phi = hidden(learner.online, batch.obs)
    after = hidden(other.online, batch.next_obs) @ target_mean.T
    chooser = hidden(learner.online, batch.next_obs) @ sampled.T

    updated, loss, _ = jax.jit(lambda: agent.update(learner, sampled[None], KEY))()
    regressed = jax.jit(lambda: agent._update_posterior(learner, sampled[None], KEY))()

    errors = squared_errors(phi @ np.asarray(learner.posterior.mean).T, after, chooser, batch)
    assert loss == pytest.approx(errors.mean(), rel=1e-5)
    np.testing.assert_array_equal(updated.posterior.mean, learner.posterior.mean)
    targets = batch.reward + 0.99 * after[np.arange(16), chooser.argmax(axis=1)] * ~batch.terminated
    for action in range(2):
        x, y = phi[batch.action == action], targets[batch.action == action]
        ridge = np.linalg.solve(x.T @ x + (0.8 / 0.5) ** 2 * np.eye(5), x.T @ y)
        np.testing.assert_allclose(regressed.posterior.mean[action], ridge, atol=1e-5)


@pytest.mark.slow
def test_weight_decay_leaves_the_prior_and_the_target_alone():
    agent, before, _ = filled("prior-dqn", {"agent.weight_decay": 0.1, "agent.ensemble_size": 2})

    after = jax.jit(lambda: agent.update(before, None, KEY)[0])()

    np.testing.assert_equal(
        *(jax.device_get(jax.tree.leaves((x.prior, x.target))) for x in (before, after))
    )
    assert not np.array_equal(before.online.head.weight, after.online.head.weight)


def test_syncs_keep_their_own_period():
    periods = {"agent.target_period": 501, "agent.update_period": 10, "agent.learning_starts": 0}
    agent, learner, _ = filled("dqn", periods)

    def step(learner, now):
        after, stats = agent.learn(learner, None, rounds.clock_at(now, 1, 0.0), KEY)
        return after, ((after.target.head.bias != learner.target.head.bias).any(), stats["updates"])

    _, (synced, updates) = jax.lax.scan(step, learner, jnp.arange(1100))

    assert (np.flatnonzero(synced) + 1).tolist() == [501, 1002]
    assert (np.flatnonzero(updates) + 1).tolist() == list(range(10, 1101, 10))


@pytest.mark.slow
def test_weights_are_sampled_on_schedule_and_epsilon_anneals():
    bayesian, learner, _ = filled("bayesian-dqn", {"agent.sample_period": 100})
    dqn, plain, _ = filled("dqn", {"agent.epsilon_end": 0.1, "agent.epsilon_fraction": 0.5})
    obs, keys = jnp.ones(4), jr.split(KEY, 4000)

    def resampled(now):
        return bayesian.act(
            learner, jnp.zeros((2, 5)), obs, True, rounds.clock_at(now, 1, 0.0), KEY
        )[0].any()

    def random_share(progress):
        clock = rounds.clock_at(0, 1, progress)
        return jax.vmap(lambda k: dqn.act(plain, None, obs, True, clock, k)[2])(keys)[
            "random_action"
        ].mean()

    assert np.flatnonzero(jax.vmap(resampled)(jnp.arange(250))).tolist() == [0, 100, 200]
    shares = jax.vmap(random_share)(jnp.array([0, 0.25, 0.5, 1.0]))
    np.testing.assert_allclose(shares, [1, 0.55, 0.1, 0.1], atol=0.032)  # Four standard errors.
