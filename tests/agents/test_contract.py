"""What every registered agent must do."""

import gymnasium
import numpy as np
import pytest
from support import outcomes, setup_for
from toys import EasyBandit

import leadline
from leadline.config.registry import AGENTS
from leadline.core.settings import settings_of

pytestmark = pytest.mark.parametrize("agent", [x for x in AGENTS if x != "neural-linear"])

SUCCESSOR = np.array([[1, 2], [0, 2], [0, 3]])  # State 3 is the end.
REWARD = np.array([[0.0, -0.5], [0.3, 0.0], [-0.2, 1.0]])


def value_iteration(discount):
    values = np.zeros((4, 2))
    for _ in range(500):
        values[:3] = REWARD + discount * values.max(axis=1)[SUCCESSOR]
    return values[:3]


@pytest.mark.slow
def test_values_converge_to_those_of_value_iteration(agent):
    settings = {"agent.discount": 0.7, "agent.hidden_sizes": "32,32"}
    spaces = gymnasium.spaces.Discrete(4), gymnasium.spaces.Discrete(2)
    explorer = leadline.Explorer(agent, *spaces, settings=settings)
    rng = np.random.default_rng(0)
    for state, action in rng.integers([3, 2], size=(12_000, 2)):
        explorer.act(state)
        after = SUCCESSOR[state, action]
        explorer.observe(state, action, REWARD[state, action], after, terminated=after == 3)

    learnt = [explorer.q_values(state).mean for state in range(3)]
    np.testing.assert_allclose(learnt, value_iteration(0.7), atol=0.03)


@pytest.mark.slow
def test_its_defaults_learn_an_easy_bandit_and_keep_bounded_curves(agent):
    (outcome,) = outcomes(setup_for(agent, EasyBandit, "", steps=20_000))

    assert outcome.final_return > 0.9
    expected = {"return", "exploration", "q_chosen", "q_difference", "q_replay", "loss"}
    own = {"dqn": "random_action", "scout-dqn": "novelty"}.get(agent, "uncertainty")
    assert expected | {own} <= outcome.curves.keys()
    assert {len(curve) for curve in outcome.curves.values()} == {100}


def test_every_setting_is_explained(agent):
    described = leadline.describe(agent)["settings"]

    assert len(described) == len(settings_of(type(setup_for(agent, "cartpole").agent)))
    assert all(setting["meaning"].endswith(".") for setting in described)
