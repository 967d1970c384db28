"""Each run's exploration against its score and its uncertainty."""

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from leadline.reports import style

FORGETTING = "agent.forgetting"
SHARE = "Share of steps that explored"


def score_against_exploration(points: pd.DataFrame, colours: style.Colours) -> Figure:
    figure, axes = style.panels(points["task"].nunique())
    agents = sorted(points["agent"].unique())
    entries = {}
    for panel, (task, own) in zip(axes, points.groupby("task", sort=False), strict=True):
        for agent, runs in own.groupby("agent"):
            marker = style.MARKERS[agents.index(agent) % len(style.MARKERS)]
            look: style.Look = {
                "color": colours[agent],
                "markersize": 3.5,
                "alpha": 0.7,
                "markeredgewidth": 0,
            }
            (entries[agent],) = panel.plot(runs["share"], runs["score"], marker, **look)
        panel.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
        panel.locator_params(nbins=5)
        panel.set(title=style.label(task), xlabel=SHARE)
    figure.supylabel("Score")
    style.legend_below(figure, entries)
    return figure


def exploration_against_uncertainty(points: pd.DataFrame, colours: style.Colours) -> Figure:
    """Coloured by forgetting where that varies, and otherwise by agent."""
    figure, axes = style.panels(points["task"].nunique())
    by_forgetting = points[FORGETTING].nunique() > 1
    scale = ScalarMappable(Normalize(0, 1), "viridis")
    for panel, (task, own) in zip(axes, points.groupby("task", sort=False), strict=True):
        edges = to_rgba_array([colours[agent] for agent in own["agent"]])
        if by_forgetting:
            forgetting = own[FORGETTING].to_numpy(dtype=float)
            edges = np.where(np.isnan(forgetting)[:, None], edges, scale.to_rgba(forgetting))
        faces = np.where(own[["above_average"]], edges, 0)
        panel.scatter(
            own["mean_uncertainty"], own["share"], 14, faces, edgecolors=edges.tolist(), lw=0.8
        )
        if own["mean_uncertainty"].min() > 0:
            style.log_axis(panel, "x")
        panel.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
        panel.set(title=style.label(task), xlabel="Mean uncertainty")
    if by_forgetting:
        figure.colorbar(scale, ax=axes, label="Forgetting", fraction=0.03, aspect=30)
    figure.supylabel(SHARE)
    faces_by_name = {"Scored above average": "black", "The other runs": "white"}
    entries = {
        name: Line2D([], [], color="black", marker="o", linestyle="", markerfacecolor=face)
        for name, face in faces_by_name.items()
    }
    style.legend_below(figure, entries)
    return figure
