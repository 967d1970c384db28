"""A Python simulator is built once, seeded once and kept alive, and each seed has its own."""

import dataclasses
import functools
import random
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.utils import EzPickle
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from scipy import stats
from simulators import SEEDED, UNSEEDED, InPlace, Long, Lottery, OneStep, Warming
from support import assert_same_outcome, outcomes, setup_for, slow_except, train
from toys import Drifter

import leadline
from leadline.engines.dispatch import work
from leadline.engines.jax.simulation import abandon_paused
from leadline.engines.job import Run


def drifting(env, settings=None, **budget):
    return setup_for(Drifter, env, None, settings, **(budget or {"steps": 300}))


def with_kills(setup, kills):
    """The outcome of a run that loses its simulator after each of these slices."""
    run = Run(setup, 0)
    for index in range(10_000):
        (update,) = work([run], 0).updates
        if update.outcome:
            return update.outcome
        run = dataclasses.replace(run, saved=update.saved)
        if index in kills:
            abandon_paused([run.id])


@pytest.mark.parametrize("way", slow_except(["id", "function", "instance"], "id"))
def test_a_stateful_environment_gives_one_result_however_it_is_sliced(way, tmp_path, monkeypatch):
    log = tmp_path / "log"
    make = functools.partial(Warming, log=str(log))
    spec = gymnasium.envs.registration.EnvSpec("Warming-v0", Warming, kwargs=make.keywords)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    env = {"id": "gymnasium:Warming-v0", "function": make, "instance": make()}[way]
    setup = drifting(env, steps=3000)

    (whole,), (sliced,) = outcomes(setup), outcomes(setup, seconds=0)
    assert log.read_text().count("seeded") == 2
    killed = with_kills(setup, {3, 50, 51})

    assert (whole.score, whole.notes) == (2 / 3, ())
    assert_same_outcome(whole, sliced)
    assert_same_outcome(whole, killed)


@pytest.mark.parametrize(
    "env",
    [
        lambda: wrappers.NormalizeReward(gymnasium.make("FrozenLake-v1")),
        lambda: wrappers.RecordEpisodeStatistics(gymnasium.make("FrozenLake-v1")),
        lambda: Lottery("numpy"),
        lambda: gymnasium.make_vec("FrozenLake-v1", 1),
        "bsuite:catch_noise/0",
    ],
)
def test_replaying_the_actions_resumes_exactly(env):
    setup = drifting(env)

    assert_same_outcome(with_kills(setup, {10, 70}), outcomes(setup)[0])


def test_a_run_that_cannot_be_repeated_starts_again_and_says_so():
    outcome = with_kills(drifting(lambda: Lottery("own")), {50})

    assert outcome.env_steps == outcome.episodes_done == 300
    assert "started again" in outcome.notes[0]


@pytest.mark.parametrize("source", ["numpy", "python", "np_random"])
def test_draws_from_elsewhere_follow_the_seed_and_leave_the_users_own_alone(source):
    setup, before = drifting(Lottery(source)), np.random.get_state()

    first, second, again = (outcomes(setup, [seed])[0].score for seed in (0, 1, 0))

    assert first == again != second
    np.testing.assert_equal(np.random.get_state(), before)


def test_a_seed_owes_nothing_to_those_that_played_the_instance_before():
    env = wrappers.NormalizeReward(Lottery("np_random"))
    (alone,) = outcomes(drifting(env), [1])

    outcomes(drifting(env), [0])

    assert_same_outcome(outcomes(drifting(env), [1])[0], alone)


def test_what_was_set_on_an_instance_that_pickles_by_its_arguments_is_kept():
    class Priced(OneStep, EzPickle):
        def __init__(self):
            EzPickle.__init__(self)
            self.prices, self.engine = SimpleNamespace(each=1.0), (n for n in range(1))

        def reward(self, action):
            return self.prices.each

    env = Priced()
    env.prices.each = 7.0

    assert drifting(env).env.portable and outcomes(drifting(env))[0].score == 7
    assert "made by its constructor" in drifting(env).notes[0]


def test_an_instance_that_cannot_be_copied_is_played_as_it_is_and_says_so():
    env = Long(10)
    env.connection = (n for n in range(1))
    setup = drifting(env, steps=25)

    assert outcomes(setup, seconds=0)[0].score == 10 and env.steps == 5
    assert "cannot be copied" in setup.notes[0]


def test_an_episode_is_cut_only_by_a_limit_that_is_then_reported(monkeypatch):
    (free,) = outcomes(drifting(Long, episodes=2))
    (asked,) = outcomes(drifting(Long, {"env.max_episode_steps": 100}))
    (unended,) = outcomes(drifting(Long))
    monkeypatch.setattr("leadline.envs.gymnasium.environment.FALLBACK_LIMIT", 1200)
    (capped,) = outcomes(drifting(Long, episodes=2))

    assert (free.score, free.notes) == (1500, ())
    assert asked.score == 100 and "max_episode_steps=100 cut" in asked.notes[0]
    assert unended.score is None and unended.metrics["mean_reward_per_step"] == 1
    assert capped.score == 1200 and "after 1,200 steps" in capped.notes[0]


class Recorder(Drifter):
    def init(self, key):
        return np.zeros((4, 4), np.int32)

    def record(self, pairs, seen, key):
        return pairs.at[seen.obs[:, 0].astype(int), seen.next_obs[:, 0].astype(int)].add(1)


