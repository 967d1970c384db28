"""A user's own code, as the manual of release 0.1.0 describes it. Never edit it for a later one."""

import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr

import leadline


class Tables(leadline.Agent):
    """Q-learning in tables that start at random. Follows one table for each episode."""

    ensemble_size: int = leadline.setting(4, "Number of tables.", ge=1, lt=100)
    step_size: float = leadline.setting(0.5, "Share of each error corrected.", gt=0, le=1)
    spread: float = leadline.setting(1.0, "Of the first values.", static=True, unrecorded_at=1.0)
    remark: str = leadline.setting("", "Changes nothing.", recorded=False)

    def init(self, key):
        shape = self.ensemble_size, self.task.observations.size + 1, self.task.actions
        return jr.uniform(key, shape) * (self.spread if self.spread > 0 else 1)

    def init_actor(self, tables, key):
        return jr.randint(key, (), 0, self.ensemble_size)

    def act(self, tables, member, obs, first, clock, key):
        member = jnp.where(first, self.init_actor(tables, key), member)
        return member, jnp.argmax(tables[member, obs]), {"progress": clock.progress}

    def record(self, tables, seen, key):
        future = jnp.where(seen.terminated, 0, tables[:, seen.next_obs].max(axis=-1))
        error = seen.reward + future - tables[:, seen.obs, seen.action]
        return tables.at[:, seen.obs, seen.action].add(self.step_size * error)

    def learn(self, tables, actors, clock, key):
        return tables, {"updates": clock.after - clock.before}

    def values(self, tables, obs):
        return tables[:, obs].mean(axis=0), tables[:, obs].std(axis=0)

    def diagnose(self, tables):
        return {"largest": tables.max()}


class Learner(NamedTuple):
    weights: Any
    frozen: Any
    moments: Any
    replay: Any


class Dithering(leadline.ReplayAgent):
    """Q-learning from replay, with a random action one time in five."""

    def q(self, weights, obs):
        torso, head = weights
        return torso(self.task.observations.features(obs)) @ head

    def init(self, key):
        torso = self.new_torso(key)
        width = len(torso(jnp.zeros(self.task.observations.shape)))
        weights = torso, jnp.zeros((width, self.task.actions))
        return Learner(weights, weights, self.optimiser().init(weights), self.new_replay())

    def act(self, learner, actor, obs, first, clock, key):
        coin, die = jr.uniform(key, (2,))
        at_random = (die * self.task.actions).astype(jnp.int32)
        return actor, jnp.where(coin < 0.2, at_random, self.q(learner.weights, obs).argmax()), {}

    def update(self, learner, actors, key):
        obs, action, reward, next_obs, terminated = learner.replay.sample(key, self.batch_size)
        q = jax.vmap(self.q, (None, 0))
        future = jnp.where(terminated, 0, q(learner.frozen, next_obs).max(axis=1))

        def loss(weights):
            chosen = q(weights, obs)[jnp.arange(self.batch_size), action]
            return jnp.mean((chosen - reward - self.discount * future) ** 2), chosen.mean()

        (error, value), gradient = jax.value_and_grad(loss, has_aux=True)(learner.weights)
        weights, moments = self.descend(learner.weights, learner.moments, gradient)
        return learner._replace(weights=weights, moments=moments), error, value

    def sync(self, learner):
        return learner._replace(frozen=learner.weights)

    def values(self, learner, obs):
        values = self.q(learner.weights, obs)
        return values, jnp.zeros_like(values)


class Sines(eqx.Module):
    layer: eqx.nn.Linear

    def __init__(self, shape, key):
        self.layer = eqx.nn.Linear(math.prod(shape), 8, key=key)

    def __call__(self, x):
        return jnp.sin(self.layer(x.ravel()))


class Lock(leadline.Environment):
    """A combination lock: one wrong digit ends the episode."""

    hardness_setting = "digits"
    digits: int = leadline.setting(2, "Length of the combination.", ge=1)

    @property
    def task(self):
        return leadline.Task(leadline.OneHot(self.digits), actions=2)

    def layout(self, key):
        return jr.randint(key, (self.digits,), 0, 2)

    def reset(self, layout, key):
        return jnp.int32(0), jnp.int32(0)

    def step(self, layout, state, action, key):
        right = action == layout[state]
        opened = right & (state == self.digits - 1)
        step = leadline.Step(state + 1, 1.0 * opened, terminated=~right | opened, success=opened)
        return state + 1, step


class Lever(leadline.Environment):
    """Pays 1 for action 1, and is cut off after two steps."""

    @property
    def task(self):
        return leadline.Task(leadline.Dense((2,), dtype="float32"), actions=2)

    def reset(self, layout, key):
        return jnp.int32(0), jnp.ones(2)

    def step(self, layout, state, action, key):
        paid = 1.0 * (action == 1)
        step = leadline.Step(jnp.ones(2), paid, False, truncated=state == 1, metrics={"paid": paid})
        return state + 1, step
