"""The built-in agents and environments pass the checks, and each broken rule is named."""

import random

import gymnasium
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from support import slow_except
from toys import Drifter, Treadmill

from leadline.config.registry import AGENTS
from leadline.envs.bandits.idx import idx_bytes
from leadline.testing import check_agent, check_environment


@pytest.mark.parametrize("n_step", [1, pytest.param(3, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", ["one-hot", pytest.param("dense", marks=pytest.mark.slow)])
@pytest.mark.parametrize("agent", slow_except([x for x in AGENTS if x != "neural-linear"], "dqn"))
def test_a_built_in_agent_passes(agent, kind, n_step):
    check_agent(agent, {"agent.n_step": n_step}, observations=kind)


class Table(Drifter):
    def init(self, key):
        return jnp.zeros((5, 2))

    def stops(self, seen):
        return seen.terminated

    def record(self, q, seen, key):
        target = seen.reward + jnp.where(self.stops(seen), 0, 0.9 * q[seen.next_obs].max(axis=1))
        return q.at[seen.obs, seen.action].set(target)

    def values(self, q, obs):
        return q[obs], jnp.zeros(2)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"stops": lambda self, seen: seen.ended}, "after a truncation"),
        ({"stops": lambda self, seen: seen.obs >= 3}, "follows a termination"),
        ({"stops": lambda self, seen: True}, "wait one step"),
        ({"act": lambda self, *_: (None, jnp.int32(2), {})}, r"among \[2\]"),
        ({"act": lambda self, *_: (None, jnp.zeros(2), {})}, "as a scalar"),
        ({"record": lambda self, q, *_: q + random.random()}, "not pure"),
        ({"learn": lambda self, q, *_: (q[1:], {})}, r"learner changes from float32\[5, 2\]"),
        ({"learn": lambda self, q, *_: (q / 0, {})}, "finite"),
        ({"values": lambda self, q, obs: (q[obs], 0.0)}, "two arrays"),
    ],
)
def test_a_broken_agent_is_told_what_it_did(methods, message):
    with pytest.raises(AssertionError, match=message):
        check_agent(type("Broken", (Table,), methods), observations="one-hot", steps=200)


def test_the_agent_that_those_were_made_from_passes_and_so_may_one_that_never_learns():
    check_agent(Table, observations="one-hot", steps=200)
    check_agent(Drifter, steps=10, learns=False)


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("deep-sea", {"env.stochastic": True}),
        ("cartpole", {}),
        ("cartpole-swingup", {}),
        (pd.DataFrame({"x": [1, 2, 3], "y": list("aba")}), {"env.label": "y"}),
        ("gymnasium:leadline/DeepSea-v0", {"env.options": '{"stochastic": true}'}),
        (gymnasium.make_vec("CartPole-v1", 2), {}),
        ("gymnax:Catch-bsuite", {}),
        ("bsuite:catch/0", {}),
    ],
)
def test_a_built_in_environment_passes(env, settings):
    check_environment(env, settings, steps=300)


def test_mnist_passes(tmp_path):
    (tmp_path / "train-images-idx3-ubyte").write_bytes(idx_bytes(np.arange(48).reshape(3, 4, 4)))
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(idx_bytes(np.arange(3)))

    check_environment("mnist", {"env.path": str(tmp_path)}, steps=10)


def stepping(**changes):
    def step(self, *given):
        state, step = Treadmill.step(self, *given)
        return state, step._replace(**{k: x() if callable(x) else x for k, x in changes.items()})

    return {"step": step}


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (stepping(obs=99), r"observation \[99\] is not from 0 to 1"),
        (stepping(obs=np.zeros(3)), r"shape \(3,\), but its task"),
        (stepping(reward=np.ones(2)), "must be one value"),
        (stepping(obs=0.5), "int32, cannot hold"),
        ({"step": lambda self, layout, state, *_: (state, (0, 1.0, True))}, "leadline.Step"),
        (stepping(reward=np.inf), "not finite"),
        (stepping(reward=random.random), "not pure"),
        (stepping(truncated=False), "No episode ended"),
        ({"episode_length": property(lambda self: 4)}, r"lasted \[5\] steps"),
    ],
)
def test_a_broken_environment_is_told_what_it_did(methods, message):
    with pytest.raises(AssertionError, match=message):
        check_environment(type("Broken", (Treadmill,), methods), steps=20)


def test_a_simulator_that_ignores_its_seed_is_told_so():
    env = gymnasium.wrappers.TransformReward(
        gymnasium.make("CartPole-v1"), lambda _: np.random.default_rng().random()
    )

    with pytest.raises(AssertionError, match="same seed"):
        check_environment(env, steps=50)