@pytest.mark.parametrize(
    "kind", [SyncVectorEnv, pytest.param(AsyncVectorEnv, marks=pytest.mark.slow)]
)
def test_a_last_observation_that_a_reset_overwrites_is_kept_or_refused(kind):
    options = {"context": "spawn"} if kind is AsyncVectorEnv else {}

    def make():
        return kind([InPlace], autoreset_mode=AutoresetMode.SAME_STEP, **options)

    if kind is AsyncVectorEnv:
        with pytest.raises(leadline.InputError, match="overwrites one array"):
            train(setup_for(Recorder, make, steps=30))
        return
    (update,) = train(setup_for(Recorder, make, steps=30), keep_agent=True)

    assert np.argwhere(update.agent["learner"]).tolist() == [[0, 1], [1, 2], [2, 3]]


def test_under_a_vector_normaliser_one_copy_is_cut_short_alone_or_not_at_all():
    def limited(mode):
        env = wrappers.vector.NormalizeObservation(gymnasium.make_vec("CartPole-v1", 2, mode))
        return outcomes(drifting(env, {"env.max_episode_steps": 15}, steps=600))[0]

    assert 9 < limited("sync").score < 15
    with pytest.raises(leadline.InputError, match="as a whole"):
        limited("vector_entry_point")


@pytest.mark.parametrize("vector", [None, *AutoresetMode])
def test_the_return_beneath_a_reward_wrapper_has_a_name_of_its_own(vector):
    def make():
        return wrappers.ClipReward(wrappers.RecordEpisodeStatistics(Long(10)), max_reward=0.25)

    env = SyncVectorEnv([make], autoreset_mode=vector) if vector else make
    (outcome,) = outcomes(drifting(env))

    assert (outcome.score, outcome.metrics["mean_raw_return"]) == (2.5, 10)


@pytest.mark.parametrize(
    "given",
    [
        'TimeLimit{"max_episode_steps": 8}, gymnasium.wrappers:ClipReward{"max_reward": 0.5}',
        '[{"name": "TimeLimit", "max_episode_steps": 4}]',
        [{"name": "gymnasium.wrappers.TimeLimit", "max_episode_steps": 4}],
        [
            functools.partial(wrappers.TimeLimit, max_episode_steps=2),
            lambda env: wrappers.TransformReward(env, lambda r: 2 * r),
        ],
    ],
)
def test_wrappers_can_be_typed_written_or_passed(given):
    assert outcomes(drifting(Long, {"env.wrappers": given}))[0].score == 4


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("NormaliseReward", "nearest is 'NormalizeReward'"),
        ("nowhere:Wrapper", "cannot be imported"),
        ("TimeLimit", "env.wrappers.*max_episode_steps"),
        ("TimeLimit(5)", "as JSON"),
        ("TimeLimit{5}", "env.wrappers"),
    ],
)
def test_a_wrapper_that_cannot_be_used_is_refused(given, message):
    with pytest.raises(leadline.InputError, match=message):
        drifting(Long, {"env.wrappers": given})


def test_a_function_that_makes_only_one_environment_cannot_serve_two_actors():
    env = Long()

    with pytest.raises(leadline.InputError, match="same Long every time"):
        outcomes(drifting(lambda: env, {"agent.actors": 2}))


def test_the_raw_return_counts_episodes_that_were_cut_short():
    env = wrappers.RecordEpisodeStatistics(Long(50))

    (outcome,) = outcomes(drifting(env, {"env.max_episode_steps": 10}))

    assert outcome.score == outcome.metrics["mean_raw_return"] == 10


@pytest.mark.parametrize(("limit", "steps"), [(0, 50), (20, 5)])
def test_a_registered_frame_skip_lies_outside_the_time_limit(limit, steps, monkeypatch):
    specs = gymnasium.envs.registration
    stack = tuple(
        specs.WrapperSpec(name, f"gymnasium.wrappers:{name}", arguments)
        for name, arguments in (
            ("TimeAwareObservation", {}),
            ("MaxAndSkipObservation", {"skip": 4}),
        )
    )
    car = gymnasium.spec("MountainCar-v0").entry_point
    spec = specs.EnvSpec("Skip-v0", car, max_episode_steps=200, additional_wrappers=stack)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)

    (outcome,) = outcomes(
        drifting("gymnasium:Skip-v0", {"env.max_episode_steps": limit}, episodes=2)
    )

    assert (outcome.env_steps, bool(outcome.notes)) == (2 * steps, bool(limit))


def test_an_error_in_closing_loses_no_result(caplog):
    class Stuck(OneStep):
        def close(self):
            if self._np_random:
                raise OSError("busy")

    assert outcomes(drifting(Stuck))[0].score == 1 and "failed to close" in caplog.text


def paying(draw):
    return wrappers.TransformReward(OneStep(), lambda _: draw())


@pytest.mark.parametrize("draw", [random.random, np.random.normal, stats.norm.rvs, UNSEEDED.random])
@pytest.mark.slow
def test_a_generator_that_is_copied_with_the_code_follows_the_seed(draw):
    first, second, again = (outcomes(drifting(paying(draw)), [seed])[0] for seed in (0, 1, 0))

    assert first.score == again.score != second.score and not first.notes


def test_a_generator_that_the_user_seeded_is_left_alone():
    (outcome,) = outcomes(drifting(paying(SEEDED.random)), [1])

    assert outcome.score == pytest.approx(np.random.default_rng(0).random(300).mean())
