"""Training until a return is confirmed, and keeping the best agent on the way."""

import gymnasium
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import pytest
from support import TINY, assert_same_outcome, outcomes, setup_for, train
from toys import Drifter, Pension

import leadline
from leadline.engines.dispatch import work
from leadline.engines.episodes import Episode, falls_short
from leadline.engines.jax.engine import JaxTrainer
from leadline.engines.job import Run


class Phase(Drifter):
    """Its policy takes action 1 only from step `rises` up to `falls`. It reports its `progress`."""

    rises: float = 5000.0
    falls: float = 1e9

    def act(self, learner, actor, obs, first, clock, key):
        return None, jnp.int32(0), {"progress": clock.progress}

    def values(self, learner, obs):
        good = (self.rises <= learner) & (learner < self.falls)
        return jnp.array([0.5, 1.0 * good]), jnp.zeros(2)


class Noise(Pension):
    """Pays a standard normal, whatever the action."""

    def step(self, layout, state, action, key):
        return state, leadline.Step(0, jr.normal(key), terminated=True)


class Till(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(action), True, False, {}


@pytest.mark.parametrize("env", [Pension, Till])
def test_a_run_stops_at_the_first_check_after_its_policy_is_good(env):
    (outcome,) = outcomes(setup_for(Phase, env, until_return=1), seconds=0)

    assert (outcome.status, outcome.env_steps, outcome.score) == ("stopped", 6000, None)
    found = [outcome.metrics[name] for name in ("reached", "confirmed_return", "steps_to_return")]
    assert found == [1, 1, 6000]


def test_without_a_budget_the_schedules_run_through_periods_that_double():
    setup = setup_for(Phase, Pension, None, {"agent.rises": 70_000}, until_return=1)
    curves = outcomes(setup)[0].curves

    checked = curves["step"][~np.isnan(curves["greedy_return"])]
    assert list(checked) == [*range(2000, 20_000, 2000), *range(20_000, 60_001, 4000), 68e3, 76e3]
    middles = (np.arange(20) + 0.5) / 20
    np.testing.assert_allclose(curves["progress"], [*middles, *middles, *middles[:4]], atol=1e-4)


@pytest.mark.slow
def test_the_kernels_epsilon_starts_again_in_each_period():
    setup = setup_for("dqn", "deep-sea", None, {"env.size": 5}, until_return=2, engine="kernel")
    (update,) = work([Run(setup, 0)], 1e9, lambda p: p > 0.03).updates

    # ε falls from 1 to 0.02 over four of a period's 20 points. Each has 1,000 draws or more.
    expected = 1 - 0.98 * np.minimum((np.arange(20) + 0.5) / 4, 1)
    np.testing.assert_allclose(
        update.curves["random_action"][:25], [*expected, *expected[:5]], atol=0.05
    )


def test_a_lucky_check_is_not_confirmed():
    # Ten episodes pass one time in ten, and a hundred once in 30,000.
    setup = setup_for(Phase, Noise, steps=1000, until_return=0.4, eval_every=10)
    (outcome,) = outcomes(setup)

    assert 3 < (outcome.curves["greedy_return"] >= 0.4).sum() < 25
    assert (outcome.status, outcome.metrics["reached"]) == ("finished", 0)
    assert "did not reach a greedy return of 0.4 within 1,000 steps" in outcome.notes[-1]


def test_a_hopeless_check_ends_after_three_episodes_and_no_draws_are_used_twice():
    played = []

    class Counting(JaxTrainer):
        def greedy_episodes(self, index, seed):
            for episode in super().greedy_episodes(index, seed):
                played.append(seed)
                yield episode

    Counting([Run(setup_for(Phase, Pension, until_return=1), 0)]).work(1e9)

    assert [played.count(seed) for seed in dict.fromkeys(played)] == [3, 3, 10, 100]


def test_episodes_fall_short_by_three_standard_errors_of_their_raw_returns():
    episodes = [Episode(0.0, False, False, raw) for raw in (1.0, 2.0, 3.0)]  # 2 + 3 / √3 = 3.73.

    assert falls_short(episodes, 3.74) and not falls_short(episodes, 3.72)
    assert not falls_short(episodes[:1], 1e9)


def test_runs_of_one_batch_stop_each_at_its_own_step_with_the_agent_of_that_step():
    setups = [
        setup_for(Phase, Pension, None, {"agent.rises": x}, until_return=1) for x in (1, 3e3, 3e3)
    ]
    updates = JaxTrainer([Run(setup, 0, keep_agent=True) for setup in setups]).work(1e9).updates

    assert [x.outcome.env_steps for x in updates] == [2000, 4000, 4000]
    assert [x.agent["learner"] for x in updates] == [2000, 4000, 4000]


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"until_return": float("nan")}, "finite"),
        ({"until_return": True}, "number"),
        ({"until_return": 0, "until_discovery": True}, "only one"),
    ],
)
def test_a_target_that_makes_no_sense_is_refused(asked, message, tmp_path):
    with pytest.raises(leadline.InputError, match=message):
        leadline.run("dqn", "deep-sea", out=tmp_path, **asked)


def test_results_give_the_steps_and_seconds_and_each_target_is_its_own_run(tmp_path):
    study = {"agent": Phase, "env": Pension, "part": [{"until_return": 0}, {"until_return": 1}]}
    first, again = (leadline.sweep(study, out=tmp_path, workers=1) for _ in range(2))

    assert (first.runs, first.reached, first.steps_to_return) == (2, 2, (2000 + 6000) / 2)
    assert first.seconds_to_return == pytest.approx(first.table()["seconds"].mean())
    assert (again.reused, again.seconds_to_return) == (2, first.seconds_to_return)
    assert first.wall_seconds > first.train_seconds > 0


def test_the_best_agent_outlives_a_collapse(tmp_path):
    settings = {"agent.rises": 250, "agent.falls": 650}
    given = {"steps": 1000, "eval_every": 100, "keep_agents": True, "out": tmp_path}
    results = leadline.run(Phase, Pension, settings=settings, workers=1, **given)

    assert (results.final_greedy_return, results.best_greedy_return) == (0, 1)
    best, last = (leadline.Explorer.load(*x, Phase) for x in (results.best_agents, results.agents))
    assert [(x.steps, x.act(0, explore=False)) for x in (best, last)] == [(600, 1), (1000, 0)]


def test_the_best_agents_score_is_not_the_luck_that_chose_it():
    setup = setup_for(Phase, Noise, steps=200, until_return=9, eval_every=10)
    updates = [train(setup, [seed], keep_agent=True)[0] for seed in range(16)]

    # The best of 20 means of ten is about 0.59. Sixteen honest scores have an error of 0.08.
    assert np.mean([np.nanmax(x.curves["greedy_return"]) for x in updates]) > 0.45
    assert abs(np.mean([x.best.score for x in updates])) < 0.24


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["kernel", "jax"])
def test_keeping_the_best_changes_nothing_of_the_training(engine):
    given = {"engine": engine, "episodes": 1500, "eval_every": 1500}
    setup = setup_for("prior-dqn", "deep-sea", "scaling-study", TINY, **given)

    assert_same_outcome(train(setup, seconds=0, keep_agent=True)[0].outcome, outcomes(setup)[0])
