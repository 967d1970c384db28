"""What came of a greedy episode, and where its chance comes from."""

from collections.abc import Sequence
from typing import NamedTuple

# Training uses smaller seeds, so these draws are never those that an agent learnt from.
SEED_OFFSET = 2**31
LONGEST_EPISODE = 1_000_000


class Episode(NamedTuple):
    """It was `endless` if only Leadline's own limit ended it."""

    score: float
    success: bool
    endless: bool
    raw_return: float | None = None


def curve_values(episodes: Sequence[Episode]) -> dict[str, float]:
    """What one evaluation adds to a run's curves."""
    returns = {
        "greedy_return": [episode.score for episode in episodes],
        "greedy_raw_return": [x.raw_return for x in episodes if x.raw_return is not None],
    }
    return {name: sum(values) / len(values) for name, values in returns.items() if values}
