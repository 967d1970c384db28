"""A ring buffer of any tree of arrays."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Int, PRNGKeyArray

from leadline.core.transition import Transition

_MOST = 2_100_000_000
_LARGE_IMAGE_BYTES = 4096


class Replay(eqx.Module):
    """With `frames`, the `obs` and `next_obs` of its items are only numbers of images in that."""

    items: Any
    added: Int[Array, ""]
    frames: "Replay | None" = None

    @staticmethod
    def empty(example: Any, capacity: int) -> "Replay":
        def column(leaf: Array) -> Array:
            return jnp.zeros((capacity, *jnp.shape(leaf)), jnp.result_type(leaf))

        return Replay(jax.tree.map(column, example), jnp.zeros((), jnp.int32))

    @staticmethod
    def of_transitions(example: Transition, capacity: int, actors: int) -> "Replay":
        """A large image is kept once, though it ends one transition and begins the next."""
        if example.obs.ndim != 3 or example.obs.nbytes < _LARGE_IMAGE_BYTES:
            return Replay.empty(example, capacity)
        numbered = Replay.empty(example._replace(obs=jnp.int32(0), next_obs=jnp.int32(0)), capacity)
        # An episode has one image more than it has steps.
        frames = Replay.empty(example.obs, capacity + capacity // 16 + 4 * actors)
        return Replay(numbered.items, numbered.added, frames)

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

        frames = self.frames
        if frames is not None:
            latest = self.items.next_obs[(slots - count) % self.capacity]
            batch, frames = _numbered(batch, frames, latest)

        def write(column: Array, new: Array | None) -> Array:
            if new is None:
                return column
            return column.at[slots].set(
                new.astype(column.dtype), unique_indices=True, mode="promise_in_bounds"
            )

        # Short of overflowing, the count starts again from one lap, and points to the same slot.
        added = jnp.where(self.added < _MOST, self.added, self.capacity + slots[0])
        return Replay(jax.tree.map(write, self.items, batch), added + count, frames)

    def slots(
        self, key: PRNGKeyArray, shape: tuple[int, ...], recency: float = 1.0
    ) -> Int[Array, "..."]:
        """Written slots. Each one's age is `size` times a uniform draw to the power `recency`."""
        if recency != 1:
            ages = (self.size * jr.uniform(key, shape) ** recency).astype(jnp.int32)
            return (self.added - 1 - jnp.minimum(ages, self.size - 1)) % self.capacity
        # `randint` draws twice as many bits, to remove a bias of one part in 2³² / size.
        drawn = jr.bits(key, shape, jnp.uint32)
        return jax.lax.rem(drawn, jnp.maximum(self.size, 1).astype(jnp.uint32)).astype(jnp.int32)

    def age(self, slots: Int[Array, "..."]) -> Int[Array, "..."]:
        """How many items were added after those in these slots."""
        return (self.added - 1 - slots) % self.capacity

    def __getitem__(self, slots: Int[Array, "..."]) -> Any:
        if (frames := self.frames) is not None:
            # Short episodes use up the frames first. The newer half always has its own still.
            lost = self.items.obs[slots] < frames.added - frames.capacity
            newer = self.added - 1 - self.age(slots) % max(self.capacity // 2, 1)
            slots = jnp.where(lost, newer % self.capacity, slots)
        items = jax.tree.map(lambda c: c.at[slots].get(mode="promise_in_bounds"), self.items)
        if frames is None:
            return items
        obs, next_obs = (frames[number % frames.capacity] for number in (items.obs, items.next_obs))
        return items._replace(obs=obs, next_obs=next_obs)

    def sample(self, key: PRNGKeyArray, count: int) -> Any:
        return self[self.slots(key, (count,))]


def _numbered(batch: Transition, frames: Replay, latest: Array) -> tuple[Transition, Replay]:
    """Puts the batch's new images in `frames`. `latest` numbers each actor's last successor."""
    count, end = len(latest), frames.capacity
    follows = (frames[latest % end] == batch.obs).all(axis=(1, 2, 3)) & (frames.added > 0)
    new = jnp.append(~follows, jnp.ones(count, bool))
    numbers = frames.added + jnp.cumsum(new, dtype=jnp.int32) - 1
    images = jnp.concatenate([batch.obs, batch.next_obs]).astype(frames.items.dtype)
    items = frames.items.at[jnp.where(new, numbers % end, end)].set(images, mode="drop")
    obs = jnp.where(follows, latest, numbers[:count])
    return batch._replace(obs=obs, next_obs=numbers[count:]), Replay(items, numbers[-1] + 1)
