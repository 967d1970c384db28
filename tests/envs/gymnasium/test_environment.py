import itertools
import sys

import cloudpickle
import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TimeLimit, TransformReward

from leadline.core.settings import parse_settings
from leadline.envs.gymnasium import environment
from leadline.envs.gymnasium.environment import GymnasiumEnvironment
from leadline.envs.gymnasium.recipes import maker_of
from leadline.envs.gymnasium_deep_sea import ID, GymnasiumDeepSea
from leadline.errors import InputError
from leadline.identity.known import Known


class Counter(gymnasium.Env):
    """Counts steps, pays its action, and reports success from the count `goal` on."""

    def __init__(self, goal=99):
        self.observation_space, self.action_space = Discrete(50), Discrete(2, start=5)
        self.goal, self.price, self.count, self.open = goal, 1.0, 0, True

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return 0, {}

    def step(self, action):
        assert action in self.action_space
        self.count += 1
        return self.count, self.price * action, False, False, {"success": self.count >= self.goal}

    def close(self):
        self.open = False


def play(env, rounds, actors=None, seed=0):
    """Each actor's real transitions under action 1, as (first, obs, successor, *rest of step)."""
    actors = actors or env.actors or 1
    simulator = env.open(seed, actors)
    obs, first, seen = simulator.start(), np.ones(actors, bool), [[] for _ in range(actors)]
    for _ in range(rounds):
        advance = simulator.step(np.ones(actors, np.int32))
        for actor in np.flatnonzero(advance.real):
            seen[actor].append(tuple(x[actor].tolist() for x in (first, obs, *advance.step[:5])))
        obs, first = advance.obs, advance.first
    simulator.close()
    return seen


def assert_counts_to(limit, seen, goal=99):
    episode = [(i == 0, i, i + 1, 6, False, i + 1 == limit, i + 1 == goal) for i in range(limit)]
    assert len(seen) > 2 * limit
    assert seen == list(itertools.islice(itertools.cycle(episode), len(seen)))


@pytest.fixture
def register(monkeypatch):
    def register(entry_point):
        spec = gymnasium.envs.registration.EnvSpec("Mine-v0", entry_point)
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)
        return spec.id

    return register


def test_a_single_instance_stores_no_reset_as_a_successor_and_is_left_untouched():
    counter = Counter(goal=2)
    env = GymnasiumEnvironment(source=TimeLimit(counter, 3))
    assert_counts_to(3, play(env, 10)[0], goal=2)
    assert (env.title, env.actors, env.portable, counter.open) == ("Counter", 1, True, True)
    assert counter.count == 0


@pytest.mark.parametrize("goal", [2, 3])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_no_autoreset_mode_stores_a_reset_as_a_successor(mode, goal):
    makers = [lambda n=n: TimeLimit(Counter(goal), n) for n in (3, 2, 40)]
    vector = SyncVectorEnv(makers, autoreset_mode=mode)
    # A later vector environment overwrites the metadata that the first one shares with it.
    SyncVectorEnv(makers)
    seen = play(GymnasiumEnvironment(source=vector, max_episode_steps=4), 20)
    for limit, transitions in zip((3, 2, 4), seen, strict=True):
        assert_counts_to(limit, transitions, goal)
    assert not vector.closed


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.slow
def test_copies_in_other_processes_behave_alike(mode):
    def make():
        return gymnasium.make("leadline.envs.gymnasium_deep_sea:leadline/DeepSea-v0", size=3)

    vector = AsyncVectorEnv([make], context="spawn", autoreset_mode=mode)
    try:
        seen = play(GymnasiumEnvironment(source=vector), 8)[0]
    finally:
        vector.close()
    assert seen[:6] == play(GymnasiumEnvironment(source=make()), 6)[0]


@pytest.mark.parametrize("limit", [0, 9])
def test_a_native_vector_environment_gives_only_true_transitions(limit):
    vector = gymnasium.make_vec("CartPole-v1", 3)
    env = GymnasiumEnvironment(source=vector, max_episode_steps=limit)
    assert (env.actors, env.rules.limit) == (3, limit or np.inf)
    for transitions in play(env, 60):
        begins = True
        for first, obs, successor, reward, terminated, truncated, _ in transitions:
            assert (first, reward) == (begins, 1)
            assert successor[0] == pytest.approx(obs[0] + 0.02 * obs[1], abs=1e-6)
            begins = terminated or truncated
        assert sum(first for first, *_ in transitions) >= 5


