"""When a run's greedy policy is evaluated, and for how long."""

import numpy as np

from leadline.engines.job import Setup
from leadline.records.outcome import CURVE_POINTS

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
    elif np.count_nonzero(steps % every == 0) < steps[-1] // every:
        said.append(
            f"Curves have a point every {steps[0]:,} steps or so, and each evaluation waits for "
            f"the next of those. For even gaps, make eval_every={every} a multiple of that."
        )
    if budget.until_discovery or budget.until:
        said.append("A run that stops early has greedy_return up to there, and no final value.")
    return said
