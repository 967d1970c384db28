"""Finding the scale of a task's observations and rewards from the transitions seen so far."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from leadline.core.transition import Transition
from leadline.parts.torsos import Standardised

LARGEST_VALUE = 5.0
_DEVIATIONS_IN_RANGE = 6


class Moments(NamedTuple):
    """The scale of each feature of the observations.

    `squares` is the sum of squared departures from the mean.
    """

    count: Int[Array, ""]  # type: ignore[assignment]
    mean: Array
    squares: Array
    low: Array
    high: Array

    @staticmethod
    def empty(shape: tuple[int, ...]) -> "Moments":
        return Moments(jnp.int32(0), *[jnp.zeros(shape)] * 4)

    def add(self, features: Float[Array, "actor ..."]) -> "Moments":
        """Welford's update, for one actor after another."""

        def add_one(old: Moments, x: Array) -> tuple[Moments, None]:
            mean = old.mean + (x - old.mean) * (1 / (old.count + 1).astype(float))
            squares = old.squares + (x - old.mean) * (x - mean)
            low, high = (jnp.where(old.count > 0, edge, x) for edge in (old.low, old.high))
            new = Moments(old.count + 1, mean, squares, jnp.minimum(low, x), jnp.maximum(high, x))
            return new, None

        return jax.lax.scan(add_one, self, features, unroll=len(features) == 1)[0]

    def shift_and_scale(self) -> tuple[Array, Array]:
        """The mean and deviation. An image is brought between 0 and 1 as a whole instead."""
        if self.mean.ndim == 3:
            shift, spread = self.low.min(), self.high.max() - self.low.min()
        else:
            # By its deviation alone, a flag that is rarely on would dwarf the other features.
            deviation = jnp.sqrt(self.squares / jnp.maximum(self.count, 1).astype(float))
            shift = self.mean
            spread = jnp.maximum(deviation, (self.high - self.low) / _DEVIATIONS_IN_RANGE)
        scale = jnp.where(spread > 0, spread, 1)
        return jnp.broadcast_to(shift, self.mean.shape), jnp.broadcast_to(scale, self.mean.shape)

    def applied_to(self, networks: Any) -> Any:
        """Any tree, with this scale in each of its standardised torsos."""
        scales = self.shift_and_scale()

        def is_standardised(node: Any) -> bool:
            return isinstance(node, Standardised)

        def rescale(node: Any) -> Any:
            if not is_standardised(node):
                return node
            return Standardised(
                node.inner, *(jnp.broadcast_to(x, node.shift.shape) for x in scales)
            )

        return jax.tree.map(rescale, networks, is_leaf=is_standardised)


class Returns(NamedTuple):
    """The scale of the rewards.

    It keeps each actor's discounted sum of its episode's past rewards, and the largest size of any.
    """

    running: Float[Array, " actor"]
    largest: Float[Array, ""]

    @staticmethod
    def empty(actors: int) -> "Returns":
        return Returns(jnp.zeros(actors), jnp.zeros(()))

    def add(self, transitions: Transition, discount: float) -> "Returns":
        running = discount * self.running + transitions.reward
        largest = jnp.maximum(self.largest, jnp.abs(running).max())
        return Returns(jnp.where(transitions.ended, 0, running), largest)

    @property
    def unit(self) -> Float[Array, ""]:
        """The reward that counts as 1, so that values reach about `LARGEST_VALUE`."""
        return jnp.where(self.largest > 0, self.largest / LARGEST_VALUE, 1)
