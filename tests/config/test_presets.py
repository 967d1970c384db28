import gymnasium
import pytest
from support import setup_for

from leadline.envs.gymnasium_deep_sea import ID
from leadline.envs.jax.deep_sea import DeepSea


class Shallow(DeepSea):
    size: int = 4


def recipe(env):
    setup = setup_for("bayesian-dqn", env, "bayesian-study")
    return setup.agent.batch_size, setup.agent.update_period, setup.agent.replay_capacity


@pytest.mark.parametrize(
    "env",
    [
        *("deep-sea", Shallow, "bsuite:deep_sea/0", "bsuite:deep_sea_stochastic/0"),
        *(f"gymnasium:{ID}", gymnasium.make(ID)),
        pytest.param("gymnax:DeepSea-bsuite", marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_every_deep_sea_gets_deep_seas_recipe(env):
    assert recipe(env) == (32, 4, 100_000)


@pytest.mark.parametrize("env", ["cartpole-swingup", "gymnasium:CartPole-v1", "bsuite:catch/0"])
def test_any_other_task_gets_cart_poles_recipe(env):
    assert recipe(env) == (128, 10, 10_000)
