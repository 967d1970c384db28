"""A simulator inside the compiled loop, here and in a worker."""

import functools
import itertools
import math
import signal
import sys
import threading

import gymnasium
import jax.numpy as jnp
import pytest
from support import assert_same_outcome, outcomes, setup_for

import leadline
from leadline.engines.dispatch import work
from leadline.engines.job import Run

SMALL = {"agent.learning_starts": 20, "agent.hidden_sizes": "8", "agent.replay_capacity": 200}
# XLA would spread products of this size over its threads.
WIDE = SMALL | {"agent.hidden_sizes": "1024,1024", "agent.activation": "gelu"}


class Homely(gymnasium.Env):
    """Pays 1 for a step on the thread that built it, with sound arithmetic and JAX at hand."""

    observation_space, action_space = (
        gymnasium.spaces.Box(-1, 1, (2,)),
        gymnasium.spaces.Discrete(2),
    )

    def __init__(self, fault=None):
        self.home, self.fault, self.steps = threading.get_ident(), fault, 0

    def reset(self, seed=None, options=None):
        return self.observation_space.low, {}

    def step(self, action):
        self.steps += 1
        if self.fault and self.steps == 50:
            raise self.fault
        sound = threading.get_ident() == self.home and sys.float_info.min / (1 + self.steps) > 0
        sound &= math.fmod(self.steps + 0.5, 1) == 0.5  # Some C libraries use the x87 unit for it.
        return self.observation_space.high, float(jnp.add(sound, 0)), True, False, {}


@pytest.mark.parametrize("settings", [SMALL, pytest.param(WIDE, marks=pytest.mark.slow)])
def test_it_is_stepped_on_its_own_thread(settings, tmp_path):
    (here,) = outcomes(setup_for("dqn", Homely, None, settings, steps=100))
    there = leadline.run("dqn", Homely, settings=settings, steps=100, out=tmp_path, workers=1)

    assert here.score == there.score == 1


@pytest.mark.parametrize("fault", [KeyboardInterrupt, ZeroDivisionError])
def test_what_it_raises_ends_the_loop_and_harms_no_later_run(fault):
    sound = setup_for("dqn", Homely, None, SMALL, steps=100)
    (before,) = outcomes(sound)

    with pytest.raises(fault):
        outcomes(setup_for("dqn", lambda: Homely(fault), None, SMALL, steps=100))

    assert_same_outcome(outcomes(sound)[0], before)


def test_a_signal_that_arrives_while_the_agent_computes_is_not_lost():
    setup = setup_for("dqn", "gymnasium:CartPole-v1", None, SMALL, steps=10**8)

    def interrupt(calls, _):
        if next(calls) == 2:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
        return False

    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for _ in range(5):
            with pytest.raises(KeyboardInterrupt):
                work([Run(setup, 0)], 60, functools.partial(interrupt, itertools.count()))
    finally:
        signal.signal(signal.SIGVTALRM, before)
