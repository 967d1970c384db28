"""A sparse-reward task with continuous states: swinging a hanging pole up to a height."""

import math
from typing import ClassVar

import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Float, PRNGKeyArray

from leadline.core.environment import Environment, Step
from leadline.core.settings import setting
from leadline.core.task import Dense, Task
from leadline.envs.jax.cartpole import Cart, rates

STEPS = 200
LEVELS = 20
TRACK = 3.0
_FORCE = 4.0
_TICK_SECONDS = 0.025
_TICKS_PER_STEP = 2
STEP_SECONDS = _TICKS_PER_STEP * _TICK_SECONDS
_DRAG = 1.0
_PUSH_COST = 0.1 / STEPS


class CartPoleSwingup(Environment):
    """Pays 1, and ends, when the pole's tip has risen `hardness` twentieths of the way to upright.

    The actions push left, wait and push right. Pushes cost a little, so waiting is the best that an
    agent can do until it finds the reward. Height takes energy, which random pushes build up only
    by diffusion, so their chance of success falls about geometrically with hardness.
    """

    hardness_setting: ClassVar[str] = "hardness"

    hardness: int = setting(8, "Height to reach, in twentieths of upright.", ge=1, lt=LEVELS)

    @property
    def task(self) -> Task:
        return Task(Dense((5,)), actions=3)

    def reset(self, layout: None, key: PRNGKeyArray) -> tuple[Cart, Array]:
        hanging = jnp.array([0, 0, math.pi, 0], jnp.float32)
        motion = hanging + jr.uniform(key, (4,), jnp.float32, -0.05, 0.05)
        return Cart(motion, jnp.int32(0)), _observe(motion)

    def step(
        self, layout: None, state: Cart, action: Array, key: PRNGKeyArray
    ) -> tuple[Cart, Step]:
        push, motion = jnp.float32(action) - 1, state.motion
        for _ in range(_TICKS_PER_STEP):
            motion = _tick(motion, _FORCE * push - _DRAG * motion[1])
        steps = state.steps + 1
        success = (1 + jnp.cos(motion[2])) / 2 >= self.hardness / LEVELS
        terminated = success | (jnp.abs(motion[0]) > TRACK)
        reward = jnp.float32(success) - _PUSH_COST * jnp.abs(push)
        step = Step(_observe(motion), reward, terminated, steps >= STEPS, success, {})
        return Cart(motion, steps), step


def _tick(motion: Float[Array, "4"], force: Array) -> Float[Array, "4"]:
    """Moves by the new velocities: plain Euler steps would pump energy into the pole for free."""
    _, velocity, _, spin = motion + _TICK_SECONDS * rates(motion, force)
    position, angle = motion[0] + _TICK_SECONDS * velocity, motion[2] + _TICK_SECONDS * spin
    return jnp.stack([position, velocity, angle, spin])


def _observe(motion: Float[Array, "4"]) -> Float[Array, "5"]:
    """Each feature is of order 1."""
    position, velocity, angle, spin = motion
    return jnp.stack([position / TRACK, velocity / 2, jnp.sin(angle), jnp.cos(angle), spin / 4])
