"""Bands over time, and maps of where the agents went."""

import matplotlib as mpl
import numpy as np
from matplotlib import ticker
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from leadline.analysis.runs.groups import natural_key
from leadline.reports import style
from leadline.reports.summaries.dynamics import Coverage, Line

FEW_POINTS = 12


def over_time(
    lines: list[Line], quantity: str, colours: style.Colours, survival: bool = False
) -> Figure:
    """A panel per task. Variants that share their agent's colour have a dash each."""
    tasks = list(dict.fromkeys(line.task for line in lines))
    figure, axes = style.panels(len(tasks), height=1.9)
    shades = {line.contender: colours.get(line.contender, colours[line.agent]) for line in lines}
    entries: dict = dict.fromkeys(sorted(shades, key=natural_key))
    for index, line in enumerate(lines):
        panel, band, colour = axes[tasks.index(line.task)], line.band, shades[line.contender]
        alike = [name for name in entries if shades[name] == colour]
        hidden = sum(_covers(line, earlier) for earlier in lines[:index])
        dash = alike.index(line.contender) if len(alike) > 1 else hidden
        (entries[line.contender],) = panel.plot(
            band.time,
            band.value,
            linestyle=style.DASHES[dash % len(style.DASHES)],
            color=colour,
            drawstyle="steps-post" if survival else "default",
            marker="o" if not survival and np.isfinite(band.value).sum() <= FEW_POINTS else "",
            markersize=3,
            label=line.contender,
        )
        if line.deep_sea_return:
            panel.update_datalim([(0, 0), (0, 1)])
        shading: style.Look = {
            "color": colour,
            "alpha": 0.18 if len(entries) < 4 else 0.08,
            "lw": 0,
            "step": "post" if survival else None,
        }
        panel.fill_between(band.time, band.low, band.high, **shading)
    for panel, task in zip(axes, tasks, strict=True):
        panel.set(title=style.title(panel, task), xlabel="Environment steps")
        panel.set_xlim(left=0)
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3))
            axis.set_major_formatter(style.compact)
        if survival:
            panel.set_ylim(-0.03, 1.03)
    style.y_label(figure, quantity)
    style.legend_below(figure, entries)
    return figure


def _covers(line: Line, earlier: Line) -> bool:
    """Whether it would hide most of an earlier line, were it not dashed."""
    ours, theirs = line.band.value, earlier.band.value
    return line.task == earlier.task and len(ours) == len(theirs) and np.mean(ours == theirs) > 0.5


def coverage_maps(maps: list[Coverage]) -> Figure:
    figure, axes = style.panels(len(maps), height=2.4)
    visited = np.hstack([[1, 10], *(own.visits[own.visits > 0] for own in maps)])
    norm = LogNorm(visited.min(), visited.max())
    palette = mpl.colormaps["viridis"].with_extremes(bad="#DDDDDD")
    for panel, own in zip(axes, maps, strict=True):
        colours = palette(norm(np.ma.masked_equal(own.visits, 0)))
        colours[np.triu_indices(len(own.visits), k=1)] = 1
        panel.imshow(colours, interpolation="none")
        panel.set_title(f"{style.label(own.contender, 28)}\n{style.label(own.task, 28)}")
        panel.set(xlabel="Column", ylabel="Row")
        reached = f"{own.cells:.0f} of {own.reachable}\ncells per run"
        panel.text(0.98, 0.98, reached, transform=panel.transAxes, ha="right", va="top", size=7)
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(ticker.MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    scale = mpl.cm.ScalarMappable(norm, palette)
    formatter = ticker.FuncFormatter(style.compact)
    bar = figure.colorbar(
        scale, ax=axes, label="Visits per run", format=formatter, fraction=0.03, aspect=30
    )
    bar.minorticks_off()
    return figure
