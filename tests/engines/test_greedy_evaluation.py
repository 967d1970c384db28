"""Greedy evaluation during training: what it measures, and that training never notices it."""

import dataclasses
import threading

import gymnasium
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from simulators import Long, Lottery, OneStep, Quotes, Warming
from support import TINY, assert_same_outcome, outcomes, setup_for, slow_except, train
from toys import Drifter, Treadmill

import leadline
from leadline.engines.dispatch import work
from leadline.engines.job import Run
from leadline.store.folder import Store
from leadline.trained import saved_agents

EAGER = {"agent.learning_starts": 50, "agent.hidden_sizes": "16", "agent.replay_capacity": 500}
SEA = "prior-dqn", "deep-sea", "scaling-study", TINY
POLE = "dqn", "gymnasium:CartPole-v1", None, EAGER | {"agent.actors": 2}
CASES = {
    "kernel": (SEA, {"engine": "kernel", "episodes": 1500}),
    "several actors": (
        ("scout-dqn", "cartpole", None, EAGER | {"agent.actors": 3}),
        {"episodes": 80},
    ),
    "jax": (SEA, {"engine": "jax", "episodes": 1500}),
    "simulator": (POLE, {"engine": "jax", "steps": 1000}),
    "kernel, slippery": (
        ("bayesian-dqn", "deep-sea", None, {"env.stochastic": True, "env.size": 5}),
        {"engine": "kernel", "steps": 3000},
    ),
    "jax, milestones": (SEA, {"engine": "jax", "episodes": 1500, "milestones": True}),
    "jax, by episodes": (
        ("bayesian-dqn", "cartpole", None, EAGER),
        {"engine": "jax", "episodes": 90},
    ),
}


class Opinionated(Drifter):
    """Always takes action 0, but values action a at a + 1."""

    def act(self, learner, actor, obs, first, clock, key, allowed=None):
        return None, jnp.int32(0), {}

    def values(self, learner, obs):
        return 1.0 + jnp.arange(self.task.actions), jnp.zeros(self.task.actions)


def without_greedy(outcome):
    def others(named):
        return {name: x for name, x in named.items() if "greedy" not in name}

    return dataclasses.replace(
        outcome, curves=others(outcome.curves), metrics=others(outcome.metrics)
    )


def evaluated(outcome):
    curves = outcome.curves
    return curves["step"][np.isfinite(curves["greedy_return"])].tolist()


@pytest.mark.parametrize("case", slow_except(CASES, "kernel", "simulator"))
def test_training_is_the_same_bit_for_bit_with_evaluation_and_across_interruptions(case):
    words, budget = CASES[case]
    watched = setup_for(*words, **budget, eval_every=250, eval_episodes=3)

    (plain,) = train(setup_for(*words, **budget), keep_agent=True)
    (whole,), (resumed,) = (train(watched, seconds=x, keep_agent=True) for x in (1e9, 0))

    assert_same_outcome(without_greedy(whole.outcome), plain.outcome)
    assert_same_outcome(resumed.outcome, whole.outcome)
    np.testing.assert_equal(whole.agent, plain.agent)
    np.testing.assert_equal(resumed.agent, plain.agent)
    assert len(evaluated(whole.outcome)) >= 3
    assert evaluated(whole.outcome)[-1] == whole.outcome.env_steps


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_the_last_evaluation_is_what_the_kept_agent_scores(case, tmp_path):
    words, budget = CASES[case]
    setup = setup_for(*words, **budget, eval_every=250)
    (update,) = train(setup, [3], keep_agent=True)
    saved_agents.keep(Store(tmp_path), Run(setup, 3), update)

    (file,) = (tmp_path / "agents").glob("*.npz")
    scored = leadline.evaluate(file, episodes=10, seed=3)

    metrics = update.outcome.metrics
    assert metrics["final_greedy_return"] == pytest.approx(scored.score, abs=1e-6)


@pytest.mark.slow
def test_runs_in_a_batch_are_each_evaluated_as_they_are_alone():
    setup = setup_for(*SEA, engine="jax", episodes=300, eval_every=500)

    for batched, seed in zip(outcomes(setup, [0, 1, 2]), range(3), strict=True):
        (alone,) = outcomes(setup, [seed])
        np.testing.assert_allclose(batched.curves["greedy_return"], alone.curves["greedy_return"])


