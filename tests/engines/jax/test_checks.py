"""What does not fit a JAX environment's task is named, and never trained on."""

import jax.numpy as jnp
import pytest
from support import outcomes, setup_for
from toys import Drifter, Treadmill

import leadline


def giving(**changes):
    class Mine(Treadmill):
        def step(self, layout, state, action, key):
            state, step = super().step(layout, state, action, key)
            return state, step._replace(**changes)

        @property
        def task(self):
            return leadline.Task(leadline.OneHot(3), actions=2)

    return Mine


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"obs": 99}, r"observation 99, but its task declares OneHot\(3\)"),
        ({"obs": -1}, "observation -1"),
        ({"obs": jnp.zeros(3)}, r"step gave an observation of shape \(3,\).*one index"),
        ({"reward": jnp.zeros(2)}, r"`reward` of shape \(2,\)"),
    ],
)
def test_a_step_that_does_not_fit_is_named(changes, message):
    with pytest.raises(leadline.InputError, match=message):
        outcomes(setup_for(Drifter, giving(**changes), steps=20))


def test_what_follows_a_termination_may_be_anything():
    assert outcomes(setup_for(Drifter, giving(obs=99, terminated=True), steps=20))[0].score == 1


@pytest.mark.parametrize("env", ["cartpole", "gymnasium:CartPole-v1"])
def test_an_action_that_does_not_exist_is_named(env):
    class Wild(Drifter):
        def act(self, *given):
            return None, jnp.int32(2), {}

    with pytest.raises(leadline.InputError, match="action 2, but they run from 0 to 1"):
        outcomes(setup_for(Wild, env, steps=20))
