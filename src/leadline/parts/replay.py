"""A ring buffer of any tree of arrays."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Int, PRNGKeyArray

_MOST = 2_100_000_000


class Replay(eqx.Module):
    items: Any
    added: Int[Array, ""]

    @staticmethod
    def empty(example: Any, capacity: int) -> "Replay":
        def column(leaf: Array) -> Array:
            return jnp.zeros((capacity, *jnp.shape(leaf)), jnp.result_type(leaf))

        return Replay(jax.tree.map(column, example), jnp.zeros((), jnp.int32))

    @property
    def capacity(self) -> int:
        return len(jax.tree.leaves(self.items)[0])

    @property
    def size(self) -> Int[Array, ""]:
        return jnp.minimum(self.added, self.capacity)

    def add(self, batch: Any) -> "Replay":
        """Writes a batch, no larger than the capacity, over the oldest items."""
        count = len(jax.tree.leaves(batch)[0])
        slots = (self.added % self.capacity + jnp.arange(count, dtype=jnp.int32)) % self.capacity

        def write(column: Array, new: Array) -> Array:
            return column.at[slots].set(
                new.astype(column.dtype), unique_indices=True, mode="promise_in_bounds"
            )

        # Short of overflowing, the count starts again from one lap, and points to the same slot.
        added = jnp.where(self.added < _MOST, self.added, self.capacity + slots[0])
        return Replay(jax.tree.map(write, self.items, batch), added + count)

    def slots(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Int[Array, "..."]:
        """Written slots, drawn uniformly with replacement."""
        # `randint` draws twice as many bits, to remove a bias of one part in 2³² / size.
        drawn = jr.bits(key, shape, jnp.uint32)
        return jax.lax.rem(drawn, jnp.maximum(self.size, 1).astype(jnp.uint32)).astype(jnp.int32)

    def age(self, slots: Int[Array, "..."]) -> Int[Array, "..."]:
        """How many items were added after those in these slots."""
        return (self.added - 1 - slots) % self.capacity

    def __getitem__(self, slots: Int[Array, "..."]) -> Any:
        return jax.tree.map(lambda c: c.at[slots].get(mode="promise_in_bounds"), self.items)

    def sample(self, key: PRNGKeyArray, count: int) -> Any:
        return self[self.slots(key, (count,))]
