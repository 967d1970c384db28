"""Memory, against traces kept in a plain loop, and on a task that needs it."""

import gymnasium
import jax
import jax.random as jr
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from support import setup_for

import leadline
from leadline.parts.memory import DECAYS


def test_replay_holds_each_actors_differences_from_the_traces_of_its_episode():
    rng, task = np.random.default_rng(0), leadline.Task(leadline.Dense((2,)), 2)
    agent = leadline.DQN(task, actors=3, memory=True, replay_capacity=90, hidden_sizes=(4,))
    obs, ended = np.float32(rng.normal(size=(31, 3, 2))), rng.random((30, 3)) < 0.2
    zeros, key = np.zeros((30, 3), np.int32), jr.key(0)
    stream = leadline.Transition(obs[:-1], zeros, zeros, obs[1:], ended, ended)

    learner, _ = jax.lax.scan(
        lambda old, x: (agent.record(old, x, key), None), agent.init(key), stream
    )

    held, decays = learner.replay.items.obs.reshape(30, 3, 4, 2), np.array(DECAYS)[:, None]
    for actor in range(3):
        for now, x in enumerate(obs[:-1, actor]):
            if now == 0 or ended[now - 1, actor]:
                traces = np.tile(x, (3, 1))
            np.testing.assert_allclose(held[now, actor], [x, *(x - traces)], atol=1e-5)
            traces = decays * traces + (1 - decays) * x


class Cue(gymnasium.Env):
    """Shows 0 or 1, and pays for naming it five steps later."""

    observation_space, action_space = gymnasium.spaces.Discrete(4), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return self.cue, {}

    def step(self, action):
        self.time += 1
        over = self.time == 6
        return 2 + (self.time >= 5), float(over and action == self.cue), over, False, {}


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["dqn", "scout-dqn"])
def test_a_cue_is_recalled_in_training_evaluation_and_serving(agent, tmp_path):
    settings = {"agent.memory": True}
    results = leadline.run(
        agent, Cue, settings=settings, steps=10_000, out=tmp_path, keep_agents=True, workers=1
    )

    assert results.table()["final_return"].item() > 0.9
    assert leadline.evaluate(results.agents[0], Cue, episodes=20).score == 1
    explorer = leadline.Explorer.load(results.agents[0])
    for cue in (0, 1):
        explorer.reset()
        assert [explorer.act(obs, explore=False) for obs in (cue, 2, 2, 2, 2, 3)][-1] == cue


def test_a_vector_whose_copies_fall_out_of_step_is_refused():
    with pytest.raises(leadline.InputError, match=r"agent\.memory"):
        setup_for("dqn", SyncVectorEnv([Cue] * 2), None, {"agent.memory": True})
