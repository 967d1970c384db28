"""The kernel's random numbers."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from leadline.agents.dqn import DQN
from leadline.core.keys import host_stream
from leadline.core.task import Rows
from leadline.kernel.state import INDEX, NO_DRAWS, RandomDraws


class Draws:
    """An endless table of random 32-bit integers. Any rows can be read, in any order."""

    def __init__(self, seed: int, name: str, width: int) -> None:
        self._generator = np.random.PCG64DXSM(host_stream(seed, name))
        self._words = (width + 1) // 2
        self._row = 0

    def rows(self, first: int, count: int) -> np.ndarray:
        if first != self._row:
            self._generator.advance((first - self._row) * self._words)
        self._row = first + count
        words = self._generator.random_raw(count * self._words)
        return words.view(np.uint32).reshape(count, 2 * self._words)


class Dice:
    """The chance that only some runs have: ε-greedy actions, slips, noise, images and masks."""

    def __init__(self, seed: int, agent: Any, rounds: int) -> None:
        self._agent, self._rounds, self._actors = agent, rounds, agent.actors
        self._dithering = isinstance(agent, DQN)
        self._mask_probability = getattr(agent, "mask_probability", 1)
        self.dithers = Draws(seed, "dithers", 2 * agent.actors)
        self.moves = Draws(seed, "moves", 2 * agent.actors)
        self.starts = Draws(seed, "starts", agent.actors)
        self.masks = Draws(seed, "masks", agent.actors * agent.members)

    def roll(self, start: int, count: int, slip_probability: float | None) -> RandomDraws:
        """RandomDraws for so many rounds, without its members and batches."""
        luck = NO_DRAWS
        if self._dithering:
            coin, die = np.hsplit(_uniform(self.dithers.rows(start, count)), 2)
            epsilon = self._agent.epsilon(np.arange(start, start + count)[:, None] / self._rounds)
            dithers = np.where(coin < epsilon, die * self._agent.task.actions, -1)
            luck = luck._replace(dithers=dithers.astype(np.int32))
        if slip_probability is not None:
            coin, noise = np.hsplit(self.moves.rows(start, count), 2)
            luck = luck._replace(slips=_uniform(coin) < slip_probability, noise=normal(noise))
        if isinstance(observations := self._agent.task.observations, Rows):
            rows = _uniform(self.starts.rows(start, count)[:, : self._actors])
            luck = luck._replace(starts=(rows * len(observations.table)).astype(INDEX))
        if self._mask_probability < 1:
            bits = self.masks.rows(start, count)[:, : self._actors * self._agent.members]
            masks = _uniform(bits) < self._mask_probability
            luck = luck._replace(masks=masks.reshape(count, self._actors, -1))
        return luck


def _uniform(bits: np.ndarray) -> np.ndarray:
    """Turns random 32-bit integers into numbers strictly between 0 and 1."""
    return (bits + 0.5) / 2**32


def normal(bits: np.ndarray) -> np.ndarray:
    """Turns random 32-bit integers into standard normal numbers."""
    return ndtri(_uniform(bits)).astype(np.float32)
