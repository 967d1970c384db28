"""A task that never ends is measured per step, in curves, results and the report."""

import jax.numpy as jnp
import pytest
from analysis.simulated import table
from simulators import OneStep
from toys import Drifter

import leadline
from leadline.reports.answer import answer
from leadline.reports.summaries.summary import Summary


class Forever(OneStep):
    def step(self, action):
        return 0, (0.5, 0.75)[action], False, False, {}


class Better(Drifter):
    def act(self, learner, actor, obs, first, clock, key):
        return actor, jnp.int32(1), {}

    def values(self, learner, obs):
        return jnp.array([0.0, 1.0]), jnp.zeros(2)


class Worse(Drifter):
    def act(self, learner, actor, obs, first, clock, key):
        return actor, jnp.int32(0), {}

    def values(self, learner, obs):
        return jnp.array([1.0, 0.0]), jnp.zeros(2)


@pytest.mark.slow
def test_agents_that_are_evaluated_at_different_times_are_compared_per_step(tmp_path):
    given = {"steps": 300, "seeds": 3, "out": tmp_path, "workers": 1, "keep_agents": True}
    worse = leadline.run(Worse, Forever, eval_every=20_000, **given)
    better = leadline.run(Better, Forever, eval_every=300, **given)

    page = leadline.report(tmp_path).read_text(encoding="utf-8")
    assert "Better did best" in page
    assert "greedy reward per step at the end of training was 0.750, against 0.500" in page
    assert (worse.final_greedy_reward_per_step, better.mean_reward_per_step) == (0.5, 0.75)
    assert leadline.evaluate(better.agents[0], Forever).reward_per_step == 0.75
    figures = {path.stem for path in tmp_path.glob("figures/curve-*.png")}
    assert figures == {"curve-reward-per-step", "curve-greedy-reward-per-step"}


def opening(**agents):
    task = {"env": "gymnasium:Mine", "hardness_setting": ""}
    rows = [task | {"agent": a, "seed": s} | facts for a, facts in agents.items() for s in range(3)]
    return answer(Summary(table(rows), lambda run_ids: {}))[0]


def rates(value):
    return {"mean_reward_per_step": value, "final_reward_per_step": value}


def test_runs_without_an_episode_or_an_evaluation_are_still_compared():
    assert "b did best on gymnasium:Mine: its reward per step" in opening(a=rates(1), b=rates(2))


def test_an_agent_that_never_reached_the_end_does_not_win_by_a_change_of_unit():
    lost = rates(-1) | {"final_greedy_return": -10_000, "final_greedy_reward_per_step": -1}
    found = {"score": -300, "final_return": -120, "final_greedy_return": -110}
    assert opening(lost=lost, found=found).startswith("found did best")


def test_an_earlier_releases_totals_over_different_lengths_are_not_compared():
    def cut(steps, rate):
        note = f"Some greedy episodes had not ended after {steps:,} steps, and greedy_return ..."
        returns = dict.fromkeys(("score", "final_return"), rate * 100_000)
        return returns | {"final_greedy_return": rate * steps, "notes": note}

    assert opening(a=cut(50_000, 0.5), b=cut(10_000, 0.75)).startswith("b did best")
