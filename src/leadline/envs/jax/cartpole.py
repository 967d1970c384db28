"""Balancing a pole on a cart (Barto, Sutton and Anderson, 1983), with CartPole-v1's constants."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import jax.random as jr
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int, PRNGKeyArray

from leadline.core.environment import Environment, Step
from leadline.core.task import Dense, Task

GRAVITY = 9.8
CART_MASS = 1.0
POLE_MASS = 0.1
HALF_LENGTH = 0.5
FORCE = 10.0
STEP_SECONDS = 0.02
MAX_POSITION = 2.4

_MAX_ANGLE = math.radians(12)
_MAX_STEPS = 500


class Cart(NamedTuple):
    """`motion` is position, velocity, the pole's angle from upright, and its angular velocity."""

    motion: Float[Array, "4"]
    steps: Int[Array, ""]


def rates(motion: Float[Array, "4"], force: ArrayLike) -> Float[Array, "4"]:
    """The time derivative of `motion`, without friction (Florian, 2007)."""
    _, velocity, angle, spin = motion
    sin, cos, mass = jnp.sin(angle), jnp.cos(angle), CART_MASS + POLE_MASS
    push = (force + POLE_MASS * HALF_LENGTH * spin**2 * sin) / mass
    angular = (GRAVITY * sin - push * cos) / (HALF_LENGTH * (4 / 3 - POLE_MASS * cos**2 / mass))
    linear = push - POLE_MASS * HALF_LENGTH * angular * cos / mass
    return jnp.stack([velocity, linear, spin, angular])


class CartPole(Environment):
    """Gymnasium's CartPole-v1, step for step. Success is lasting all 500 steps."""

    @property
    def task(self) -> Task:
        return Task(Dense((4,)), actions=2)

    def reset(self, layout: None, key: PRNGKeyArray) -> tuple[Cart, Array]:
        motion = jr.uniform(key, (4,), jnp.float32, -0.05, 0.05)
        return Cart(motion, jnp.int32(0)), motion

    def step(
        self, layout: None, state: Cart, action: Array, key: PRNGKeyArray
    ) -> tuple[Cart, Step]:
        force = jnp.where(action == 1, FORCE, -FORCE)
        motion = state.motion + STEP_SECONDS * rates(state.motion, force)
        steps = state.steps + 1
        fell = (jnp.abs(motion[0]) > MAX_POSITION) | (jnp.abs(motion[2]) > _MAX_ANGLE)
        lasted = steps >= _MAX_STEPS
        obs = motion.astype(jnp.float32)
        return Cart(motion, steps), Step(obs, jnp.float32(1), fell, lasted, success=lasted)
