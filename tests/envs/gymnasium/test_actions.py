"""MultiDiscrete actions."""

import itertools
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete, MultiDiscrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import leadline
from leadline.config.building import build_env
from leadline.core.global_random import OwnGlobalRandom
from leadline.envs.gymnasium.environment import GymnasiumEnvironment
from leadline.envs.gymnasium.spaces import Codec


class Dials(gymnasium.Env):
    """Pays the number that its two dials show."""

    observation_space, action_space = Discrete(1), MultiDiscrete([2, 3], start=[1, 4])

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return 0, (10 * action[0] + action[1]) / 10, True, False, {}


@pytest.mark.parametrize("seed", range(8))
def test_combinations_are_numbered_as_a_product_lists_them(seed):
    rng, shape = np.random.default_rng(seed), [(1,), (3,), (2, 2), (5,)][seed % 4]
    sizes, starts = rng.integers(1, 5, shape), rng.integers(-3, 3, shape)
    space = MultiDiscrete(sizes, [np.int64, np.int8][seed // 4], start=starts)
    codec = pickle.loads(pickle.dumps(Codec.from_spaces(Discrete(2), space)))
    codec = Codec.from_json(codec.to_json())
    listed = list(itertools.product(*map(range, starts.ravel(), (starts + sizes).ravel())))

    actions = [codec.action(index) for index in range(codec.task.actions)]

    assert [tuple(action.ravel()) for action in actions] == listed
    assert all(action in space and action.dtype == space.dtype for action in actions)
    assert [codec.index(action.tolist()) for action in actions] == list(range(len(listed)))


@pytest.mark.parametrize("action", [[0, 4], [1], 3, [1.0, 4.0], None, [1, [4]]])
def test_an_action_outside_the_space_is_refused(action):
    with pytest.raises(leadline.InputError, match="not one of MultiDiscrete"):
        Codec.of(Dials()).index(action)


def test_the_limit_is_1024_combinations():
    assert Codec.from_spaces(Discrete(2), MultiDiscrete([2] * 10)).actions == 1024
    for sizes in ([25, 41], [2**32, 2**32], [3] * 100_000):
        with pytest.raises(leadline.InputError, match="more than 1,024 combinations"):
            Codec.from_spaces(Discrete(2), MultiDiscrete(sizes))


@pytest.mark.parametrize("vector", [False, True])
def test_each_actor_turns_its_own_dials(vector):
    source = SyncVectorEnv([Dials] * 3, autoreset_mode=AutoresetMode.SAME_STEP) if vector else Dials
    with OwnGlobalRandom():
        simulator = build_env(GymnasiumEnvironment, source, {}).open(0, 3)
        simulator.start()
        step = simulator.step(np.array([0, 2, 4])).step

    np.testing.assert_allclose(step.reward, [1.4, 1.6, 2.5])


@pytest.mark.slow
def test_a_saved_agent_answers_with_the_best_combination(tmp_path):
    settings = {"agent.learning_starts": 50, "agent.update_period": 1, "agent.learning_rate": 0.01}
    results = leadline.run(
        "dqn", Dials, settings=settings, steps=2000, out=tmp_path, keep_agents=True, workers=1
    )

    assert leadline.evaluate(results.agents[0], Dials, episodes=2).score == pytest.approx(2.6)
    agent = leadline.Explorer.load(results.agents[0])
    assert agent.act(0, explore=False).tolist() == [2, 6]
    agent.observe(0, agent.act(0), 1.0, None, True)
