"""Bands over time, and maps of where the agents went."""

from functools import partial
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from leadline.analysis.runs.groups import natural_key
from leadline.reports import style
from leadline.reports.summaries.dynamics import Coverage, Line

FEW_POINTS = 12
FEWEST_FOR_A_BAND = 5  # With fewer seeds, Student's band floods the plot.


def over_time(lines: list[Line], quantity: str, colours: style.Colours, step: Any = None) -> Figure:
    """A panel per task. Each contender has a dash, so that no line hides another."""
    tasks = list(dict.fromkeys(line.task for line in lines))
    figure, axes = style.panels(len(tasks), height=1.9)
    entries: dict = dict.fromkeys(sorted({line.contender for line in lines}, key=natural_key))
    for line in lines:
        panel, band = axes[tasks.index(line.task)], line.band
        colour = colours.get(line.contender, colours[line.agent])
        (entries[line.contender],) = panel.plot(
            band.time,
            band.value,
            linestyle=style.DASHES[list(entries).index(line.contender) % len(style.DASHES)],
            color=colour,
            drawstyle=f"steps-{step}" if step else "default",
            marker="." if not step and np.isfinite(band.value).sum() <= FEW_POINTS else "",
            label=line.contender,
        )
        alpha = 0.18 if len(entries) < 4 else 0.08
        if band.seeds >= FEWEST_FOR_A_BAND:
            panel.fill_between(band.time, band.low, band.high, step=step, fc=colour, alpha=alpha)
        elif len(band.each) > 1:
            panel.plot(band.time, np.transpose(band.each), c=colour, lw=0.5, alpha=0.4, zorder=1)
        if line.spans_0_to_1:
            panel.update_datalim([(0, 0), (0, 1)])
    for panel, task in zip(axes, tasks, strict=True):
        panel.set(title=style.title(panel, task), xlabel="Environment steps", xlim=(0, None))
        style.few_ticks(panel.xaxis)
        style.few_ticks(panel.yaxis)
    style.y_label(figure, quantity)
    style.legend_below(figure, entries)
    return figure


survival = partial(over_time, step="post")


def coverage_maps(maps: list[Coverage]) -> Figure:
    figure, axes = style.panels(len(maps), height=2.4)
    visited = np.hstack([[1, 10], *(sea.visits[sea.visits > 0] for sea in maps)])
    norm = LogNorm(visited.min(), visited.max())
    palette = mpl.colormaps["viridis"].with_extremes(bad="#DDDDDD")
    for panel, sea in zip(axes, maps, strict=True):
        colours = palette(norm(np.ma.masked_equal(sea.visits, 0)))
        colours[np.triu_indices(size := len(sea.visits), k=1)] = 1
        panel.imshow(colours, interpolation="none")
        panel.set_title(f"{style.label(sea.contender, 28)}\n{style.label(sea.task, 28)}")
        panel.set(xlabel="Column", ylabel="Row")
        reached = f"{sea.states:.0f} of {size * (size + 1) // 2}\nstates per run"
        panel.text(0.98, 0.98, reached, transform=panel.transAxes, ha="right", va="top", size=7)
        style.few_ticks(panel.xaxis, whole=True)
        style.few_ticks(panel.yaxis, whole=True)
    scale = mpl.cm.ScalarMappable(norm, palette)
    figure.colorbar(scale, ax=axes, label="Visits per run", format="%g", fraction=0.03, aspect=30)
    return figure
