"""What came of a run."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

import numpy as np

CURVE_POINTS = 100

# Diagnostics that count events. Their curves are rates per step; a run's total has its own name.
TOTALS = {
    "goal": "goals",
    "exploration": "exploration_steps",
    "random_action": "random_steps",
    "last_cell": "last_cell_visits",
    "wrong_turn": "bad_episodes",
    "regret": "total_regret",
}

# Only a run in which no episode ended by itself has this diagnostic, and its greedy twin.
PER_STEP = "reward_per_step"
# What stands for each return on a task that never ends, if all of the compared runs have it.
IN_PLACE_OF_RETURNS = {
    "score": f"mean_{PER_STEP}",
    "final_return": f"final_{PER_STEP}",
    "final_greedy_return": f"final_greedy_{PER_STEP}",
}

# Each milestone is a metric, 1 or 0, and one that was reached has a second for its episode.
MILESTONES = {"learnt": "episodes_to_learn", "solved": "episodes_to_solve"}


class Status(StrEnum):
    FINISHED = "finished"  # Used its whole budget, whether or not it found the goal.
    STOPPED = "stopped"  # Ended at its discovery, a milestone or a return, so it has no score.
    DIVERGED = "diverged"  # Its numbers stopped being finite, so it has no score.
    MISSING = "missing"  # Asked for, but never finished.


class Verdict(NamedTuple):
    """As much of an outcome as a search may use."""

    status: str
    discovered: bool
    score: float | None
    final_return: float | None


@dataclass(frozen=True)
class Outcome:
    """The facts of one run. docs/formats.md describes its `metrics` and `curves`.

    `curves["step"]` holds where each point ends, and `curves["coverage"]` the visits to each state.
    """

    status: Status
    discovery_step: int | None
    discovery_episode: int | None
    env_steps: int
    episodes_done: int
    member_updates: int
    score: float | None
    final_return: float | None
    metrics: dict[str, float] = field(default_factory=dict)
    curves: dict[str, np.ndarray] = field(default_factory=dict)
    seconds: float = 0.0
    notes: tuple[str, ...] = ()

    @property
    def discovered(self) -> bool:
        return self.discovery_step is not None