@pytest.mark.parametrize("name", ["FrozenLake-v1", "Blackjack-v1", "Acrobot-v1", "CliffWalking-v1"])
def test_every_episode_ends_whatever_the_spaces(name, monkeypatch):
    monkeypatch.setattr(environment, "FALLBACK_LIMIT", 1000)
    limit = gymnasium.spec(name).max_episode_steps or 1000
    assert any(step[4] or step[5] for step in play(GymnasiumEnvironment(source=name), limit)[0])


def test_settings_reach_an_environment_made_by_id():
    env = GymnasiumEnvironment(
        source="FrozenLake-v1", options='{"map_name": "8x8", "is_slippery": false}',
        max_episode_steps=150,
    )  # fmt: skip
    assert env.task.observations.shape == (64,)
    assert [step[5] for step in play(env, 150)[0]] == [False] * 149 + [True]


@pytest.mark.parametrize("source", [Counter(1), SyncVectorEnv([lambda: Counter(1)])])
def test_a_return_can_define_success(source):
    for needed, goal in [(18, 3), (19, 99)]:
        env = GymnasiumEnvironment(source=source, max_episode_steps=3, success_return=needed)
        assert_counts_to(3, play(env, 10)[0], goal)


def test_a_return_that_defines_success_must_be_finite():
    with pytest.raises(InputError, match=r"env\.success_return"):
        parse_settings(GymnasiumEnvironment, {"success_return": "nan"}, "env")


def test_an_id_registered_in_a_script_travels_without_the_registry(register):
    env = GymnasiumEnvironment(source=register(Counter), max_episode_steps=3)
    del gymnasium.registry["Mine-v0"]
    copy = cloudpickle.loads(cloudpickle.dumps(env))
    assert len({jax.tree.structure(copy), jax.tree.structure(env)}) == 1
    for transitions in play(copy, 10, actors=2):
        assert_counts_to(3, transitions)


def test_draws_depend_on_seed_actor_and_episode_but_not_on_company():
    env = GymnasiumEnvironment(source="gymnasium.envs:CartPole-v1")
    runs = [play(env, 30, actors=2, seed=seed) for seed in range(4)]
    starts = [tuple(step[1]) for run in runs for actor in run for step in actor if step[0]]
    assert len(set(starts)) == len(starts) > 16
    assert play(env, 30, actors=1, seed=3)[0] == runs[3][0]


@pytest.mark.slow
def test_the_checksum_follows_code_and_parameters_but_not_play():
    def checksum(source):
        return GymnasiumEnvironment(source=source).checksum

    def typed_at_a_prompt(prize):
        scope = {"Counter": Counter}
        exec(f"class Mine(Counter):\n def step(self, a): return 0, {prize}, 0, 0, {{}}", scope)
        return scope["Mine"]()

    dearer = Counter()
    dearer.price = 2.0
    sources = [
        *(Counter(), Counter(goal=3), dearer, TimeLimit(Counter(), 3), TimeLimit(Counter(), 4)),
        *(TransformReward(Counter(), lambda r, k=k: k * r) for k in (2, 3)),
        *(typed_at_a_prompt(1), typed_at_a_prompt(2)),
        *(SyncVectorEnv([lambda goal=goal: Counter(goal)]) for goal in (1, 2)),
        *(gymnasium.make("FrozenLake-v1", is_slippery=flag) for flag in (True, False)),
        *(gymnasium.make("CartPole-v1"), gymnasium.make_vec("CartPole-v1", 2)),
        gymnasium.make_vec("CartPole-v1", 2, "sync"),
    ]
    before = [checksum(source) for source in sources]
    for source in sources:
        play(GymnasiumEnvironment(source=source), 5)
    assert len(set(before)) == len(sources)
    assert [checksum(source) for source in sources] == before
    assert checksum(Counter()) == before[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"source": "CartPol-v1"}, "CartPole"),
        ({"source": "absent_module:Env-v0"}, "absent_module"),
        ({"source": "CartPole-v1", "options": "{size: 3}"}, "not a JSON object"),
        ({"source": "CartPole-v1", "options": '{"size": 3}'}, "env.options.*size"),
        ({"source": Counter(), "options": '{"goal": 3}'}, "applies to an ID"),
        ({"source": 5}, "not a Gymnasium environment"),
        ({"source": lambda: "CartPole-v1"}, "not a Gymnasium environment"),
        ({"source": sys.exit}, "called sys.exit"),
        ({"source": gymnasium.Env()}, "observation_space"),
    ],
)
def test_what_cannot_run_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        GymnasiumEnvironment(**settings)


