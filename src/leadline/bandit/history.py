"""The rewarded decisions that a bandit refits from, kept unencoded, since the features change."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from leadline.bandit.columns import Columns, Contexts


class Outcomes(NamedTuple):
    """`probabilities` are NaN where none was given, and `errors` are the model's, standardised.

    A row that is `later` is known to come after all those before it.
    """

    contexts: Contexts
    actions: Int[np.ndarray, " row"]
    rewards: Float[np.ndarray, " row"]
    probabilities: Float[np.ndarray, " row"]
    weights: Float[np.ndarray, " row"]
    errors: Float[np.ndarray, " row"]
    later: Bool[np.ndarray, " row"]

    @classmethod
    def of(
        cls, contexts: Contexts, actions: Any, rewards: Any, chances: Any = np.nan, weights: Any = 1
    ) -> Self:
        ones = np.ones(len(actions))
        given = np.asarray(actions, np.int32), rewards * ones, chances * ones, weights * ones
        return cls(contexts, *given, 0 * ones, ones < 0)

    @property
    def rows(self) -> int:
        return len(self.actions)

    def at(self, rows: Any) -> "Outcomes":
        return jax.tree.map(lambda column: column[rows], self)

    def widened(self, columns: Columns) -> "Outcomes":
        return self._replace(contexts=self.contexts.widened(columns))


def joined(parts: Sequence[Any]) -> Any:
    """Outcomes or contexts end to end, in a copy that shares no memory with them."""
    return jax.tree.map(lambda *columns: np.concatenate(columns), *parts)
