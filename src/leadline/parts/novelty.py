"""How new an action is where it is taken, judged in two ways from the observations alone.

A rarely tried action earns a bonus. Its novelty is the discounted mean of the bonuses that can be
collected from there on, between 0 and 1.

`CountTable` counts observations that recur exactly, and holds their novelty itself. That starts
at 1, which leads an agent to an untried action however far off. `CountGrids` counts observations
that are merely alike, and leaves their novelty to a network.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from leadline.core.task import Codes, Dense, Observations, OneHot
from leadline.core.transition import Transition
from leadline.parts.replay import Replay

BUCKETS, WAYS = 2**14, 8
TABLES, PROJECTIONS, CELLS = 8, 8, 2**17
CELL_WIDTH = 1.0  # In standard deviations.
SURVEYED, _MOST_VALUES = 2048, 2**22  # Samples, and their features in all.
_RECOUNTED_AT_ONCE = 256


def _mixed(digest: Array, word: Array | int) -> Array:
    product = (digest ^ jnp.asarray(word).astype(jnp.uint32)) * jnp.uint32(0x9E3779B1)
    return product ^ (product >> 15)


def digests(observations: Observations, obs: Array) -> tuple[Array, Array]:
    """Two hashes of an observation. The second is never zero."""
    entries = observations.features(obs) if isinstance(observations, Dense) else obs
    bits = jnp.where(entries == 0, 0, entries).astype(jnp.float32).ravel().view(jnp.uint32)
    words = _mixed(_mixed(jnp.arange(1, bits.size + 1, dtype=jnp.uint32), 0), bits)
    first, second = _mixed(words, 1), _mixed(_mixed(words, 2), 3)
    return first.sum(dtype=jnp.uint32), second.sum(dtype=jnp.uint32) | 1


class CountTable(NamedTuple):
    """A row for each observation, found by its hash. The last stands for all that found no room.

    `explored` is 1 minus the novelty. One-hot observations are their own rows, and need no `tags`.
    A termination pays its bonus for ever, so a rare ending is tried until its reward is known.
    """

    tags: UInt32[Array, "bucket way"] | None
    tries: Int[Array, "state action"]
    explored: Float[Array, "state action"]

    @staticmethod
    def empty(observations: Observations, actions: int) -> "CountTable":
        one_hot = isinstance(observations, OneHot)
        shape = (observations.shape[0] + 1 if one_hot else BUCKETS * WAYS) + 1, actions
        tags = None if one_hot else jnp.zeros((BUCKETS, WAYS), jnp.uint32)
        return CountTable(tags, jnp.zeros(shape, jnp.int32), jnp.zeros(shape))

    def row_of(
        self, observations: Observations, obs: Array, insert: bool = False
    ) -> tuple["CountTable", Array]:
        if self.tags is None:
            return self, obs
        digest, tag = digests(observations, obs)
        bucket = (digest % BUCKETS).astype(jnp.int32)
        fits = (self.tags[bucket] == tag) | (insert & (self.tags[bucket] == 0))
        way = jnp.argmax(fits).astype(jnp.int32)
        row = jnp.where(fits.any(), bucket * WAYS + way, BUCKETS * WAYS)
        if not insert:
            return self, row
        return self._replace(tags=self.tags.at[row // WAYS, way].set(tag, mode="drop")), row

    def with_rows(
        self, observations: Observations, seen: Transition
    ) -> tuple["CountTable", Int[Array, "actor 2"]]:
        """Finds or makes the rows of each actor's observations, before and after."""
        both = jnp.stack([seen.obs, seen.next_obs], axis=1).reshape(-1, *seen.obs.shape[1:])
        table, rows = jax.lax.scan(lambda old, obs: old.row_of(observations, obs, True), self, both)
        return table, rows.reshape(-1, 2)

    def _bonus(self, seen: Transition) -> Float[Array, "..."]:
        return 1 / (1 + self.tries[seen.extras["states"][..., 0], seen.action].astype(float))

    def _backed_up(self, seen: Transition, discount: float) -> "CountTable":
        """One step of Q-learning, with a step size of 1."""
        row, successor = seen.extras["states"]
        allowed = True if seen.next_allowed is None else seen.next_allowed
        later = jnp.where(allowed, self.explored[successor], 1).min()
        later = jnp.where(seen.terminated, 1 - self._bonus(seen), later)
        explored = (1 - discount) * (1 - self._bonus(seen)) + discount * later
        explored = jnp.where(row < len(self.tries) - 1, explored, 0)
        return self._replace(explored=self.explored.at[row, seen.action].set(explored))

    def after_round(self, replay: Replay, actors: int, discount: float) -> "CountTable":
        """Counts each actor's newest transition. Goes back through any episode that ended."""

        def at(age: Array) -> Transition:
            return replay[(replay.added - 1 - age) % replay.capacity]

        def for_actor(actor: Array, table: CountTable) -> CountTable:
            newest = at(actors - 1 - actor)
            row = newest.extras["states"][0]
            tries = table.tries.at[row, newest.action].add(
                (row < len(table.tries) - 1).astype(jnp.int32)
            )

            def step(loop: tuple[CountTable, Array, Array]) -> tuple[CountTable, Array, Array]:
                table, age, _ = loop
                seen, earlier = at(age), at(age + actors)
                joined = (earlier.next_obs == seen.obs).all() & ~earlier.ended
                more = newest.ended & joined & (age + actors < replay.size)
                return table._backed_up(seen, discount), age + actors, more

            start = table._replace(tries=tries), actors - 1 - actor, jnp.array(True)
            return jax.lax.while_loop(lambda loop: loop[2], step, start)[0]

        return jax.lax.fori_loop(0, actors, for_actor, self)

    def replayed(self, batch: Transition, discount: float) -> "CountTable":
        table, _ = jax.lax.scan(lambda old, one: (old._backed_up(one, discount), None), self, batch)
        return table


