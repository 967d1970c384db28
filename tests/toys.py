"""Small environments and agents whose right answers are known."""

import dataclasses
import os

import jax
import jax.numpy as jnp
import jax.random as jr

import leadline
from leadline import Dense, OneHot, Step, Task


class Treadmill(leadline.Environment):
    """One state and one action, which pays 1. Episodes are cut off after five steps."""

    also_terminates: bool = False

    @property
    def task(self):
        return Task(OneHot(1), actions=1)

    def reset(self, layout, key):
        return jnp.int32(0), jnp.int32(0)

    def step(self, layout, state, action, key):
        over = state == 4
        return state + 1, Step(0, 1.0, terminated=over & self.also_terminates, truncated=over)


class EasyBandit(leadline.Environment):
    """Shows four noisy numbers, and pays for naming the one that is raised."""

    @property
    def task(self):
        return Task(Dense((4,)), actions=4)

    @property
    def episode_length(self):
        return 1

    def reset(self, layout, key):
        answer_key, noise_key = jr.split(key)
        answer = jr.randint(answer_key, (), 0, 4)
        return answer, jax.nn.one_hot(answer, 4) + 0.1 * jr.normal(noise_key, (4,))

    def step(self, layout, state, action, key):
        return state, Step(jnp.zeros(4), jnp.where(action == state, 1.0, -1.0), terminated=True)


class Drifter(leadline.Agent):
    """Acts at random and learns nothing, so it compiles quickly. It can also break on request."""

    bias: float = leadline.setting(0.5, "Chance of action 1.", ge=0, le=1)
    fault: str = leadline.setting("none", "none, raise, exit or nan.")
    driver: int = leadline.setting(0, "The process in which it must not raise or exit.")

    def init(self, key):
        if self.fault == "raise" and os.getpid() != self.driver:
            raise RuntimeError("broken on purpose")
        if self.fault == "exit" and os.getpid() != self.driver:
            os._exit(3)
        return jnp.zeros(())

    def act(self, learner, actor, obs, first, clock, key):
        return None, jr.bernoulli(key, self.bias), {}

    def record(self, learner, transitions, key):
        return learner + (jnp.nan if self.fault == "nan" else 1.0)

    def learn(self, learner, actors, clock, key):
        return learner, {}

    def values(self, learner, obs):
        return jnp.zeros(self.task.actions), jnp.zeros(self.task.actions)


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Purse:
    coins: jax.Array


class Pension(leadline.Environment):
    """Pays a fixed wage for one step. Its state is a tree of the user's own making."""

    wage: float = 1.0

    @property
    def task(self):
        return Task(OneHot(1), actions=2)

    def reset(self, layout, key):
        return Purse(jnp.float32(self.wage)), jnp.int32(0)

    def step(self, layout, state, action, key):
        return state, Step(0, state.coins * action, terminated=True)
