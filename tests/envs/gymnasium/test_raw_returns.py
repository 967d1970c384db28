import pytest
from gymnasium.wrappers import NormalizeReward
from simulators import Long
from support import outcomes, setup_for


@pytest.mark.parametrize(("limit", "raw"), [(0, 4), (3, 3)])
def test_the_raw_return_is_recorded_beneath_normalize_reward_unasked(limit, raw):
    settings = {"env.max_episode_steps": limit}
    (outcome,) = outcomes(setup_for("dqn", NormalizeReward(Long(4)), None, settings, steps=40))
    assert outcome.metrics["mean_raw_return"] == raw != outcome.score
