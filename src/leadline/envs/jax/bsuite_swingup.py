"""The swing-up of bsuite (Osband et al. 2020), which pays for balancing and charges for pushing."""

import math
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from leadline.core.environment import Environment, Step
from leadline.core.settings import setting
from leadline.core.task import Dense, Task
from leadline.envs.jax.cartpole import FORCE, rates

LEVELS = 20
TRACK = 3.0
STEP_SECONDS = 0.01
# bsuite ends an episode after 10 s, and its sum of 1,000 time steps rounds to just under that.
STEPS = 1001
GOOD_RETURN = 100


class Swing(NamedTuple):
    """`motion` is as in `Cart`. The return so far is kept in `tenths`, so that it is exact."""

    motion: Float[Array, "4"]
    steps: Int[Array, ""]
    tenths: Int[Array, ""]


class BsuiteSwingup(Environment):
    """bsuite's cartpole_swingup, step for step. Success is an episode that returns over 100.

    With h = hardness / 20, a step pays 1 if cos θ > h, |θ̇| < 1 and |x| < 1 − h. A push costs 0.1.
    """

    hardness_setting: ClassVar[str] = "hardness"
    default_episodes: ClassVar[int] = 1000
    usual_episode_length: ClassVar[int] = STEPS

    hardness: int = setting(10, "The n of bsuite's cartpole_swingup/n.", ge=0, lt=LEVELS)

    @property
    def task(self) -> Task:
        return Task(Dense((8,)), actions=3)

    def reset(self, layout: None, key: PRNGKeyArray) -> tuple[Swing, Array]:
        hanging = jnp.array([0, 0, math.pi, 0], jnp.float32)
        motion = hanging + jr.uniform(key, (4,), jnp.float32, -0.05, 0.05)
        state = Swing(motion, jnp.int32(0), jnp.int32(0))
        return state, self._observe(state)

    def step(
        self, layout: None, state: Swing, action: Array, key: PRNGKeyArray
    ) -> tuple[Swing, Step]:
        push = jnp.int32(action) - 1
        motion = state.motion + STEP_SECONDS * rates(state.motion, FORCE * jnp.float32(push))
        motion = motion.at[2].set(motion[2] % (2 * math.pi))
        balanced = (jnp.cos(motion[2]) > self.hardness / LEVELS) & self._steady(motion).all()
        tenths = 10 * jnp.int32(balanced) - jnp.abs(push)
        state = Swing(motion, state.steps + 1, state.tenths + tenths)
        # The time is observed, so its limit is a termination, as in bsuite.
        over = (state.steps >= STEPS) | (jnp.abs(motion[0]) > TRACK)
        success = over & (state.tenths > 10 * GOOD_RETURN)
        return state, Step(self._observe(state), jnp.float32(tenths) / 10, over, success=success)

    def _steady(self, motion: Float[Array, "4"]) -> Bool[Array, "2"]:
        """Whether the cart is near enough to the middle, and whether the pole is slow enough."""
        return jnp.stack([jnp.abs(motion[0]) < 1 - self.hardness / LEVELS, jnp.abs(motion[3]) < 1])

    def _observe(self, state: Swing) -> Float[Array, "8"]:
        position, velocity, angle, spin = state.motion
        time = jnp.float32(state.steps) / (STEPS - 1)
        measured = [position / TRACK, velocity / TRACK, jnp.sin(angle), jnp.cos(angle), spin, time]
        signs = 2 * jnp.float32(self._steady(state.motion)) - 1
        return jnp.concatenate([jnp.stack(measured), signs])
