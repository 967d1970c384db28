"""The scales of observations and rewards, and what they survive."""

import gymnasium
import jax
import numpy as np
import pytest

import leadline
from leadline.core.transition import Transition
from leadline.parts.normalisers import Returns, Spread


def test_the_spread_is_a_normal_features_deviation_despite_wild_values():
    samples = np.random.default_rng(0).normal([5, -300, 7], [2, 0.01, 0], (200, 128, 3))
    samples[::10, 0, :2] = -9999

    spread, _ = jax.lax.scan(lambda s, x: (s.add(x), None), Spread.empty((3,)), np.float32(samples))

    # Ranks 20 and 107 of 128 lie at 0.99 deviations, and 200 surveys leave an error near 1%.
    np.testing.assert_allclose(spread.scale, [2, 0.01, 1], rtol=0.05)
    assert (abs(spread.shift - np.array([5, -300, 7])) < np.array([0.1, 0.002, 0.001])).all()


@jax.jit
def surveyed(returns, rewards, now):
    """Of episodes of ten steps, with a discount of a half."""
    ended = (np.arange(1000) % 10 == 9)[:, None]
    return returns.add(Transition(None, None, rewards[:, None], None, ended, ended), 0.5, now)


def with_one(reward, among):
    return np.where(np.arange(1000) == 509, reward, among).astype(np.float32)


@pytest.mark.parametrize(
    ("reward", "among", "largest"),
    [(1, 1, 2), (-9999, 1, 2), (9999, 1, 2), (-9999, -1, 2), (50, 0, 50), (50, -0.001, 50)],
)
def test_one_wild_reward_is_passed_over_unless_it_is_the_only_prize(reward, among, largest):
    returns = surveyed(Returns.empty(), with_one(reward, among), 1000)

    assert returns.largest == pytest.approx(largest, rel=0.01)


def test_a_scale_that_has_gone_stale_falls_but_not_at_once():
    rich, poor = surveyed(Returns.empty(), with_one(100, 100), 80_000), with_one(1, 1)

    assert surveyed(rich, poor, 81_000).largest == rich.largest
    assert surveyed(rich, 0 * poor, 100_000).largest == rich.largest
    assert surveyed(rich, poor, 100_000).largest == pytest.approx(2, rel=0.01)


def test_values_are_clipped_to_costs_for_ever_and_to_one_final_prize():
    returns = surveyed(Returns.empty(), with_one(3, -1), 1000)

    clipped = returns.bounded(jax.numpy.array([-40.0, 0.5, 40]), 0.5) * returns.unit

    np.testing.assert_allclose(clipped, [-2, 0.5 * returns.unit, 3], rtol=1e-5)


class Arms(gymnasium.Env):
    """A constant observation. Either it or the reward may be -9999 at step 600."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gymnasium.spaces.Discrete(4)

    def __init__(self, pays=(0.7, 0.6, 0.8, 1), bad=""):
        self.pays, self.bad, self.steps = pays, bad, 0

    def reset(self, *, seed=None, options=None):
        return np.float32([-9999 if (self.steps, self.bad) == (600, "obs") else 1]), {}

    def step(self, action):
        self.steps += 1
        bad = (self.steps, self.bad) == (600, "reward")
        return np.float32([1]), -9999 if bad else self.pays[action], True, False, {}


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{}, {"bad": "obs"}, {"bad": "reward"}, {"pays": [-1e4, 1, 0, 0]}]
)
def test_scout_dqn_finds_the_best_arm_past_each_trap(options, tmp_path):
    budget = {"steps": 10_000, "eval_every": 10_000, "eval_episodes": 1}

    results = leadline.run("scout-dqn", lambda: Arms(**options), out=tmp_path, workers=1, **budget)

    assert results.table()["final_greedy_return"].item() == 1


@pytest.mark.slow
def test_a_parents_unit_of_reward_stays_with_its_task(tmp_path):
    common = {"steps": 5000, "out": tmp_path, "workers": 1}
    rich = leadline.run("scout-dqn", lambda: Arms([1000, 0, 0, 0]), keep_agents=True, **common)

    child = leadline.run(
        "scout-dqn", lambda: Arms([0, 0, 1, 0]), start_from=rich.agents[0], **common
    )

    assert child.table()["final_return"].item() > 0.95
