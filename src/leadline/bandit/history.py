"""The rewarded decisions that a bandit refits from, kept unencoded, since the features change."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from leadline.bandit.columns import Columns, Contexts

_MOST_PARTS = 64


class Outcomes(NamedTuple):
    contexts: Contexts
    actions: Int[np.ndarray, " row"]
    rewards: Float[np.ndarray, " row"]

    @staticmethod
    def none() -> "Outcomes":
        contexts = Contexts(np.empty((0, 0)), np.empty((0, 0), object))
        return Outcomes(contexts, np.empty(0, np.int32), np.empty(0))

    @property
    def rows(self) -> int:
        return len(self.actions)

    def at(self, rows: Any) -> "Outcomes":
        return Outcomes(self.contexts.at(rows), self.actions[rows], self.rewards[rows])

    def widened(self, columns: Columns) -> "Outcomes":
        """With gaps in the columns that came later."""
        numbers = np.full((self.rows, len(columns.numeric)), np.nan)
        words = np.full((self.rows, len(columns.verbal)), None)
        for wide, narrow in zip((numbers, words), self.contexts, strict=True):
            wide[:, : narrow.shape[1]] = narrow
        return self._replace(contexts=Contexts(numbers, words))


def joined(parts: Sequence[Outcomes]) -> Outcomes:
    """A copy, which shares no memory with its parts."""
    fields = zip(*((*part.contexts, part.actions, part.rewards) for part in parts), strict=True)
    numbers, words, actions, rewards = map(np.concatenate, fields)
    return Outcomes(Contexts(numbers, words), actions, rewards)


def extended(parts: tuple[Outcomes, ...], new: Outcomes) -> tuple[Outcomes, ...]:
    """The first part is the largest, and is left alone so that adding a row copies little."""
    if len(parts) < _MOST_PARTS:
        return (*parts, joined([new]))
    return parts[0], joined([*parts[1:], new])
