"""Leadline's simulators against a plain Gymnasium loop that plays the same actions."""

import functools
import random

import ale_py  # noqa: F401
import gymnasium
import minigrid.wrappers
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.registration import WrapperSpec
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from support import slow_except

from leadline.config.building import build_env
from leadline.core.global_random import OwnGlobalRandom
from leadline.core.keys import host_stream
from leadline.envs.gymnasium.environment import GymnasiumEnvironment
from leadline.envs.gymnasium.spaces import Codec

BOXES = ["CartPole-v1", "MountainCar-v0", "Acrobot-v1"]
OTHERS = ["FrozenLake-v1", "FrozenLake8x8-v1", "Taxi-v4", "Blackjack-v1", "CliffWalkingSlippery-v1"]
ON_ANY = [
    ("NormalizeReward", {}),
    ("ClipReward", {"min_reward": -0.5, "max_reward": 0.5}),
    ("StickyAction", {"repeat_action_probability": 0.3}),
    ("TimeLimit", {"max_episode_steps": 17}),
    ("DelayObservation", {"delay": 0}),
]
ON_BOXES = [
    ("NormalizeObservation", {}),
    ("FrameStackObservation", {"stack_size": 3}),
    ("MaxAndSkipObservation", {"skip": 4}),
    ("DelayObservation", {"delay": 2}),
    ("TimeAwareObservation", {}),
    ("FlattenObservation", {}),
]


def first_seed(seed):
    return int(host_stream(seed, "episodes").generate_state(1)[0]) >> 1


def plain_loop(env, seed, actions):
    encode, steps = Codec.of(env).encode, []
    obs = encode(env.reset(seed=seed)[0])
    for action in actions:
        after, reward, terminated, truncated, _ = env.step(int(action))
        steps.append((obs, encode(after), np.float32(reward), bool(terminated), bool(truncated)))
        obs = encode(env.reset()[0]) if terminated or truncated else steps[-1][1]
    return steps


def leadlines(env, seed, actions):
    """Each actor's real steps, where actor i takes `actions[i]` in order."""
    steps = [[] for _ in actions]
    with OwnGlobalRandom():
        simulator = env.open(seed, len(actions))
        obs = simulator.start()
        while max(map(len, steps)) < actions.shape[1]:
            advance = simulator.step(actions[np.arange(len(actions)), list(map(len, steps))])
            for i in np.flatnonzero(advance.real):
                steps[i].append((obs[i], *(x[i] for x in advance.step[:4])))
            obs = advance.obs
    return steps


def random_task(case):
    rng = random.Random(case)
    name = rng.choice(BOXES + OTHERS)
    stack = rng.sample(ON_ANY + ON_BOXES * (name in BOXES), rng.randrange(4))
    # TimeAwareObservation needs the environment's spec, which only some wrappers pass on.
    stack.sort(key=lambda wrapper: wrapper[0] != "TimeAwareObservation")
    if "NormalizeObservation" in dict(stack):  # Its statistics are in float32, as Box's bounds are.
        stack = [wrapper for wrapper in stack if wrapper[0] != "TimeAwareObservation"]

    def make():
        env = gymnasium.make(name, disable_env_checker=True)
        for wrapper, arguments in stack:
            env = getattr(wrappers, wrapper)(env, **arguments)
        return env

    return name, stack, make


@pytest.mark.parametrize("case", slow_except(range(60), *range(20)))
def test_any_way_of_giving_a_wrapped_environment_plays_as_gymnasium_does(case, monkeypatch):
    name, stack, make = random_task(case)
    way = ("registered", "setting", "function", "instance")[case % 4]
    source, settings = {"function": make, "instance": make()}.get(way, name), {}
    if way == "setting":
        settings["wrappers"] = [{"name": wrapper, **arguments} for wrapper, arguments in stack]
    if way == "registered":
        specs = [WrapperSpec(w, f"gymnasium.wrappers:{w}", arguments) for w, arguments in stack]
        spec = vars(gymnasium.spec(name)) | {"id": "Mine-v0", "additional_wrappers": tuple(specs)}
        spec = {k: v for k, v in spec.items() if k not in ("namespace", "name", "version")}
        monkeypatch.setitem(gymnasium.registry, "Mine-v0", type(gymnasium.spec(name))(**spec))
        source, make = "Mine-v0", functools.partial(gymnasium.make, "Mine-v0")
    env = build_env(GymnasiumEnvironment, source, settings)
    actions = np.random.default_rng(case).integers(env.task.actions, size=(1, 250))

    (ours,) = leadlines(env, case, actions)

    np.testing.assert_equal(ours, plain_loop(make(), first_seed(case), actions[0]))


@pytest.mark.parametrize("case", slow_except(range(12), *range(6)))
def test_each_copy_in_a_vector_plays_as_it_would_alone(case):
    _, _, make = random_task(100 + case)
    vector = SyncVectorEnv([make] * 3, autoreset_mode=list(AutoresetMode)[case % 3])
    env = build_env(
        GymnasiumEnvironment, wrappers.vector.DictInfoToList(vector) if case % 2 else vector, {}
    )
    actions = np.random.default_rng(case).integers(env.task.actions, size=(3, 120))

    for actor, ours in enumerate(leadlines(env, case, actions)):
        alone = plain_loop(make(), first_seed(case) + actor, actions[actor, : len(ours)])
        np.testing.assert_equal(ours, alone)


def doorkey():
    return minigrid.wrappers.ImgObsWrapper(
        gymnasium.make("MiniGrid-DoorKey-8x8-v0", max_steps=1200)
    )


def breakout():
    return gymnasium.make("ALE/Breakout-v5", obs_type="ram")


@pytest.mark.parametrize("make", [doorkey, breakout])
@pytest.mark.parametrize("way", slow_except(["function", "instance"], "function"))
def test_games_that_end_their_own_episodes_play_as_gymnasium_does(make, way):
    env = build_env(GymnasiumEnvironment, make if way == "function" else make(), {})
    actions = np.random.default_rng(0).integers(3, size=(1, 1300 if make is doorkey else 500))

    (ours,) = leadlines(env, 0, actions)

    np.testing.assert_equal(ours, plain_loop(make(), first_seed(0), actions[0]))
    assert any(terminated or truncated for *_, terminated, truncated in ours)