@pytest.mark.parametrize(
    ("every", "steps", "note"),
    [
        (300, [300, 600, 900, 1000], None),
        (333, [340, 670, 1000], "a point every 10 steps"),
        (1, list(range(10, 1001, 10)), "a point every 10 steps"),
        (5000, [1000], "only the end"),
    ],
)
def test_evaluations_fall_on_the_curves_points_and_at_the_end(every, steps, note):
    setup = setup_for("dqn", "deep-sea", engine="jax", steps=1000, eval_every=every)

    assert evaluated(outcomes(setup)[0]) == steps
    assert [note in text for text in setup.notes] == [True] * bool(note)


def test_a_stored_run_without_evaluation_does_not_answer_for_one_with_it(tmp_path):
    study = {"preset": "scaling-study", "settings": TINY, "episodes": 300, "out": tmp_path}

    plain = leadline.run("prior-dqn", "deep-sea", **study)
    first, again = (leadline.run("prior-dqn", "deep-sea", **study, eval_every=500) for _ in "12")

    assert (plain.final_greedy_return, first.reused, again.reused) == (None, 0, 1)
    assert (first.score, again.final_greedy_return) == (plain.score, first.final_greedy_return)
    (curves,), (row,) = again.curves().values(), again.table().to_dict("records")
    assert curves["greedy_return"][-1] == pytest.approx(row["final_greedy_return"])
    assert (row["eval_every"], row["eval_episodes"]) == (500, 10)


class Toll(OneStep):
    """Pays the action's number, and forbids the last."""

    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        return 0, {"action_mask": np.array([1, 1, 0], np.int8)}

    def reward(self, action):
        return float(action)


class JaxToll(leadline.Environment):
    @property
    def task(self):
        return leadline.Task(leadline.OneHot(1), actions=3)

    def reset(self, layout, key):
        return jnp.int32(0), jnp.int32(0), jnp.array([True, True, False])

    def step(self, layout, state, action, key):
        return state, leadline.Step(0, 1.0 * action, terminated=True)


@pytest.mark.slow
@pytest.mark.parametrize("env", [Toll, JaxToll])
@pytest.mark.parametrize(("masked", "best"), [(True, 1), (False, 2)])
def test_the_greedy_action_is_the_best_one_allowed(env, masked, best):
    setup = setup_for(Opinionated, env, None, {"env.action_mask": masked}, steps=9, eval_every=9)

    (outcome,) = outcomes(setup)

    assert outcome.score == 0
    assert outcome.metrics["final_greedy_return"] == best


class Endless(Treadmill):
    def step(self, layout, state, action, key):
        return state, leadline.Step(0, 1.0, terminated=False)


@pytest.mark.parametrize(
    ("agent", "env", "earned"),
    [
        ("dqn", Long(length=-1), 10_000),
        pytest.param(Opinionated, Endless, 10_000, marks=pytest.mark.slow),
        pytest.param(
            "dqn", gymnasium.wrappers.TimeLimit(Long(-1), 12_000), 12_000, marks=pytest.mark.slow
        ),
    ],
)
def test_an_endless_episode_is_cut_and_measured_per_step(agent, env, earned):
    (outcome,) = outcomes(setup_for(agent, env, steps=10, eval_every=10, eval_episodes=2))

    assert outcome.metrics["final_greedy_return"] == earned
    assert outcome.metrics.get("final_greedy_reward_per_step") == (1 if earned == 10_000 else None)


@pytest.mark.parametrize(
    "env",
    [
        pytest.param(Warming(cold=20), id="counters"),
        *(pytest.param(Lottery(x), id=x, marks=pytest.mark.slow) for x in ("numpy", "python")),
    ],
)
def test_the_copy_shares_no_variable_and_no_generator_with_training(env):
    plain, watched = (
        outcomes(setup_for("dqn", env, steps=40, eval_every=x))[0] for x in (None, 10)
    )

    assert_same_outcome(without_greedy(watched), plain)


