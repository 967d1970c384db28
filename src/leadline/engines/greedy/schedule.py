"""When a run's greedy policy is evaluated, and what its episodes add to the run's curves."""

from collections.abc import Sequence

import numpy as np

from leadline.engines.greedy.episodes import Episode
from leadline.engines.job import Setup

CURVES = {"greedy_return": "score", "greedy_value": "value", "greedy_raw_return": "raw_return"}
_LEAST_LIMIT = 10_000


def evaluated_rounds(setup: Setup, stretch_ends: np.ndarray) -> frozenset[int]:
    """The first point of the curves at or after each multiple of `eval_every`.

    A run pauses at those anyway. Any other pause would change how its sums are rounded.
    """
    if not (every := setup.config.budget.eval_every):
        return frozenset()
    periods = stretch_ends * setup.agent.actors // every
    return frozenset(stretch_ends[np.diff(periods, prepend=0) > 0].tolist())


def episode_limit(setup: Setup) -> int:
    """For an environment that declares none, in which a greedy policy may well go in circles."""
    return max(setup.config.budget.eval_every, setup.env.episode_length or 0, _LEAST_LIMIT)


def cut_note(limit: int) -> str:
    return (
        f"Some greedy episodes had not ended after {limit:,} steps, and greedy_return counts them "
        "as cut there. Give the environment a time limit, or raise eval_every."
    )


def means(episodes: Sequence[Episode]) -> dict[str, float]:
    """Each curve's value at one evaluation."""
    known = {
        name: [x for episode in episodes if (x := getattr(episode, field)) is not None]
        for name, field in CURVES.items()
    }
    return {name: sum(values) / len(values) for name, values in known.items() if values}
