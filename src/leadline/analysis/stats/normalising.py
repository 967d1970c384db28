"""Putting the scores of different environments on one scale."""

import numpy as np
import pandas as pd


def percentile_scale(scores: np.ndarray) -> tuple[float, float]:
    """The score that becomes 0, and the distance from it to the one that becomes 1.

    These come from the 5th and 95th percentiles, or from the extremes where those coincide.
    """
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
