"""Comparing agents over tasks. Each argument holds the scores of each task, by seed.

A Series names its seeds in its index, and a plain list has seeds 0 and up. Tasks that share a seed
are resampled together.
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import optimize, stats

from leadline.analysis.stats.intervals import (
    BATCH_VALUES,
    RESAMPLES,
    TAIL,
    Interval,
    Z,
    student_factor,
    variance_inflation,
)

Scores = Sequence[pd.Series | np.ndarray]


def interquartile_mean(scores: Scores) -> tuple[float, Interval | None]:
    """The mean of the middle half of all runs, and its interval if every task has two seeds.

    The bootstrap resamples whole seeds. Its percentiles alone are too narrow with few
    seeds, so the interval also spans Student's multiple of its standard error.
    """
    tasks = list(map(pd.Series, scores))
    estimate = float(stats.trim_mean(np.concatenate(tasks), 0.25))
    seeds = min(map(len, tasks))
    if seeds < 2:
        return estimate, None
    rng = np.random.default_rng(0)
    batch = int(np.clip(BATCH_VALUES // sum(map(len, tasks)), 1, RESAMPLES))

    # Seeds that ran in the same tasks stand in for each other, so every task keeps its size.
    by_seed = pd.concat(tasks, axis=1).to_numpy()
    ran, kind = np.unique(np.isfinite(by_seed), axis=0, return_inverse=True)
    blocks = [by_seed[kind.ravel() == index][:, part] for index, part in enumerate(ran)]

    def resample() -> np.ndarray:
        drawn = np.hstack([rng.choice(x, (batch, len(x))).reshape(batch, -1) for x in blocks])
        return stats.trim_mean(drawn, 0.25, axis=1)

    replicates = np.concatenate([resample() for _ in range(RESAMPLES // batch)])
    half = student_factor(seeds) * replicates.std() * math.sqrt(seeds / (seeds - 1))
    low, high = np.quantile(replicates, [TAIL, 1 - TAIL])
    return estimate, (float(min(low, estimate - half)), float(max(high, estimate + half)))


def probability_of_improvement(
    first: Scores, second: Scores, margins: Sequence[float] | None = None
) -> tuple[float, Interval]:
    """The chance that a run of `first` beats one of `second` on a random task.

    Ties count half, and so do differences within that task's entry in `margins`.
    The interval inverts a test, as Wilson's does, with Hanley and McNeil's variance made
    symmetric. A bootstrap would claim certainty whenever one agent's few seeds all win.
    """
    pairs = list(zip(map(pd.Series, first), map(pd.Series, second), strict=True))
    sizes = np.array([(len(ours), len(theirs)) for ours, theirs in pairs])
    margins = [0.0] * len(pairs) if margins is None else margins
    shares = (_share_of_wins(*pair, margin) for pair, margin in zip(pairs, margins, strict=True))
    chances, residuals = zip(*shares, strict=True)
    estimate = float(np.mean(chances))
    inflation = variance_inflation(pd.DataFrame(residuals).fillna(0).to_numpy())

    def excess(chance: float) -> float:
        overlap = (1 - chance) / (2 - chance) + chance / (1 + chance)
        variances = chance * (1 - chance) * (1 + (sizes.mean(1) - 1) * overlap) / sizes.prod(1)
        return abs(estimate - chance) - Z * math.sqrt(inflation * variances.sum()) / len(pairs)

    inside = min(max(estimate, 1e-12), 1 - 1e-12)
    low = optimize.brentq(excess, 0, inside) if estimate > 0 else 0.0
    high = optimize.brentq(excess, inside, 1) if estimate < 1 else 1.0
    return estimate, (low, high)


def _share_of_wins(ours: pd.Series, theirs: pd.Series, margin: float) -> tuple[float, pd.Series]:
    """In one task, and each seed's part in its error."""
    first, second = (
        (rivals.searchsorted(x - margin, "left") + rivals.searchsorted(x + margin, "right")) / 2
        for x, rivals in ((ours, np.sort(theirs)), (theirs, np.sort(ours)))
    )
    pairs = len(ours) * len(theirs)
    wins = pd.Series((first - first.mean()) / pairs, ours.index)
    losses = pd.Series((second - second.mean()) / pairs, theirs.index)
    return first.sum() / pairs, wins.sub(losses, fill_value=0)


def percentile_scale(scores: np.ndarray) -> tuple[float, float]:
    """The 5th percentile and its distance from the 95th, or the extremes' where those coincide."""
    low, high = np.percentile(scores, [5, 95])
    if low == high:
        low, high = scores.min(), scores.max()
    return float(low), float(high - low) or 1.0


def normalised_scores(rows: pd.DataFrame) -> np.ndarray:
    """Each row's score, on the scale of its environment's single runs, which the rows are."""
    scales = {
        env: percentile_scale(runs.to_numpy()) for env, runs in rows.groupby("environment")["score"]
    }
    low, span = np.array([scales[env] for env in rows["environment"].to_numpy()]).T
    return (rows["score"].to_numpy() - low) / span
