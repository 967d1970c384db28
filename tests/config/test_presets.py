import gymnasium
import pytest
from support import setup_for

import leadline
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


@pytest.mark.parametrize(
    ("preset", "env", "borrowed"),
    [
        ("bayesian-study", "gymnasium:CartPole-v1", None),
        ("bayesian-study", "bsuite:deep_sea/0", None),
        ("bayesian-study", "cartpole-swingup", "CartPole's"),
        ("bayesian-study", "bsuite:cartpole/0", "CartPole's"),
        ("scaling-paper", "cartpole", "DeepSea's"),
        ("bsuite", "bsuite:catch/0", None),
    ],
)
def test_a_recipe_for_another_task_is_named(preset, env, borrowed, tmp_path):
    study = {"agent": "dqn", "env": env, "preset": preset, "set": {"agent.activation": "relu"}}
    notes = leadline.estimate(study, out=tmp_path).notes

    said = f"The preset {preset} has no recipe for {env}, so {borrowed} was used."
    assert notes == ((said,) if borrowed else ())
