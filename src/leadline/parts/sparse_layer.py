"""A first layer on one-hot observations, whose training costs the same however many there are.

It computes dense Adam without momentum, and a dense copy to a target. Under that optimiser a row
without a gradient does not move, and its second moment only decays, which is made up when it next
has one. Likewise a row is copied to the target only when it first moves after a sync.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

_BETA_2 = 0.999
_WEIGHTS, _SQUARES, _AT_SYNC = range(3)

States = Int[Array, " sample"]
Block = Float[Array, "sample unit"]


def first_copies(states: States) -> Int[Array, " sample"]:
    """Where each sample's state first stands in the batch."""
    places = jnp.arange(len(states))
    return jnp.where(states[:, None] == states[None, :], places[:, None], len(states)).min(axis=0)


class SparseLayer(NamedTuple):
    """`moved` and `synced` are the gradient steps of each row's last move and of the last sync.

    The last row, for the all-zero observation, stays zero.
    """

    # XLA updates one table in place. Given three, it cannot order their reads and writes.
    table: Float[Array, "state 3 unit"]
    moved: Int[Array, " state"]
    synced: Int[Array, ""]
    steps: Int[Array, ""]

    @staticmethod
    def of(weights: Float[Array, "state unit"]) -> "SparseLayer":
        table = jnp.pad(weights[:, None], ((0, 1), (0, 2), (0, 0)))
        return SparseLayer(table, jnp.zeros(len(table), jnp.int32), jnp.int32(0), jnp.int32(0))

    def online(self, states: States) -> Block:
        return self.table[states, _WEIGHTS]

    def target(self, states: States) -> Block:
        return self.table[states, jnp.where(self.moved[states] > self.synced, _AT_SYNC, _WEIGHTS)]

    def sync(self) -> "SparseLayer":
        return self._replace(synced=self.steps)

    def apply_gradients(
        self, states: States, gradient: Block, rate: float, epsilon: float
    ) -> "SparseLayer":
        """One step. Of several samples in one state, one has all its gradient and the rest zero."""
        steps = self.steps + 1
        decay = _BETA_2 ** (steps - self.moved[states]).astype(float)
        squares = decay[:, None] * self.table[states, _SQUARES] + (1 - _BETA_2) * gradient**2
        unbiased = squares / (1 - _BETA_2 ** steps.astype(float))
        weights = self.online(states) - rate * gradient / (jnp.sqrt(unbiased) + epsilon)
        rows = jnp.stack([weights, squares, self.target(states)], axis=1)
        moves = (gradient != 0).any(axis=1) & (states < len(self.table) - 1)
        places = jnp.where(moves, states, len(self.table))
        return self._replace(
            table=self.table.at[places].set(rows, mode="drop"),
            moved=self.moved.at[places].set(steps, mode="drop"),
            steps=steps,
        )
