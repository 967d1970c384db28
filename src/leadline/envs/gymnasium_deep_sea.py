"""DeepSea for any library that speaks Gymnasium. Importing this module registers it."""

from typing import Any

import gymnasium
import numpy as np

ID = "leadline/DeepSea-v0"
_MOVE_COST = 0.01


class GymnasiumDeepSea(gymnasium.Env[int, int]):
    """The observation is the cell, `row * size + column`, and `size**2` once the episode is over.

    `mapping_seed` fixes which action means right in each cell; 42 gives bsuite's map.
    """

    def __init__(self, size: int = 10, stochastic: bool = False, mapping_seed: int = 42) -> None:
        if not isinstance(size, int | np.integer) or not 1 <= size <= 1000:
            raise ValueError(f"size={size!r} must be a whole number from 1 to 1000.")
        self.size, self.stochastic, self.mapping_seed = size, stochastic, mapping_seed
        self.observation_space = gymnasium.spaces.Discrete(size**2 + 1)
        self.action_space = gymnasium.spaces.Discrete(2)
        self._right = np.random.RandomState(mapping_seed).binomial(1, 0.5, (size, size))
        self._row = self._column = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._row = self._column = 0
        return 0, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        row, column, last = self._row, self._column, self.size - 1
        if row > last:
            raise gymnasium.error.ResetNeeded("The episode is over. Call reset.")
        right = bool(action == self._right[row, column])
        success = right and column == last
        reward = success - right * _MOVE_COST / self.size
        if self.stochastic and row == last and column in (0, last):
            reward += self.np_random.normal()
        if not right:
            column = max(column - 1, 0)
        elif not (self.stochastic and self.np_random.random() < 1 / self.size):
            column = min(column + 1, last)
        self._row, self._column = row + 1, column
        obs = self.size**2 if row == last else self._row * self.size + column
        return obs, reward, row == last, False, {"is_success": success}


def register() -> None:
    if ID not in gymnasium.registry:
        gymnasium.register(ID, f"{__name__}:{GymnasiumDeepSea.__name__}")


register()
