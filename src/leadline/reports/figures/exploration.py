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
    agents = sorted(points["name"].unique())
    entries = {}
    for panel, (task, own) in zip(axes, points.groupby("task", sort=False), strict=True):
        for agent, runs in own.groupby("name"):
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
        panel.set(title=style.title(panel, task), xlabel=SHARE)
        if own["deep_sea"].all():
            panel.update_datalim([(own["share"].min(), 0), (own["share"].min(), 1)])
    style.y_label(figure, "Mean return over the run")
    style.legend_below(figure, entries)
    return figure


def exploration_against_uncertainty(points: pd.DataFrame, colours: style.Colours) -> Figure:
    """Coloured by forgetting where that varies, and otherwise by agent. Each has its marker."""
    figure, axes = style.panels(points["task"].nunique())
    agents = sorted(points["name"].unique())
    by_forgetting = points[FORGETTING].nunique() > 1
    scale = ScalarMappable(Normalize(0, 1), "viridis")
    entries = {}
    for panel, (task, own) in zip(axes, points.groupby("task", sort=False), strict=True):
        for agent, runs in own.groupby("name"):
            marker = style.MARKERS[agents.index(agent) % len(style.MARKERS)]
            colour, edges = colours[agent], to_rgba_array([colours[agent]] * len(runs))
            if by_forgetting and runs[FORGETTING].notna().all():
                colour, edges = style.GREY, scale.to_rgba(runs[FORGETTING].to_numpy(dtype=float))
            faces = np.where(runs[["above_average"]], edges, 0)
            place = runs["mean_uncertainty"], runs["share"]
            panel.scatter(*place, 14, faces, marker=marker, edgecolors=edges.tolist(), lw=0.8)
            entries[agent] = Line2D([], [], color=colour, marker=marker, linestyle="")
        if own["mean_uncertainty"].min() > 0:
            style.log_axis(panel, "x")
        panel.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
        panel.set(title=style.title(panel, task), xlabel="Mean uncertainty")
    style.y_label(figure, SHARE)
    if by_forgetting:
        figure.colorbar(scale, ax=axes, label="Forgetting", fraction=0.03, aspect=30)
    entries["Open: average or below"] = Line2D([], [], color="black", marker="o", ls="", mfc="w")
    style.legend_below(figure, entries)
    return figure
