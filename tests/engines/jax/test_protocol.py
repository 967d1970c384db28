"""Actions with several dimensions, and a greedy policy that carries state."""

import gymnasium
import jax.numpy as jnp
import jax.random as jr
from support import outcomes, setup_for
from toys import Drifter

import leadline


class Dials(leadline.Environment):
    """Pays 1 for each of three dials that is set to its own number."""

    @property
    def task(self):
        return leadline.Task(leadline.OneHot(1), 4, action_shape=(3,))

    def reset(self, layout, key):
        return 0, 0

    def step(self, layout, state, action, key):
        return state, leadline.Step(0, (action == jnp.arange(3)).sum(), terminated=True)


class Tally(Drifter):
    """Acts at random, and adds up the rewards that came with each setting of each dial."""

    def init(self, key):
        return jnp.zeros(self.task.mask_shape)

    def act(self, totals, actor, obs, first, clock, key):
        return actor, jr.randint(key, self.task.action_shape, 0, self.task.actions), {}

    def record(self, totals, seen, key):
        return totals.at[jnp.arange(3), seen.action].add(seen.reward[:, None])

    def values(self, totals, obs):
        return totals, jnp.zeros_like(totals)


def test_an_action_may_have_several_dimensions():
    (outcome,) = outcomes(setup_for(Tally, Dials, steps=2000, eval_every=2000))

    assert 0.65 < outcome.score < 0.85 and outcome.curves["greedy_return"][-1] == 3


class Alternating(Drifter):
    def init_policy(self, learner):
        return 0

    def policy(self, learner, steps, obs, allowed):
        return steps + 1, steps % 2


class Seesaw(gymnasium.Env):
    """Pays for the actions 0, 1, 0, and shows nothing."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        return 0, float(action != self.steps % 2), self.steps == 3, False, {}


def test_a_greedy_policy_keeps_its_state_for_one_episode_wherever_it_plays(tmp_path):
    (outcome,) = outcomes(setup_for(Alternating, Seesaw, steps=100, eval_every=100))
    explorer = leadline.Explorer(Alternating, Seesaw.observation_space, Seesaw.action_space)
    explorer.save(tmp_path / "agent.npz")
    served = []
    for _ in range(2):
        explorer.reset()
        served += [explorer.act(0, explore=False) for _ in range(3)]

    assert outcome.curves["greedy_return"][-1] == 3
    assert (
        leadline.evaluate(tmp_path / "agent.npz", Seesaw, agent=Alternating, episodes=4).score == 3
    )
    assert served == [0, 1, 0, 0, 1, 0]
