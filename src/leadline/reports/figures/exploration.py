"""Each run's exploration against its score and its uncertainty."""

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from leadline.analysis.runs.tasks import scored
from leadline.reports import style

FEWEST_POINTS, MOST_POINTS = 5, 500
FORGETTING = "agent.forgetting"
LABELS = {
    "share": "Share of steps that explored",
    "score": "Mean return over the run",
    "mean_uncertainty": "Mean uncertainty",
}


def scatter_points(runs: pd.DataFrame, margins: pd.Series, axes: list[str]) -> pd.DataFrame:
    """A sample of runs from each task that has enough, and a score beyond DeepSea's move costs."""
    numeric = ["score", "exploration_steps", "env_steps", "mean_uncertainty", FORGETTING]
    runs = scored(runs)
    points = runs.reindex(columns=numeric).astype(float).join(runs[["task", "agent"]])
    points["share"] = points["exploration_steps"] / points["env_steps"]
    margin = points["task"].map(margins).astype(float)
    means = points.groupby(["task", "agent"])["score"].transform("mean")
    points["above_average"] = points["score"] > means + margin
    points = points[np.isfinite(margin) | ("score" not in axes)].dropna(subset=axes)
    points = points.groupby("task").filter(lambda task: task["share"].nunique() >= FEWEST_POINTS)
    return points.sample(frac=1, random_state=0).groupby("task").head(MOST_POINTS).sort_index()


def scatter(points: pd.DataFrame, x: str, y: str, colours: style.Colours) -> Figure:
    """Coloured by forgetting where that varies, and otherwise by agent. Each has its marker."""
    figure, axes = style.panels(points["task"].nunique())
    agents, entries = sorted(points["agent"].unique()), {}
    by_forgetting = points[FORGETTING].nunique() > 1
    scale = ScalarMappable(Normalize(0, 1), "viridis")
    for panel, (task, in_task) in zip(axes, points.groupby("task", sort=False), strict=True):
        for agent, runs in in_task.groupby("agent"):
            marker = style.marker(agents.index(agent))
            colour, edges = colours[agent], to_rgba_array([colours[agent]] * len(runs))
            if by_forgetting and runs[FORGETTING].notna().all():
                colour, edges = style.GREY, scale.to_rgba(runs[FORGETTING].to_numpy())
            faces = np.where(runs[["above_average"]], edges, 0)
            panel.scatter(runs[x], runs[y], 14, faces, marker=marker, ec=edges, lw=0.8)
            entries[agent] = Line2D([], [], color=colour, marker=marker, linestyle="")
        if x == "mean_uncertainty" and in_task[x].min() > 0:
            style.log_axis(panel, "x")
        panel.set(title=style.title(panel, task), xlabel=LABELS[x])
    style.y_label(figure, LABELS[y])
    if by_forgetting:
        figure.colorbar(scale, ax=axes, label="Forgetting", fraction=0.03, aspect=30)
    style.legend_below(figure, entries)
    return figure