class CountGrids(NamedTuple):
    """Counts in several grids, each over a few random projections of the observation.

    A projection is `(features - centre) @ projection + offset`, in cell widths. `directions` and
    `phases` are the draws from which `fitted` makes it.
    """

    directions: Float[Array, "feature projection"]
    phases: Float[Array, " projection"]
    projection: Float[Array, "feature projection"]
    centre: Float[Array, " feature"]
    offset: Float[Array, " projection"]
    counts: Int[Array, "table cell"]
    next_rebuild: Int[Array, ""]

    @staticmethod
    def empty(observations: Observations, first_rebuild: int, key: PRNGKeyArray) -> "CountGrids":
        shape = math.prod(observations.shape), TABLES * PROJECTIONS
        direction_key, phase_key = jr.split(key)
        drawn = jr.normal(direction_key, shape), jr.uniform(phase_key, shape[1:])
        unfitted = jnp.zeros(shape), jnp.zeros(shape[0]), jnp.zeros(shape[1])
        return CountGrids(
            *drawn, *unfitted, jnp.zeros((TABLES, CELLS), jnp.int32), jnp.int32(first_rebuild)
        )

    def of(self, observations: Observations, seen: Transition) -> Int[Array, " table"]:
        """An action with dimensions is too rarely repeated, so is known by where it led."""
        obs, action = (seen.next_obs, jnp.int32(0)) if seen.action.ndim else seen[:2]
        projected = (
            observations.features(obs).ravel() - self.centre
        ) @ self.projection + self.offset
        places = jnp.floor(projected.clip(-1e6, 1e6)).astype(jnp.int32).reshape(TABLES, PROJECTIONS)
        digest = jnp.full(TABLES, _mixed((action + 1).astype(jnp.uint32), 0))
        for place in places.T:
            digest = _mixed(digest, place)
        return (digest % CELLS).astype(jnp.int32)

    def counted(
        self, cells: Int[Array, "sample table"], real: Bool[Array, " sample"]
    ) -> "CountGrids":
        more = real.astype(jnp.int32)[:, None]
        return self._replace(counts=self.counts.at[jnp.arange(TABLES)[None], cells].add(more))

    def bonus(self, cells: Int[Array, "sample table"]) -> Float[Array, " sample"]:
        return jax.lax.rsqrt(
            1 + self.counts[jnp.arange(TABLES)[None], cells].astype(float).mean(axis=1)
        )

    def fitted(
        self, observations: Observations, replay: Replay, size: Array, shift: Array, scale: Array
    ) -> "CountGrids":
        """Sizes the cells by evenly spaced samples of the first `size` transitions.

        A feature counts by its correlation from one step to the next, so noise is not novelty.
        """
        samples = jnp.arange(min(SURVEYED, replay.capacity, _MOST_VALUES // len(self.centre) + 2))
        count = jnp.minimum(size, len(samples))
        slots, real = samples * (size // count), (samples < count)[:, None]
        seen, shift, weights = replay[slots], shift.ravel(), jnp.ones(len(self.directions))
        now, later = (
            jax.vmap(lambda obs: observations.features(obs).ravel())(side) - shift[None]
            for side in (seen.obs, seen.next_obs)
        )
        if not isinstance(observations, Codes | OneHot):
            spread, moved = (
                jnp.sum(x, axis=0, where=real) for x in (now**2 + later**2, (later - now) ** 2)
            )
            weights = (
                jnp.where(spread > 0, jnp.maximum(1 - moved / spread, 0.01), 1) / scale.ravel()
            )
        projection = weights[:, None] * self.directions
        projected = now @ projection
        mean, deviation = projected.mean(axis=0, where=real), projected.std(axis=0, where=real)
        width = jnp.where(deviation > 0, CELL_WIDTH * deviation, 1)
        return self._replace(
            projection=projection / width[None], centre=shift, offset=self.phases - mean / width
        )

    def recounted(
        self, observations: Observations, replay: Replay, size: Array, places: Array
    ) -> tuple["CountGrids", Array]:
        """The counts of the first `size` transitions alone, and every transition's cells."""

        def count(piece: Array, done: tuple[CountGrids, Array]) -> tuple[CountGrids, Array]:
            slots = piece * _RECOUNTED_AT_ONCE + jnp.arange(_RECOUNTED_AT_ONCE)
            seen = replay[slots % replay.capacity]
            cells = jax.vmap(lambda one: self.of(observations, one))(seen)
            written = jnp.where(slots < size, slots, replay.capacity)
            return done[0].counted(cells, slots < size), done[1].at[written].set(cells, mode="drop")

        start = self._replace(
            counts=jnp.zeros_like(self.counts), next_rebuild=2 * self.next_rebuild
        )
        return jax.lax.fori_loop(0, -(-size // _RECOUNTED_AT_ONCE), count, (start, places))
