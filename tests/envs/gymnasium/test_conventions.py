"""Environments as people write them, each with the answer that a plain loop gives."""

import contextlib
import functools
import logging
import random
from pathlib import Path

import equinox as eqx
import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.spaces import Dict, Discrete, MultiBinary
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from simulators import Long, OneStep
from support import outcomes, setup_for, slow_except
from toys import Drifter

import leadline
from leadline.config.building import build_env
from leadline.core.global_random import OwnGlobalRandom
from leadline.envs.gymnasium.environment import GymnasiumEnvironment


def play(source, steps, choose=lambda allowed: 0, **settings):
    """The mean reward, and the simulator's own diagnostics."""
    env = build_env(GymnasiumEnvironment, source, settings)
    with OwnGlobalRandom():
        simulator, actors = env.open(0, env.actors or 1), env.actors or 1
        simulator.start()
        moves = (np.full(actors, choose(simulator.allowed())) for _ in range(steps))
        rewards = [x.step.reward[x.real] for x in map(simulator.step, moves)]
        simulator.close()
    return np.concatenate(rewards).mean(), simulator.drain()


class Torso(eqx.nn.Linear):
    def __init__(self, shape, key):
        super().__init__(shape[0], 4, key=key)


class Tempting(OneStep):
    """Action 1 is forbidden, and pays 10."""

    def reward(self, action):
        return 10.0 if action else 1.0


class ByMethod(Tempting):
    def action_masks(self):
        return [True, False]


class InInfo(Tempting):
    def reset(self, *, seed=None, options=None):
        return 0, {"mask": np.array([1, 0])}


class InObservation(Tempting):
    observation_space = Dict(obs=Discrete(2), mask=MultiBinary(2))

    def reset(self, *, seed=None, options=None):
        return {"obs": 0, "mask": np.int8([1, 0])}, {}

    def step(self, action):
        return self.reset()[0], self.reward(action), True, False, {}


class Segmenting(Tempting):
    def reset(self, *, seed=None, options=None):
        return 0, {"mask": np.zeros((8, 8))}


def last_allowed(allowed):
    return 1 if allowed is None else np.flatnonzero(allowed[0])[-1]


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
@pytest.mark.parametrize(
    ("kind", "best"), [(ByMethod, 1), (InInfo, 1), (InObservation, 1), (Segmenting, 10)]
)
def test_masks_are_read_as_other_libraries_give_them(kind, best, mode):
    source = (
        SyncVectorEnv([kind] * 2, autoreset_mode=mode) if mode else wrappers.TimeLimit(kind(), 9)
    )

    assert play(source, 10, last_allowed)[0] == best


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        (wrappers.TimeLimit(Long(), 5), {"max_episode_steps": 20}, "cuts its episodes at 5"),
        (lambda: gymnasium.make("FrozenLake-v1"), {"max_episode_steps": 200}, "episodes at 100"),
        ("FrozenLake-v1", {"hardness_option": "map_name"}, "Set that too"),
        ("FrozenLake-v1", {"max_episode_steps": 5, "options": '{"max_episode_steps": 9}'}, "also"),
        ("FrozenLake-v1", {"reset_options": "level=3"}, "reset_options=.* not a JSON object"),
        (gymnasium.make_vec("CartPole-v1", 2), {"reset_options": '{"low": 0}'}, "cannot reach"),
    ],
)
def test_a_setting_that_would_have_no_effect_is_refused(source, settings, message):
    with pytest.raises(leadline.InputError, match=message):
        build_env(GymnasiumEnvironment, source, settings)


def test_a_preset_that_would_have_no_effect_is_refused():
    with pytest.raises(leadline.InputError, match="none of the settings of tuned"):
        setup_for(Drifter, "cartpole", "tuned")


@pytest.mark.parametrize(
    ("agent", "env", "setting", "more"),
    [
        ("scout-dqn", "cartpole", {"agent.target_period": 7}, {}),
        ("dqn", "cartpole", {"agent.target_period": 7}, {"agent.target_rate": 0.1}),
        ("hyper-agent", "cartpole", {"agent.row_learning_rate": 0.5}, {}),
        ("prior-dqn", "deep-sea", {"agent.normalise_observations": True}, {}),
        ("dqn", "cartpole", {"agent.hidden_sizes": "7"}, {"agent.network": Torso}),
        ("prior-dqn", "cartpole", {"agent.activation": "gelu"}, {"agent.network": Torso}),
    ],
)
def test_a_setting_that_the_agent_would_ignore_is_refused(agent, env, setting, more):
    setup_for(agent, env, None, more)
    with pytest.raises(leadline.InputError, match=f"{min(setting)} would have no effect"):
        setup_for(agent, env, None, setting | more)


def test_the_kernel_is_refused_a_gpu(tmp_path):
    study = {"agent": "prior-dqn", "env": "deep-sea", "engine": "kernel"}
    with pytest.raises(leadline.InputError, match="kernel cannot use a GPU"):
        leadline.estimate(study, device="gpu", out=tmp_path)


@pytest.mark.slow
def test_what_was_set_inside_a_vectors_processes_is_in_its_copy_and_its_identity():
    vector = AsyncVectorEnv([functools.partial(Long, 3)] * 2, context="spawn")
    before = setup_for(Drifter, vector).config.id
    vector.set_attr("length", 5)

    env = build_env(GymnasiumEnvironment, vector, {})
    with OwnGlobalRandom(), contextlib.closing(env.open(0, 2)) as simulator:
        simulator.start()
        ends = [simulator.step(np.zeros(2, int)).step.terminated.all() for _ in range(5)]

    assert ends == [False] * 4 + [True] and setup_for(Drifter, vector).config.id != before
    vector.close()


