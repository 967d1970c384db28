"""Sampling and targets, against returns added up in a plain loop."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import setup_for

import leadline
from leadline.agents.dqn import PLAIN
from leadline.core.task import Rows
from leadline.parts.replay import Replay
from leadline.parts.shocks import Shocks


def played(rng, rounds, actors):
    """Each actor's stream, as [round, actor]. Observations say which step and actor they are of."""
    obs = np.stack([*np.indices((rounds + 1, actors), dtype="f4")] * 2, axis=-1)
    terminated, truncated = rng.random((2, rounds, actors)) < 0.15
    action, reward = rng.integers(2, size=(rounds, actors)), rng.normal(size=(rounds, actors))
    return leadline.Transition(obs[:-1], action, reward, obs[1:], terminated, truncated)


@pytest.mark.parametrize(
    ("actors", "capacity", "n"), [(1, 50, 3), (3, 20, 4), (2, 7, 5), (2, 9, 1)]
)
def test_n_step_returns_stop_at_an_episodes_end_and_at_the_newest_step(actors, capacity, n):
    settings = {"actors": actors, "replay_capacity": capacity, "n_step": n, "discount": 0.9}
    agent = leadline.DQN(setup_for("dqn", "cartpole").env.task, batch_size=1, **PLAIN | settings)

    @jax.jit
    def batch_of(stream):
        replay = jax.lax.scan(lambda r, seen: (r.add(seen), None), agent.new_replay(), stream)[0]
        return agent.batch_at(leadline.LearnerState(replay=replay), jnp.arange(capacity))

    for seed in range(5):
        stream = played(np.random.default_rng(seed), 30, actors)
        batch = jax.device_get(batch_of(stream))
        for slot in range(min(capacity, 30 * actors)):
            start, actor = batch.obs[slot, :2].astype(int)
            now, total = start, stream.reward[start, actor]
            while now - start + 1 < n and now < 29 and not stream.ended[now, actor]:
                now += 1
                total += 0.9 ** (now - start) * stream.reward[now, actor]
            expected = stream.action[start, actor], total, now + 1, stream.terminated[now, actor]
            found = batch.action, batch.reward, batch.next_obs[:, 0], batch.terminated
            assert [x[slot] for x in found] == pytest.approx(expected, abs=1e-5)
            assert batch.discount[slot] == pytest.approx(0.9 ** (now - start + 1))


def test_transitions_that_arrive_out_of_order_are_not_joined():
    agent = leadline.DQN(
        leadline.Task(leadline.OneHot(9), 2), **PLAIN | {"n_step": 3}, discount=0.5
    )
    obs, never = np.array([0, 1, 5, 6]), np.zeros(4, bool)
    seen = leadline.Transition(obs, 0 * obs, np.ones(4), obs + 1, never, never)

    @jax.jit
    def batch():
        learner = leadline.LearnerState(replay=agent.new_replay().add(seen))
        return agent.batch_at(learner, jnp.arange(4))

    assert batch().reward.tolist() == [1.5, 1, 1.5, 1]
    assert batch().next_obs.tolist() == [2, 2, 7, 7]


@pytest.mark.parametrize("ended", [[True, True], [True, False]])
def test_a_bandits_shortcut_gives_the_same_targets(ended):
    class Five(leadline.DQN):
        def next_value(self, learner, actors, next_obs):
            return jnp.full(2, 5.0)

    rows, rewards = jnp.arange(2), jnp.array([1.0, -1.0])
    batch = leadline.Batch(rows, rows, rewards, rows, jnp.array(ended), jnp.ones(2), None)

    found = Five(leadline.Task(Rows(jnp.zeros((2, 3))), 2)).targets(None, None, batch)

    np.testing.assert_array_equal(found, [1, -1 if ended[1] else 4])


def test_a_corrected_return_ends_before_an_action_that_was_not_the_best_allowed():
    settings = PLAIN | {"n_step": 3, "correct_returns": True, "learning_starts": 0}
    task = leadline.Task(leadline.OneHot(9), 2, masked=True)
    agent = leadline.DQN(task, discount=0.5, hidden_sizes=(4,), **settings)
    obs, never, allowed = np.arange(5), np.zeros(5, bool), np.ones((5, 2), bool)
    allowed[1, 1] = False  # So the third action is the best that there is, and the fourth is not.
    actions = np.array([0, 1, 0, 0, 1])
    seen = leadline.Transition(obs, actions, np.ones(5), obs + 1, never, never, None, allowed)

    @jax.jit
    def batch():
        learner = agent.init(key := jax.random.key(0))
        zeros = jax.tree.map(jnp.zeros_like, learner.online)
        prefers_1 = eqx.tree_at(lambda network: network.head.bias, zeros, jnp.array([0.0, 1.0]))
        learner, _ = jax.lax.scan(
            lambda old, one: (agent.record(old, one, key), None),
            learner._replace(online=prefers_1),
            jax.tree.map(lambda x: x[:, None], seen),
        )
        return agent.batch_at(learner, jnp.arange(5))

    assert batch().next_obs.tolist() == [3, 3, 3, 5, 5]
    assert batch().reward.tolist() == [1.75, 1.5, 1, 1.5, 1]


@pytest.mark.parametrize(("losses", "counted"), [(1, 10), (3, 30), (40, 200)])
def test_a_clipped_loss_counts_in_full_once_it_has_recurred(losses, counted):
    rewards, ends = np.zeros(10_000, np.float32), np.ones(10_000, bool)
    rewards[:losses] = -200
    replay = Replay(leadline.Transition(None, None, rewards, None, ends, ends), 10_000)

    shocks = Shocks.find(replay, 10.0, 4, 1, key := jax.random.key(0))
    slots = shocks.mixed_into(jnp.arange(2_000_000) % 10_000, key)

    # The extra copies also dilute the batch. The tolerance is 4 standard errors of 1,200 copies.
    mean = rewards.clip(-10)[slots].mean() / (1 - shocks.share)
    assert mean == pytest.approx(-losses * counted / 10_000, rel=0.1)
