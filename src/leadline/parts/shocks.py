"""Rewards far beyond the usual scale: clipped, and replayed more often to make up for that.

One of them may be a bad reading. So among n, none counts for more than n times the clip, as in a
truncated mean (Bubeck, Cesa-Bianchi and Lugosi, 2013). Any that recurs soon counts in full.
"""

from typing import NamedTuple

import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Float, Int, PRNGKeyArray

from leadline.parts.replay import Replay

_KEPT, _LARGEST_SHARE = 64, 0.5


class Shocks(NamedTuple):
    """Some `slots` of replay whose returns hold one, and the `share` of a batch that is theirs."""

    slots: Int[Array, " kept"]
    share: Float[Array, ""]

    @staticmethod
    def none() -> "Shocks":
        return Shocks(jnp.zeros(_KEPT, jnp.int32), jnp.zeros(()))

    @staticmethod
    def find(replay: Replay, clip: Array, n_step: int, actors: int, key: PRNGKeyArray) -> "Shocks":
        items, sizes = replay.items, jnp.abs(replay.items.reward) / clip
        copies = own = jnp.maximum(jnp.minimum(sizes, (sizes > 1).sum(dtype=float)) - 1, 0)
        for _ in range(n_step - 1):
            joined = copies if items.off_policy is None else jnp.where(items.off_policy, 0, copies)
            copies = own + jnp.where(items.ended, 0, jnp.roll(joined, -actors))
        slots = jr.choice(key, len(copies), (_KEPT,), p=copies).astype(jnp.int32)
        share = copies.sum() / (copies.sum() + replay.size)
        return Shocks(slots, jnp.minimum(share, _LARGEST_SHARE))

    def mixed_into(self, slots: Int[Array, "..."], key: PRNGKeyArray) -> Int[Array, "..."]:
        return jnp.where(
            jr.uniform(key, slots.shape) < self.share, self.slots[slots % _KEPT], slots
        )
