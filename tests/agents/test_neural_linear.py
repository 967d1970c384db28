import dataclasses

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from shops import customers, log_of, taught
from support import outcomes, setup_for

import leadline
from leadline.agents.neural_linear import Learner
from leadline.bandit.inputs import Inputs
from leadline.core.transition import Transition
from leadline.parts.reward_model import RewardModel, Rewards


def as_agent(bandit, contexts):
    """The agent and learner that hold what a bandit knows, and the contexts as its observations."""
    known = bandit._known
    learner = Learner(known.model, Rewards(*np.float32(known.rewards)), None, None)
    parsed = known.columns.read(Inputs.of(contexts))
    return known.program.agent, learner, known.encode(parsed, np.zeros((len(contexts), 1), int))


def test_the_bandit_s_numpy_computes_what_the_compiled_agent_does(monkeypatch):
    monkeypatch.setattr("leadline.bandit.exploring._FLOOR", 0)
    bandit, rows = taught(log_of(12)), customers(50, seed=1)
    agent, learner, obs = as_agent(bandit, rows)
    allowed = np.random.default_rng(0).permuted(np.tile([True, True, False], (50, 1)), axis=1)

    @jax.jit
    def compiled(learner, obs):
        chances = agent.probabilities(learner.model, *learner.model.predict(obs), allowed)
        return jax.vmap(agent.values, (None, 0))(learner, obs), chances

    values, chances = compiled(learner, obs)
    np.testing.assert_allclose(values, bandit.predict(rows), rtol=1e-4)
    np.testing.assert_allclose(chances, bandit.probabilities(rows, allowed=allowed), atol=1e-4)
    assert ((np.asarray(chances) > 0.05) & (np.asarray(chances) < 0.95)).any()


@pytest.mark.slow
def test_the_agent_draws_from_those_probabilities_and_never_a_forbidden_action(monkeypatch):
    monkeypatch.setattr("leadline.bandit.exploring._FLOOR", 0)
    bandit, rows, allowed = taught(log_of(3)), customers(1), np.array([True, False, True])
    agent, learner, (obs,) = as_agent(bandit, rows)

    def act(key):
        return agent.act(learner, None, jnp.asarray(obs), True, None, key, allowed)[1]

    counts = np.bincount(jax.jit(jax.vmap(act))(jr.split(jr.key(0), 5000)), minlength=3)
    chance = bandit.probabilities(rows, allowed=allowed).iloc[0, 0]
    assert counts[1] == 0 and 0.01 < chance < 0.99
    assert stats.binomtest(counts[0], 5000, chance).pvalue > 0.001


@pytest.mark.slow
def test_the_agent_and_the_bandit_learn_alike_from_one_stream(monkeypatch):
    # With fixed features and one key for all refits, nothing is left to tell the two apart.
    log, key = log_of(40), jr.key(3)
    bandit = taught(log)
    agent, _, obs = as_agent(bandit, log[["age", "region"]])
    features, refitted = bandit._known.features, RewardModel.refitted
    monkeypatch.setattr(type(features), "of", lambda *_: features)
    monkeypatch.setattr(
        RewardModel,
        "refitted",
        lambda *given: refitted(*given[:-1], key),
    )
    bandit = leadline.Bandit(bandit.actions, settings={"agent.replay_capacity": 25})
    bandit._known = dataclasses.replace(bandit._known, features=features)
    agent = bandit._known.program.agent
    learner = agent.init(key)._replace(model=bandit._known.program.new(np.uint32(0)))

    @jax.jit
    def step(learner, *row):
        obs, action, reward = (x[None] for x in row)
        learner = agent.record(
            learner, Transition(obs, action, reward, obs, np.ones(1, bool), np.zeros(1, bool)), key
        )
        return agent.learn(learner, None, None, key)[0]

    for row, (age, region, action, reward, _) in enumerate(log.itertuples(index=False)):
        bandit.learn({"age": age, "region": region}, action, reward)
        learner = step(learner, obs[row], bandit.actions.index(action), reward)
        assert learner.fitted == bandit._known.fitted

    values = jax.vmap(agent.values, (None, 0))(learner, obs)
    np.testing.assert_allclose(values, bandit.predict(log[["age", "region"]]), rtol=0.02)


@pytest.mark.slow
def test_it_learns_a_table_whose_rewards_are_far_from_unit_size():
    x = np.random.default_rng(0).normal(size=300)
    table = pd.DataFrame({"x": x, "near": 5000 + 200 * (abs(x) < 0.7), "far": 5100})
    settings = {"env.rewards": "near,far", "agent.actors": 2, "agent.replay_capacity": 400}

    setup = setup_for("neural-linear", table, None, settings, steps=1000)
    curves = [outcomes(setup, [seed])[0].curves for seed in range(8)]

    # The best line loses 25. About one seed in five has yet to find the bump by the end.
    assert sum(np.mean(each["regret"][-20:]) < 8 for each in curves) >= 6
    assert {"uncertainty", "exploration", "loss"} <= curves[0].keys()


@pytest.mark.slow
def test_it_keeps_the_contract_of_an_agent_but_for_valuing_the_future():
    settings = {"agent.replay_capacity": 64}
    leadline.testing.check_agent(
        "neural-linear", settings, observations="one-hot", steps=100, learns=False
    )


def test_a_run_with_longer_episodes_says_what_the_agent_assumes():
    (note,) = setup_for("neural-linear", "cartpole").notes

    assert "assumes one-step episodes" in note
    assert not setup_for("neural-linear", log_of(9), None, {"env.label": "region"}).notes