@pytest.mark.parametrize(
    ("method", "answer", "message"),
    [
        ("reset", 0, "reset must return"),
        ("step", None, "returned 1 value"),
        ("step", (0, 1.0, False, {}), "returned 4 values"),
        ("step", (0, np.nan, False, False, {}), "reward nan"),
        ("step", (50, 0, False, False, {}), "out of range"),
    ],
)
def test_a_faulty_environment_is_told_what_it_did(method, answer, message):
    counter = Counter()
    setattr(counter, method, lambda *_, **__: answer)
    with pytest.raises(InputError, match=message):
        play(GymnasiumEnvironment(source=counter), 1)


OWN_ENV = """
import gymnasium
class Mine(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None): return 0, {}
    def step(self, action): return 0, 7.0, True, False, {}
"""
OWN_WRAPPER = """
import gymnasium
class Scaled(gymnasium.RewardWrapper):
    def reward(self, reward): return 3 * reward
"""


def test_a_users_environment_and_wrapper_travel_without_their_files(tmp_path, monkeypatch):
    modules = {"own_env": OWN_ENV, "own_wrapper": OWN_WRAPPER}
    for name, text in modules.items():
        (tmp_path / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    specs = gymnasium.envs.registration
    wrappers = (specs.WrapperSpec("Scaled", "own_wrapper:Scaled", {}),)
    spec = specs.EnvSpec("Own-v0", "own_env:Mine", additional_wrappers=wrappers)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    job = cloudpickle.dumps(GymnasiumEnvironment(source=spec.id))
    for name in modules:
        (tmp_path / f"{name}.py").unlink()
        del sys.modules[name]
    assert play(cloudpickle.loads(job), 1)[0][0][3] == 21


@pytest.mark.parametrize("source", ["CartPole-v1", ID])
def test_installed_environments_travel_by_reference(source):
    assert not Known.of(maker_of(source)).is_users


def build(source, **settings):
    parsed = parse_settings(GymnasiumEnvironment, settings, "env")
    return GymnasiumEnvironment(source=source, **parsed)


@pytest.mark.parametrize("given", ["8", "8.0", 8.0, 8])
def test_a_whole_hardness_arrives_as_an_int(given):
    env = build(ID, hardness=given)
    assert (type(env.hardness), env.task.observations.shape) == (int, (65,))
    assert [step[4] for step in play(env, 8)[0]] == [False] * 7 + [True]


class Corridor(Counter):
    def __init__(self, length, prize=1):
        super().__init__(goal=length)
        self._end, self._pay = length - 1, prize
        self.walls = []
        for _ in range(length):
            self.walls.append(0)


def test_hardness_alone_leaves_the_checksum_of_an_id_alone(register):
    families = [
        (ID, "size", ""),
        (ID, "size", '{"stochastic": true}'),
        (register(Corridor), "length", ""),
        ("Mine-v0", "length", '{"prize": 2}'),
    ]
    checksums = [
        {build(source, hardness=n, hardness_option=key, options=options).checksum for n in (3, 5)}
        for source, key, options in families
    ]
    assert [len(found) for found in checksums] == [1] * 4
    assert len(set.union(*checksums)) == 4


def test_hardness_alone_leaves_the_checksum_of_an_instance_alone():
    makers = [
        *(lambda n, seed=seed: GymnasiumDeepSea(n, mapping_seed=seed) for seed in (1, 2)),
        *(lambda n, limit=limit: TimeLimit(GymnasiumDeepSea(n), limit) for limit in (8, 9)),
        lambda n: gymnasium.make(ID, size=n),
    ]
    checksums = [{build(make(n), hardness=n).checksum for n in (3, 5)} for make in makers]
    assert [len(found) for found in checksums] == [1] * 5
    assert len(set.union(*checksums)) == 5
    assert build(Counter(), hardness=2.5).hardness == 2.5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *(({"hardness": bad}, "cannot be used") for bad in ("deep", "nan", -1, True)),
        ({"hardness": 3, "options": '{"size": 4}'}, "both set 'size'"),
        ({"hardness": 3, "hardness_option": "depth"}, "hardness_option='depth'"),
    ],
)
def test_a_hardness_that_cannot_be_used_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        build(ID, **settings)
