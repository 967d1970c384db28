"""What came of a greedy episode, and where its chance comes from."""

from typing import NamedTuple

# Training uses smaller seeds, so these draws are never those that an agent learnt from.
SEED_OFFSET = 2**31
LONGEST_EPISODE = 1_000_000


class Episode(NamedTuple):
    """It was `endless` if only Leadline's own limit ended it.

    `value` is the agent's own estimate of its best action at the first observation.
    """

    score: float
    success: bool
    endless: bool
    value: float
    raw_return: float | None = None
