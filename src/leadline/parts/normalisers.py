"""Finding the scale of a task's observations and rewards, from surveys of replay.

Neither is a maximum over all time, so a wild value or a change of task does no lasting harm.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from leadline.core.transition import Transition
from leadline.parts.torsos import Standardised

LARGEST_VALUE = 5.0
VALUE_LIMIT = 10 * LARGEST_VALUE  # Beyond it, a reward or value is only very good or very bad.
SURVEYED_OBSERVATIONS, SURVEYED_REWARDS = 128, 4096

_PERCENTILES = np.array([0, 2, 16, 50, 84, 98, 100])
_SLOWEST_STEP = 1 / 200
_OUTLIERS = 100  # One reward in so many may be an outlier.
_STALE = 4


class Spread(NamedTuple):
    """The centre and scale of each feature: running means, over `surveys`, of robust estimates."""

    shift: Array
    scale: Array
    surveys: Array  # That found the feature to vary.

    @staticmethod
    def empty(shape: tuple[int, ...]) -> "Spread":
        return Spread(jnp.zeros(shape), jnp.ones(shape), jnp.zeros(shape))

    def add(self, features: Float[Array, "sample ..."]) -> "Spread":
        """By the median, and half the range from the 16th to the 84th percentile.

        An image is brought between 0 and 1 as a whole instead.
        """
        if features.ndim == 4:
            shift, top = (jnp.median(edge(features, (1, 2, 3))) for edge in (jnp.min, jnp.max))
            scale = top - shift
        else:
            ranks = np.round(_PERCENTILES / 100 * (len(features) - 1)).astype(int)
            least, lower, low, shift, high, higher, most = jnp.sort(features, axis=0)[ranks]
            # By its middle alone, a feature that is rarely far out would dwarf the others.
            scale = jnp.maximum((high - low) / 2, (higher - lower) / 6)
            scale = jnp.where(scale > 0, scale, (most - least) / 2)
        step = jnp.maximum(2 / (2 + self.surveys), _SLOWEST_STEP)
        blend = jnp.where(step < 1, self.scale * (scale / self.scale) ** step, scale)
        return Spread(
            (1 - step) * self.shift + step * shift,
            jnp.where(scale > 0, blend, self.scale),
            self.surveys + (scale > 0),
        )

    def applied_to(self, networks: Any) -> Any:
        """Any tree, with this scale in each of its standardised torsos."""

        def is_standardised(node: Any) -> bool:
            return isinstance(node, Standardised)

        def rescale(node: Any) -> Any:
            if not is_standardised(node):
                return node
            shift, scale = (jnp.broadcast_to(x, node.shift.shape) for x in self[:2])
            return Standardised(node.inner, shift, scale)

        return jax.tree.map(rescale, networks, is_leaf=is_standardised)


def _largest_but_outliers(sizes: Float[Array, " reward"], outliers: Array) -> Array:
    """Of sizes that are not zero. It passes over one more than `outliers`, if that leaves any."""
    top = jax.lax.top_k(sizes, min(len(sizes), len(sizes) // _OUTLIERS + 2))[0]
    return top[jnp.minimum(outliers + 1, jnp.maximum((sizes > 0).sum() - 1, 0))]


class Returns(NamedTuple):
    """The `largest` size of a discounted sum of rewards, and the step at which that last `rose`.

    `least` and `most` are the extreme rewards of steps that went on, and of those that terminated.
    """

    largest: Float[Array, ""]
    rose: Int[Array, ""]
    least: Float[Array, " 2"]
    most: Float[Array, " 2"]

    @staticmethod
    def empty() -> "Returns":
        return Returns(jnp.zeros(()), jnp.int32(0), jnp.zeros(2), jnp.zeros(2))

    def add(self, recent: Transition, discount: float, now: Array) -> "Returns":
        """From the latest rounds, oldest first. It rises at once, and falls only when far off."""
        reward, sizes = recent.reward, jnp.abs(recent.reward).ravel()
        # A rare gain may be the whole point of the task, so only the greatest is passed over.
        floor = _largest_but_outliers(sizes, (sizes > 0).sum() // _OUTLIERS)
        ceiling = _largest_but_outliers(jnp.maximum(reward, 0).ravel(), jnp.int32(0))

        def add_round(sums: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            sums = discount * sums + step[0]
            return jnp.where(step[1], 0, sums), sums

        steps = reward.clip(-floor, ceiling), recent.ended
        found = jnp.abs(jax.lax.scan(add_round, jnp.zeros(reward.shape[1]), steps)[1]).max()
        # A prize that took long to find is given time to be found again.
        stale = (found > 0) & (found < self.largest / _STALE) & (now - self.rose > self.rose // 8)
        kinds = jnp.where(jnp.stack([~recent.terminated, recent.terminated]), reward[None], 0)
        return Returns(
            jnp.where(stale, found, jnp.maximum(self.largest, found)),
            jnp.where(found > self.largest, now, self.rose),
            jnp.minimum(self.least, kinds.min(axis=(1, 2))),
            jnp.maximum(self.most, kinds.max(axis=(1, 2))),
        )

    @property
    def unit(self) -> Float[Array, ""]:
        """The reward that counts as 1, so that values reach about `LARGEST_VALUE`."""
        return jnp.where(self.largest > 0, self.largest / LARGEST_VALUE, 1)

    def bounded(self, values: Array, discount: float) -> Array:
        """Values, in that unit, clipped to what the rewards seen could add up to."""
        horizons = jnp.array([1 / jnp.maximum(1 - discount, 1e-9), 1]) / self.unit
        low, high = (self.least * horizons).min(), (self.most * horizons).max()
        return values.clip(jnp.maximum(low, -VALUE_LIMIT), jnp.minimum(high, VALUE_LIMIT))
