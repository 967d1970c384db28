"""Reading action masks from Gymnasium environments."""

import functools
import itertools
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete, MultiBinary, MultiDiscrete
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from simulators import Hidden

from leadline.config.building import build_env
from leadline.core.global_random import OwnGlobalRandom
from leadline.envs.choices import Choices
from leadline.envs.gymnasium.environment import GymnasiumEnvironment
from leadline.envs.gymnasium.masks import allowed_by
from leadline.errors import InputError


def bits(number):
    return (np.asarray(number)[..., None] >> np.arange(3) & 1).astype(np.int8)


class Bits(gymnasium.Env):
    """Shows a number, whose bits are its mask. It keeps that in one array. 0 ends the episode."""

    action_space = Discrete(3, start=5)

    def __init__(self, in_obs):
        self.in_obs, self.mask = in_obs, bits(0)
        self.observation_space = Dict(
            [("number", Discrete(8)), *[("action_mask", MultiBinary(3))] * in_obs]
        )

    def show(self, number):
        self.mask[:] = bits(number)
        obs, masks = {"number": number}, {"action_mask": self.mask}
        return (obs | masks, {}) if self.in_obs else (obs, masks)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.show(self.np_random.integers(1, 8))

    def step(self, action):
        assert self.mask[action - 5]
        obs, info = self.show(self.np_random.integers(8))
        return obs, 0.0, obs["number"] == 0, self.np_random.random() < 0.1, info


def opened(source, actors=1, **settings):
    env = build_env(GymnasiumEnvironment, source, settings)
    return env, env.open(0, env.actors or actors)


@pytest.fixture(autouse=True)
def own_random():
    with OwnGlobalRandom():
        yield


WAYS = [1, 3, *AutoresetMode, pytest.param("async", marks=pytest.mark.slow)]


@pytest.mark.parametrize("in_obs", [False, True])
@pytest.mark.parametrize("way", WAYS)
def test_each_mask_belongs_to_its_observation_across_resets_and_cuts(way, in_obs):
    source = functools.partial(Bits, in_obs)
    if way == "async":
        source = functools.partial(AsyncVectorEnv, [source] * 2, context="spawn")
    elif isinstance(way, AutoresetMode):
        source = SyncVectorEnv([source] * 3, autoreset_mode=way)
    env, simulator = opened(source, way, max_episode_steps=4)
    assert env.task.masked

    def expected(obs):
        number = obs[:, :8].argmax(axis=1)
        return bits(np.where(number == 0, 7, number)).astype(bool)

    obs, endings = simulator.start(), 0
    for _ in range(100):
        np.testing.assert_equal(allowed := simulator.allowed(), expected(obs))
        step, real, obs, _ = simulator.step(allowed.argmax(axis=1))
        np.testing.assert_equal(step.action_mask[real], expected(step.obs)[real])
        endings += np.array([step.terminated.any(), step.truncated.any()])
    simulator.close()
    assert endings.all() and any("masks were used" in note for note in simulator.notes())


def test_taxis_masks_are_those_of_its_states():
    taxi, rng = gymnasium.make("Taxi-v4").unwrapped, np.random.default_rng(0)
    _, simulator = opened("Taxi-v4")
    obs = simulator.start()
    for _ in range(250):
        np.testing.assert_equal(simulator.allowed()[0], taxi.action_mask(obs[0]))
        step, _, obs, _ = simulator.step(rng.choice(np.flatnonzero(simulator.allowed()), 1))
        np.testing.assert_equal(step.action_mask[0], taxi.action_mask(step.obs[0]))


class Gives(gymnasium.Env):
    """Gives its mask only after a step."""

    observation_space = action_space = Discrete(2)

    def __init__(self, mask, lock=None):
        self.mask, self.lock = mask, lock

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 0.0, False, False, {"action_mask": self.mask}


@pytest.mark.parametrize("lock", [None, threading.Lock()], ids=["copied", "uncopied"])
def test_all_is_allowed_until_a_mask_comes(lock):
    _, simulator = opened(Gives([0.0, 1.0], lock))
    simulator.start()
    assert simulator.allowed().tolist() == [[True, True]]
    assert "none came" in simulator.notes()[0]
    simulator.step(np.array([0]))
    assert simulator.allowed().tolist() == [[False, True]]


@pytest.mark.parametrize(
    ("mask", "fault"),
    [
        ([1, 1, 1], r"shape is \(3,\)"),
        ([0, -np.inf], "must hold 1"),
        ([np.nan, 1], "must hold 1"),
        (["a", "b"], "must hold 1"),
        ([1, [0]], "does not fit"),
        ([0, 0], "allows no action"),
    ],
)
def test_a_bad_mask_is_refused_unless_masks_are_ignored(mask, fault):
    _, simulator = opened(Gives(mask))
    simulator.start()
    with pytest.raises(InputError, match=f"{fault}.*env.action_mask=false"):
        simulator.step(np.array([0]))

    env, simulator = opened(Gives(mask), action_mask="false")
    simulator.start()
    assert simulator.step(np.array([0])).step.action_mask is None
    assert not env.task.masked and simulator.allowed() is None
    assert "ignored" in simulator.notes()[0]


def test_masks_that_the_code_does_not_show_stop_the_run_until_they_are_asked_for():
    unasked, asked = (opened(Hidden, **settings)[1] for settings in ({}, {"action_mask": True}))
    unasked.start(), asked.start()

    with pytest.raises(InputError, match=r"env\.action_mask=true"):
        unasked.step(np.array([1]))
    assert asked.step(np.array([1])).step.action_mask.tolist() == [[False, True]]


def test_a_combination_is_allowed_if_all_its_parts_are():
    space, parts = Choices(MultiDiscrete([2, 3, 2])), ([1, 1], [0, 1, 1], [1, 0])
    expected = [all(flags) for flags in itertools.product(*parts)]

    for mask in (parts, np.concatenate(parts), np.reshape(expected, (2, 3, 2))):
        assert allowed_by(mask, space).tolist() == expected
    for mask in (parts[:2], expected, ([1, 1], [0, 0, 0], [1, 0])):
        with pytest.raises(InputError, match="mask"):
            allowed_by(mask, space)
