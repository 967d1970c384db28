"""How much `scout-dqn` weighs novelty against reward."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from leadline.core.transition import Transition

_LEAST, _MOST = 0.03, 10.0


def appetite(place: Float[Array, ""], spent: Float[Array, ""]) -> Float[Array, ""]:
    """Log-uniform if `place` is uniform, times the square of the share not yet `spent`."""
    return _LEAST * (_MOST / _LEAST) ** place * jnp.maximum(1 - spent, 0) ** 2


class Search(NamedTuple):
    """Whether any episode has `paid`: done better than doing nothing could.

    Until one has, the rewards seen are only costs, and their scale says nothing of the prize. An
    episode pays by a positive return, or by terminating when no step has been `free` of cost.
    """

    earned: Float[Array, " actor"]
    free: Bool[Array, ""]
    paid: Bool[Array, ""]

    @staticmethod
    def begin(actors: int) -> "Search":
        return Search(jnp.zeros(actors), jnp.array(False), jnp.array(False))

    def add(self, seen: Transition) -> "Search":
        earned = self.earned + seen.reward
        free = self.free | ((seen.reward >= 0) & ~seen.terminated).any()
        pays = (seen.ended & (earned > 0)) | (seen.terminated & ~free)
        return Search(jnp.where(seen.ended, 0, earned), free, self.paid | pays.any())
