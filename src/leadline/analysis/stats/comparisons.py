"""Comparing agents over tasks. Each argument holds one array of seed scores per task."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import optimize, stats

from leadline.analysis.stats.intervals import (
    BATCH_VALUES,
    RESAMPLES,
    TAIL,
    Interval,
    Z,
    student_factor,
)
from leadline.errors import InputError

Scores = Sequence[np.ndarray]


def interquartile_mean(scores: Scores) -> tuple[float, Interval | None]:
    """The mean of the middle half of all runs, and its interval if every task has two seeds.

    The bootstrap resamples seeds within each task. Its percentiles alone are too narrow with few
    seeds, so the interval also spans Student's multiple of its standard error.
    """
    tasks = _checked(scores)
    estimate = float(stats.trim_mean(np.concatenate(tasks), 0.25))
    seeds = min(map(len, tasks))
    if seeds < 2:
        return estimate, None
    rng = np.random.default_rng(0)
    batch = int(np.clip(BATCH_VALUES // sum(map(len, tasks)), 1, RESAMPLES))

    def resample() -> np.ndarray:
        drawn = np.hstack([rng.choice(task, (batch, len(task))) for task in tasks])
        return stats.trim_mean(drawn, 0.25, axis=1)

    replicates = np.concatenate([resample() for _ in range(RESAMPLES // batch)])
    half = student_factor(seeds) * replicates.std() * math.sqrt(seeds / (seeds - 1))
    low, high = np.quantile(replicates, [TAIL, 1 - TAIL])
    return estimate, (float(min(low, estimate - half)), float(max(high, estimate + half)))


def probability_of_improvement(first: Scores, second: Scores) -> tuple[float, Interval]:
    """The chance that a run of `first` beats one of `second` on a random task. Ties count half.

    The interval inverts a test, as Wilson's does, with Hanley and McNeil's variance made
    symmetric. A bootstrap would claim certainty whenever one agent's few seeds all win.
    """
    if len(first) != len(second):
        raise InputError(f"Both agents need the same tasks, not {len(first)} and {len(second)}.")
    pairs = list(zip(_checked(first), _checked(second), strict=True))
    sizes = np.array([(len(ours), len(theirs)) for ours, theirs in pairs])
    wins = [stats.mannwhitneyu(*pair, method="asymptotic").statistic for pair in pairs]
    estimate = float(np.mean(wins / sizes.prod(1)))

    def excess(chance: float) -> float:
        overlap = (1 - chance) / (2 - chance) + chance / (1 + chance)
        variances = chance * (1 - chance) * (1 + (sizes.mean(1) - 1) * overlap) / sizes.prod(1)
        return abs(estimate - chance) - Z * math.sqrt(variances.sum()) / len(pairs)

    inside = min(max(estimate, 1e-12), 1 - 1e-12)
    low = optimize.brentq(excess, 0, inside) if estimate > 0 else 0.0
    high = optimize.brentq(excess, inside, 1) if estimate < 1 else 1.0
    return estimate, (low, high)


def _checked(scores: Scores) -> list[np.ndarray]:
    tasks = [np.asarray(task, dtype=float) for task in scores]
    if not tasks or not all(t.ndim == 1 and t.size and np.isfinite(t).all() for t in tasks):
        raise InputError("Give one list of finite scores for each task, with a score per seed.")
    return tasks