def test_returns_have_one_step_where_resets_would_cut_them_short():
    vector = gymnasium.make_vec("CartPole-v1", 2)

    assert setup_for("scout-dqn", vector).agent.n_step == 1
    with pytest.raises(leadline.InputError, match="SAME_STEP"):
        setup_for("dqn", vector, None, {"agent.n_step": 3})


class Ordered(OneStep):
    def reset(self, *, seed=None, options=None):
        self.pay = options.pop("pay")
        return 0, {}

    def reward(self, action):
        return self.pay


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_every_reset_gets_the_options(mode):
    source = SyncVectorEnv([Ordered], autoreset_mode=mode) if mode else Ordered

    assert play(source, 9, reset_options='{"pay": 3}')[0] == 3


class Reseeding(OneStep):
    def __init__(self, way):
        self.way, self.seeds = way, 0

    def reset(self, *, seed=None, options=None):
        self.seeds += seed is not None
        if self.way in ("python", "numpy"):
            self.rng = random if self.way == "python" else np.random
            self.rng.seed(seed)
        elif self.way == "new" or (self.way == "once" and seed is not None):
            self.rng = np.random.default_rng(seed)
        self.pay = self.rng.random()
        return 0, {}

    def reward(self, action):
        assert self.way != "once" or self.seeds == 1
        return self.pay


@pytest.mark.parametrize("in_a_vector", [False, True])
@pytest.mark.parametrize("way", ["python", "numpy", "new", "once"])
def test_a_reset_that_seeds_from_the_system_repeats_all_the_same(way, in_a_vector):
    make = functools.partial(Reseeding, way)
    first, second = (play(SyncVectorEnv([make]) if in_a_vector else make, 400)[0] for _ in range(2))

    # 200 uniform draws have a mean within 0.02 of a half, give or take.
    assert first == second == pytest.approx(0.5, abs=0.1)


class Harder(OneStep):
    """Pays 1 for 50 episodes, and then 0.1. It counts them in one of three places."""

    in_the_class = 0

    def __init__(self, place):
        self.place, self.in_itself, self.nested = place, 0, {"count": 0}

    def reward(self, action):
        Harder.in_the_class += 1
        self.in_itself += 1
        self.nested["count"] += 1
        count = {"class": Harder.in_the_class, "self": self.in_itself, **self.nested}[self.place]
        return 1.0 if count <= 50 else 0.1


@pytest.mark.parametrize("place", ["class", "self", "count"])
def test_evaluation_is_of_the_task_as_it_stands_and_leaves_it_so(place):
    setup = setup_for(Drifter, functools.partial(Harder, place), steps=100, eval_every=20)

    (outcome,) = outcomes(setup)

    greedy = outcome.curves["greedy_return"]
    np.testing.assert_allclose(greedy[~np.isnan(greedy)], [1, 1, 0.1, 0.1, 0.1], rtol=1e-6)
    assert outcome.score == pytest.approx(0.55)


class Logging(OneStep):
    def __init__(self, path, way):
        if way == "anew":
            Path(path).unlink(missing_ok=True)
        mode = {"file": "w", "anew": "a"}.get(way)
        self.file = Path(path).open(mode, 1) if mode else None  # noqa: SIM115
        self.handler = logging.FileHandler(path, "w") if way == "handler" else None
        self.steps = 0

    def reward(self, action):
        self.steps += 1
        print(self.steps, file=self.file or self.handler.stream, flush=self.file is None)
        return 1.0


@pytest.mark.parametrize("way", slow_except(["file", "handler", "anew"], "file"))
def test_no_other_copy_spoils_the_log_of_training(tmp_path, way):
    make = functools.partial(Logging, str(tmp_path / "log"), way)
    for reused in (0, 1):
        results = leadline.run(Drifter, make, steps=100, eval_every=50, out=tmp_path, workers=1)

        assert results.reused == reused
        assert (tmp_path / "log").read_text().split() == [str(n) for n in range(1, 101)]


@pytest.mark.parametrize("limit", [0, 4])
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    "way", slow_except(["outside", "inside", "async", "async inside"], "outside", "inside")
)
def test_a_vectors_raw_returns_are_those_of_its_episodes(way, mode, limit):
    wrap = wrappers.RecordEpisodeStatistics if "inside" in way else lambda env: env
    kind = functools.partial(AsyncVectorEnv, context="spawn") if "async" in way else SyncVectorEnv

    def make():
        vector = kind([lambda n=n: wrap(Long(n)) for n in (3, 5)], autoreset_mode=mode)
        return vector if "inside" in way else wrappers.vector.RecordEpisodeStatistics(vector)

    if (way, mode, limit) == ("async", AutoresetMode.SAME_STEP, 4):
        with pytest.raises(leadline.InputError, match="resets only as a whole"):
            play(make, 60, max_episode_steps=limit)
        return
    total, count = play(make, 60, max_episode_steps=limit)[1]["raw_return"]

    # A copy that ends by itself may spend a step on its reset. Only a local one does so if cut.
    spent = [mode is AutoresetMode.NEXT_STEP] * 2
    spent[1] &= not (limit and "async" in way)
    lengths = np.array([3, limit or 5])
    episodes = 60 // (lengths + spent)
    assert (total, count) == (episodes @ lengths, episodes.sum())
