"""An Explorer that serves: late rewards, masks, and rewards of any scale."""

import warnings

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from support import slow_except

import leadline

AGENTS = ["bayesian-dqn", "prior-dqn", "bootstrapped-dqn", "hyper-agent"]
SMALL = {"agent.replay_capacity": 1000}
CONTEXT = np.float32([0.5, -1])


def explorer_for(agent, **settings):
    return leadline.Explorer(
        agent, spaces.Box(-1, 1, (2,)), spaces.Discrete(5), settings=SMALL | settings
    )


@pytest.mark.parametrize("agent", slow_except(AGENTS, "bayesian-dqn", "prior-dqn"))
@pytest.mark.parametrize("one_step", [True, False])
def test_each_decision_that_awaits_its_reward_is_a_fresh_draw_unless_episodes_go_on(
    agent, one_step
):
    explorer = explorer_for(agent)
    for _ in range(101):
        explorer.observe(CONTEXT, explorer.act(CONTEXT), 0.0, CONTEXT, terminated=one_step)

    chosen = {explorer.act(CONTEXT) for _ in range(300)}

    assert len(chosen) > 1 if one_step else len(chosen) == 1


def test_an_agent_from_a_table_without_context_takes_an_empty_row(tmp_path):
    table, settings = pd.DataFrame({"a": [0.0] * 9, "b": 1.0}), SMALL | {"env.rewards": "a,b"}
    results = leadline.run(
        "dqn", table, settings=settings, steps=1000, keep_agents=True, out=tmp_path
    )

    assert leadline.Explorer.load(results.agents[0]).act({}, explore=False) == "b"


class Cycling(leadline.DQN):
    def init_actor(self, learner, key):
        return np.int32(0)

    def act(self, learner, actor, obs, first, clock, key):
        return actor + 1, actor % 3, {}


@pytest.mark.slow
def test_a_users_own_actor_is_never_drawn_again():
    explorer = explorer_for(Cycling)
    explorer.observe(CONTEXT, 0, 0.0, None, True)

    assert [explorer.act(CONTEXT) for _ in range(6)] == [0, 1, 2, 0, 1, 2]


def test_an_observations_mask_is_kept_to_and_one_that_does_not_fit_is_refused():
    def explorer(flags):
        space = spaces.Dict(
            {"x": spaces.Box(-1, 1, (2,)), "action_mask": spaces.MultiBinary(flags)}
        )
        return leadline.Explorer("dqn", space, spaces.Discrete(3), settings=SMALL)

    masked = explorer(3)
    assert {masked.act({"x": CONTEXT, "action_mask": np.int8([0, 1, 0])}) for _ in range(20)} == {1}
    with pytest.raises(leadline.InputError, match="does not fit"):
        explorer(2).act({"x": CONTEXT, "action_mask": np.int8([0, 1])})


def test_a_loaded_agent_can_be_given_a_longer_plan(tmp_path, caplog):
    explorer = leadline.Explorer(
        "scout-dqn", spaces.Discrete(2), spaces.Discrete(2), settings=SMALL, planned_steps=1
    )
    explorer.observe(0, 0, 0.0, None, True)
    explorer.save(tmp_path / "agent.npz")

    for planned, warns in ((9, False), (None, True)):
        leadline.Explorer.load(tmp_path / "agent.npz", planned_steps=planned).observe(
            0, 0, 0, None, True
        )
        assert ("past its planned_steps" in caplog.text) == warns


def test_fresh_draws_go_on_exactly_after_saving(tmp_path):
    explorer = explorer_for("bayesian-dqn")
    explorer.observe(CONTEXT, explorer.act(CONTEXT), 1.0, None, True)
    explorer.act(CONTEXT)
    explorer.save(tmp_path / "agent.npz")
    loaded = leadline.Explorer.load(tmp_path / "agent.npz")

    assert [loaded.act(CONTEXT) for _ in range(30)] == [explorer.act(CONTEXT) for _ in range(30)]


@pytest.mark.parametrize(
    ("agent", "rewards", "warns"),
    [
        ("bayesian-dqn", (0, 0.01), 1),
        ("bayesian-dqn", (100, 150), 1),
        ("bayesian-dqn", (0, 1), 0),
        ("scout-dqn", (100, 150), 0),
    ],
)
def test_rewards_far_from_the_assumed_scale_get_one_warning(agent, rewards, warns):
    explorer = explorer_for(agent)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for now in range(300):
            explorer.observe(CONTEXT, 0, np.array([rewards[now % 2]]), None, True)

    assert sum("assume rewards of about 1" in str(w.message) for w in caught) == warns


@pytest.mark.parametrize("agent", slow_except(["scout-dqn", "dqn", *AGENTS], "scout-dqn"))
def test_it_keeps_to_masks_and_takes_a_successors_from_the_next_act(agent, tmp_path):
    explorer, rng = explorer_for(agent), np.random.default_rng(0)
    explorer.observe(CONTEXT, 0, 0.0, CONTEXT, False)
    masks = (rng.random((40, 5)) < 0.3) | np.eye(5, dtype=bool)[rng.integers(5, size=40)]
    for mask in masks:
        action = explorer.act(CONTEXT, allowed=mask)
        assert mask[action] and mask[explorer.act(CONTEXT, explore=False, allowed=mask)]
        explorer.observe(CONTEXT, action, 1.0, CONTEXT, False)

    explorer.save(tmp_path / "agent.npz")

    stored = np.load(tmp_path / "agent.npz")["learner/replay/items/next_allowed"]
    np.testing.assert_array_equal(stored[:40], [[True] * 5, *masks[1:]])
    loaded = leadline.Explorer.load(tmp_path / "agent.npz")
    assert (loaded.steps, loaded.act(CONTEXT, allowed=[0, 0, 0, 1, 0])) == (41, 3)


@pytest.mark.parametrize("mask", [[0] * 5, [1, 0], "all", [2, 0, 0, 0, 0]])
def test_a_bad_mask_is_refused_and_changes_nothing(mask):
    explorer, twin = explorer_for("dqn"), explorer_for("dqn")

    with pytest.raises(leadline.InputError, match="action mask"):
        explorer.act(CONTEXT, allowed=mask)

    assert [explorer.act(CONTEXT) for _ in range(9)] == [twin.act(CONTEXT) for _ in range(9)]