@pytest.mark.slow
def test_the_copy_has_its_own_modules_that_are_imported_inside_a_function(tmp_path, monkeypatch):
    (tmp_path / "odometer.py").write_text("STEPS = []\n")
    (tmp_path / "taxi_rank.py").write_text(
        "import gymnasium\n"
        "class Rank(gymnasium.Env):\n"
        "    observation_space = action_space = gymnasium.spaces.Discrete(2)\n"
        "    def reset(self, *, seed=None, options=None):\n"
        "        return 0, {}\n"
        "    def step(self, action):\n"
        "        import odometer\n"
        "        odometer.STEPS.append(action)\n"
        "        return 0, float(len(odometer.STEPS)), True, False, {}\n"
    )
    monkeypatch.syspath_prepend(tmp_path)

    results = leadline.run("dqn", "taxi_rank:Rank", steps=99, eval_every=10, out=tmp_path / "out")

    assert results.score == 50


@pytest.mark.slow
def test_the_copy_scales_observations_by_the_statistics_of_training():
    class Comparer(Drifter):
        def values(self, learner, obs):
            return jnp.array([jnp.maximum(obs[0], 0), obs[1]]), jnp.zeros(2)

    flat = gymnasium.wrappers.FlattenObservation(Quotes(level=50.0))
    env = gymnasium.wrappers.NormalizeObservation(flat)
    setup = setup_for(Comparer, env, steps=200, eval_every=200, eval_episodes=1)

    # New statistics would turn the first observation of each into zeros.
    for seed in range(6):
        assert outcomes(setup, [seed])[0].metrics["final_greedy_return"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("mode", list(gymnasium.vector.AutoresetMode))
def test_a_vector_gives_whole_episodes_and_the_return_beneath_its_wrappers(mode):
    def make():
        counted = gymnasium.wrappers.RecordEpisodeStatistics(Long(4))
        return gymnasium.wrappers.ClipReward(counted, max_reward=0.5)

    env = gymnasium.vector.SyncVectorEnv([make] * 3, autoreset_mode=mode)

    metrics = outcomes(setup_for("dqn", env, steps=30, eval_every=30))[0].metrics

    assert (metrics["final_greedy_return"], metrics["final_greedy_raw_return"]) == (2, 4)


@pytest.mark.slow
def test_bsuites_logs_are_of_training_alone(tmp_path):
    logs = []
    for every in (None, 50):
        out = tmp_path / str(every)
        leadline.run("dqn", "bsuite:catch/0", episodes=30, eval_every=every, out=out)
        logs.append(pd.read_csv(next(out.rglob("*.csv"))))

    pd.testing.assert_frame_equal(*logs)


@pytest.mark.slow
def test_a_table_is_evaluated_on_many_rows():
    table = pd.DataFrame({"x": np.tile([-1.0, 1.0], 50), "y": ["no", "yes"] * 50})
    setup = setup_for("dqn", table, None, EAGER | {"env.label": "y"}, steps=2000, eval_every=1000)

    assert setup.config.budget.eval_episodes == 1000
    assert outcomes(setup)[0].metrics["final_greedy_return"] == 1


def test_a_run_that_diverges_has_no_final_evaluation():
    setup = setup_for(*SEA[:3], TINY | {"agent.learning_rate": 1e30}, episodes=1500, eval_every=75)

    outcome = work([Run(setup, 0)], 1e9).updates[0].outcome

    assert outcome.status == "diverged" and "final_greedy_return" not in outcome.metrics


def test_what_cannot_be_evaluated_is_refused_before_anything_trains(tmp_path):
    wired = OneStep()
    wired.line = threading.local()
    for env, asked, message in [
        (wired, {"eval_every": 10}, "cannot be copied"),
        ("cartpole", {"eval_every": 0}, "eval_every=0"),
        ("cartpole", {"eval_episodes": 5}, "needs eval_every"),
    ]:
        with pytest.raises(leadline.InputError, match=message):
            leadline.run("dqn", env, steps=10, out=tmp_path / "out", **asked)
    assert not (tmp_path / "out").exists()
