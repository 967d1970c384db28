"""MultiDiscrete and Box actions."""

import itertools
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete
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


@pytest.mark.parametrize(
    ("space", "shape"),
    [
        (MultiDiscrete([2] * 10), (1024,)),
        (MultiDiscrete([25, 41]), (2, 41)),
        (MultiDiscrete([3] * 1000), (1000, 3)),
        (Box(-2, 2, (1,)), (5,)),
        (Box(-2, 2, ()), (5,)),
        (Box(np.float32([0.1, -3, 7]), np.float32([0.7, 9, 7])), (3, 5)),
        (Box(0, 1, (2, 3), np.float64), (6, 5)),
        (Box(-1, 8, (2,), np.int32), (2, 10)),
        (Box(0, 1000, (1,), np.int64), (1001,)),
    ],
)
def test_every_choice_lies_in_the_space_and_is_known_again(space, shape):
    codec = Codec.from_json(Codec.from_spaces(Discrete(2), space).to_json())
    task, rng = codec.task, np.random.default_rng(0)
    space.seed(0)

    assert task.mask_shape == shape
    for _ in range(20):
        chosen = rng.integers(task.action_sizes or task.actions, size=task.action_shape)
        assert codec.action(chosen) in space
        np.testing.assert_array_equal(codec.index(codec.action(chosen)), chosen)
        assert codec.action(codec.index(space.sample())) in space


def test_a_box_is_offered_from_bound_to_bound_and_an_action_between_goes_to_the_nearest():
    codec = Codec.from_spaces(Discrete(2), Box(np.float32([0, -2]), np.float32([1, 2])))

    assert codec.action([0, 4]).tolist() == [0, 2]
    assert codec.index([0.3, -0.6]).tolist() == [1, 1]
    for action in ([1.1, 0], [np.nan, 0], [0.5], "up"):
        with pytest.raises(leadline.InputError, match="not one of Box"):
            codec.index(action)
    with pytest.raises(leadline.InputError, match="100,000 choices"):
        Codec.from_spaces(Discrete(2), MultiDiscrete([2**32, 2**32]))


class Aim(gymnasium.Env):
    """Pays for an action near to what it shows."""

    observation_space = action_space = Box(-1, 1, (3,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal = np.float32(self.np_random.choice([-1, 0, 0.5], 3))
        return self.goal, {}

    def step(self, action):
        assert action in self.action_space
        return self.goal, -float(abs(action - self.goal).sum()), True, False, {}


@pytest.mark.slow
@pytest.mark.parametrize(("agent", "actors"), [("dqn", 2), ("scout-dqn", 1)])
def test_an_agent_learns_each_dimension_and_keeps_it_when_saved(agent, actors, tmp_path):
    settings = {"agent.actors": actors, "agent.update_period": 1}
    results = leadline.run(
        agent, Aim, settings=settings, steps=8000, out=tmp_path, keep_agents=True, workers=1
    )

    assert leadline.evaluate(results.agents[0], Aim, episodes=50).score > -0.1
    explorer, goal = leadline.Explorer.load(results.agents[0]), np.float32([0.5, -1, 0])
    assert explorer.act(goal, explore=False).tolist() == goal.tolist()
    assert explorer.q_values(goal).mean.shape == (3, len(explorer.actions))
    explorer.observe(goal, explorer.act(goal), 0.0, None, True)


def test_dimensions_of_different_sizes_keep_to_their_own_choices_and_masks():
    space = MultiDiscrete([2, 40, 30], start=[5, 0, 0])
    explorer = leadline.Explorer("dqn", Discrete(1), space, settings={"agent.learning_starts": 10})
    mask = [1, 1], np.arange(40) == 7, np.arange(30) > 27

    for _ in range(50):
        action = explorer.act(0, allowed=mask)
        explorer.observe(0, action, 1.0, None, True)
        assert action in space and action[1] == 7 and action[2] > 27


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
