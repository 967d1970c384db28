"""When a run's greedy policy is evaluated, and for how long."""

import numpy as np

from leadline.engines.job import Setup
from leadline.records.outcome import CURVE_POINTS
from leadline.records.run import PERIOD_ENDS

_LEAST_LIMIT = 10_000
# Ten in each period of a doubling schedule, and so on beyond the steps that any run may take.
_CHECKED_STEPS = np.cumsum(np.repeat(PERIOD_ENDS[0] // 10 * 2 ** np.arange(17), 10))


def evaluated_rounds(setup: Setup, stretch_ends: np.ndarray) -> frozenset[int]:
    """The first point of the curves at or after each check, and the end of each period.

    A run pauses at those anyway. Any other pause would change how its sums are rounded.
    """
    budget, steps = setup.config.budget, stretch_ends * setup.agent.actors
    if not budget.eval_episodes:
        return frozenset()
    every = budget.eval_every
    checks = steps // every if every else _CHECKED_STEPS.searchsorted(steps, side="right")
    return frozenset([*stretch_ends[np.diff(checks, prepend=0) > 0].tolist(), *setup.period_ends])


def episode_limit(setup: Setup) -> int:
    """For an environment that declares none, in which a greedy policy may well go in circles."""
    if setup.has_simulator and not setup.env.fallback_limit:  # type: ignore[attr-defined]
        return 2**31 - 1
    # It depends only on the task and its budget, so that all agents' totals are over one length.
    between = (setup.config.budget.steps or 0) // CURVE_POINTS
    limit = max(between, setup.env.episode_length or 0, _LEAST_LIMIT)
    return min(limit, getattr(setup.env, "fallback_limit", None) or 2**31 - 1)


def cut_note(setup: Setup) -> str:
    return (
        f"Some greedy episodes had not ended after {episode_limit(setup):,} steps, and "
        "greedy_return counts them as cut there. Give the environment a time limit."
    )


def notes(setup: Setup, stretch_ends: np.ndarray) -> list[str]:
    """Where the evaluations will not be as they were asked for."""
    budget, steps = setup.config.budget, stretch_ends * setup.agent.actors
    if not (every := budget.eval_every):
        return []
    said = []
    if setup.rounds is None:
        said.append(
            "With a budget in episodes of varying length, an evaluation may come up to 2% of the "
            "steps so far after its time, and each point of the curve keeps only its last."
        )
    elif every > steps[-1]:
        said.append(f"eval_every={every} exceeds the budget, so only the end is evaluated.")
    elif budget.doubling:
        said.append("Each evaluation waits for the next point of the curves, which grow sparser.")
    elif np.count_nonzero(steps % every == 0) < steps[-1] // every:
        said.append(
            f"Curves have a point every {steps[0]:,} steps or so, and each evaluation waits for "
            f"the next of those. For even gaps, make eval_every={every} a multiple of that."
        )
    if budget.may_stop:
        said.append("A run that stops early has greedy_return up to there, and no final value.")
    return said
