"""What came of a greedy episode, and where its chance comes from."""

import math
import zlib
from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np

# Training uses smaller seeds, so these draws are never those that an agent learnt from.
SEED_OFFSET = 2**31
LONGEST_EPISODE = 1_000_000


class Episode(NamedTuple):
    """It was `endless` if only Leadline's own limit ended it."""

    score: float
    success: bool
    endless: bool
    raw_return: float | None = None


Episodes = Generator[Episode, None, None]


def fresh_seed(purpose: str, seed: int, now: int) -> int:
    """For episodes that a run plays at this round, and at no other time."""
    return SEED_OFFSET | zlib.crc32(f"{purpose} {seed} {now}".encode())


def returns_of(episodes: Sequence[Episode]) -> list[float]:
    """From beneath any reward wrappers, where those are known."""
    raw = [episode.raw_return for episode in episodes if episode.raw_return is not None]
    return raw or [episode.score for episode in episodes]


def mean_return(episodes: Sequence[Episode]) -> float:
    return float(np.mean(returns_of(episodes)))


def falls_short(episodes: Sequence[Episode], target: float) -> bool:
    """Whether the mean return is more than three standard errors below the target."""
    returns = returns_of(episodes)
    error = np.std(returns, ddof=1) / math.sqrt(len(returns)) if len(returns) > 1 else math.inf
    return bool(np.mean(returns) + 3 * error < target)


def curve_values(episodes: Sequence[Episode]) -> dict[str, float]:
    """What one evaluation adds to a run's curves."""
    returns = {
        "greedy_return": [episode.score for episode in episodes],
        "greedy_raw_return": [x.raw_return for x in episodes if x.raw_return is not None],
    }
    return {name: sum(values) / len(values) for name, values in returns.items() if values}
