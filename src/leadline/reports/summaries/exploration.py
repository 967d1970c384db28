"""Exploration against score and uncertainty, run by run."""

import pandas as pd

from leadline.analysis.runs.tasks import scored

MOST_POINTS = 500
FORGETTING = "agent.forgetting"


def exploration_points(runs: pd.DataFrame) -> pd.DataFrame:
    """A sample of each task's runs, with the `share` of their steps that explored.

    `above_average` says whether the run scored above its agent's mean in that task.
    """
    wanted = ["task", "agent", "score", "exploration_steps", "mean_uncertainty", FORGETTING]
    points = scored(runs).reindex(columns=[*wanted, "env_steps"])
    points = points.dropna(subset=["score", "exploration_steps"])
    points = points.assign(
        share=points["exploration_steps"] / points.pop("env_steps").astype(float),
        above_average=points["score"]
        > points.groupby(["task", "agent"])["score"].transform("mean"),
    )
    return points.sample(frac=1, random_state=0).groupby("task").head(MOST_POINTS).sort_index()
