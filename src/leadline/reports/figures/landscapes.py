"""Discovery over ensemble size and hardness: heatmaps, frontiers and residuals."""

import math

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from leadline.analysis.groups import value_text
from leadline.analysis.scaling import LEVELS, Landscape
from leadline.analysis.tasks import named
from leadline.reports import style

NOT_RUN: style.Look = {
    "facecolor": "white",
    "edgecolor": "#BBBBBB",
    "hatch": "//////",
    "linewidth": 0,
}
TROUBLE: style.Look = {
    "color": "#D7191C",
    "marker": "X",
    "ls": "",
    "ms": 5.5,
    "mec": "white",
    "mew": 0.5,
}
LEVEL_STYLES: dict[float, tuple] = dict(
    zip(LEVELS, [("v", ":"), ("o", "-"), ("^", "--")], strict=True)
)
MOST_ANNOTATED_CELLS = 120


def heatmaps(landscapes: list[Landscape]) -> Figure:
    figure, axes = style.panels(len(landscapes), height=2.5)
    sizes, depths = (
        np.unique(np.concatenate([landscape.cells[name] for landscape in landscapes]))
        for name in ("ensemble_size", "hardness")
    )
    annotate = len(sizes) * len(depths) <= MOST_ANNOTATED_CELLS and len(depths) <= 10
    entries: dict = {"Not run": Patch(**NOT_RUN)}
    for panel, landscape in zip(axes, landscapes, strict=True):
        cells = landscape.cells
        rows = np.searchsorted(sizes, cells["ensemble_size"])
        columns = np.searchsorted(depths, cells["hardness"])
        rates = np.full((len(sizes), len(depths)), np.nan)
        rates[rows, columns] = cells["rate"]
        panel.add_patch(Rectangle((0, 0), 1, 1, transform=panel.transAxes, zorder=0, **NOT_RUN))
        image = panel.imshow(
            rates, vmin=0, vmax=1, origin="lower", aspect="auto", interpolation="none"
        )
        troubled = (cells["diverged"] + cells["missing"] > 0).to_numpy()
        if troubled.any():
            marks = panel.plot(columns[troubled] + 0.25, rows[troubled] + 0.25, **TROUBLE)
            entries["Has diverged or missing runs"] = marks[0]
        if annotate and len(landscapes) in (1, 2, 4):
            for x, y, cell in zip(columns, rows, cells.itertuples(), strict=True):
                colour = "white" if cell.rate < 0.55 else "black"
                text = f"{cell.discoveries}/{cell.runs}"
                panel.text(x, y, text, ha="center", va="center", color=colour, fontsize=5.5)
        for axis, values, most in ((panel.xaxis, depths, 9), (panel.yaxis, sizes, 13)):
            every = math.ceil(len(values) / most)
            axis.set_ticks(
                range(0, len(values), every), [value_text(v, 3) for v in values[::every]]
            )
        panel.set(xlabel="Hardness n", ylabel="Ensemble size K", title=_title(landscape))
    figure.colorbar(image, ax=axes, label="Share of runs that discovered", aspect=30, fraction=0.03)
    style.legend_below(figure, entries)
    return figure


def frontiers(landscapes: list[Landscape], colours: style.Colours) -> Figure:
    figure, axes = style.panels(len(landscapes), height=2.4, sharey=True)
    for panel, landscape in zip(axes, landscapes, strict=True):
        colour, cells = colours[landscape.fit.agent], landscape.cells.query("runs > 0")
        panel.plot(cells["ensemble_size"], cells["hardness"], ".", color="#CCCCCC", markersize=2.5)
        for level, (marker, dash) in LEVEL_STYLES.items():
            if level in landscape.contours:
                panel.plot(landscape.contours[level], dash, color=colour, linewidth=1)
            face = colour if level == 0.5 else "white"
            panel.plot(landscape.frontier[level], marker, color=colour, markerfacecolor=face)
        _ensemble_axis(panel, landscape)
        psi = landscape.fit.psi
        panel.set_title(_title(landscape) + ("" if psi is None else f"\nψ = {psi:.3f}"))
    figure.supylabel("Hardness n")
    axes[0].set_ylim(bottom=0)
    entries = {
        f"{level:.0%} discover": Line2D(
            [], [], color="black", marker=marker, ls=dash, lw=1, mfc="k" if level == 0.5 else "w"
        )
        for level, (marker, dash) in LEVEL_STYLES.items()
    }
    style.legend_below(figure, entries)
    return figure


def profiles(landscapes: list[Landscape], colours: style.Colours) -> Figure:
    figure, axes = style.panels(len(landscapes), height=1.9, sharey=True)
    for panel, landscape in zip(axes, landscapes, strict=True):
        cells, colour = landscape.cells, colours[landscape.fit.agent]
        bars = style.error_bars(cells["rate"], cells["low"], cells["high"])
        panel.errorbar(cells["hardness"], cells["rate"], bars, fmt="o", color=colour, linewidth=0.8)
        panel.plot(landscape.profile, color=colour)
        panel.set(xlabel="Hardness n", ylim=(-0.04, 1.04), title=_title(landscape))
    figure.supylabel("Share of runs that discovered")
    return figure


def residuals(landscapes: list[Landscape], colours: style.Colours) -> Figure:
    figure, axes = style.panels(len(landscapes), height=1.7, sharey=True)
    for panel, landscape in zip(axes, landscapes, strict=True):
        table = landscape.residuals
        panel.axhline(0, color=style.GREY, linewidth=0.6)
        bars = style.error_bars(table["mean"], table["low"].clip(-1), table["high"].clip(upper=1))
        colour = colours[landscape.fit.agent]
        panel.errorbar(table["ensemble_size"], table["mean"], bars, fmt="o-", color=colour, lw=1)
        _ensemble_axis(panel, landscape)
        panel.set_title(_title(landscape))
    figure.supylabel("Observed − predicted")
    return figure


def diversity(landscapes: list[Landscape], colours: style.Colours) -> Figure:
    figure, axes = style.panels(len(landscapes), sharey=True)
    entries = {}
    for panel, landscape in zip(axes, landscapes, strict=True):
        colour = colours[landscape.fit.agent]
        for discovered, band in landscape.diversity.items():
            name, dash = ("Discovered", "-") if discovered else ("Did not discover", "--")
            panel.plot(band.time, band.value, dash, color=colour)
            panel.fill_between(band.time, band.low, band.high, color=colour, alpha=0.2, lw=0)
            (entries[name],) = panel.plot([], [], dash, color="black")
        panel.xaxis.set_major_formatter(ticker.PercentFormatter(1))
        panel.set(xlabel="Share of the budget", title=_title(landscape), xlim=(0, 1))
    values = np.hstack([band.value for own in landscapes for band in own.diversity.values()])
    if np.nanmin(values) > 0:
        axes[0].set_ylim(np.nanmin(values) / 2, np.nanmax(values) * 2)
        style.log_axis(axes[0], "y")
    figure.supylabel("Q-diversity")
    style.legend_below(figure, entries)
    return figure


def _title(landscape: Landscape) -> str:
    return style.label(named(landscape.fit.agent, landscape.fit.group), 30, lines=4)


def _ensemble_axis(panel: Axes, landscape: Landscape) -> None:
    panel.set(xscale="log", xlabel="Ensemble size K")
    ticks: list[int] = []
    for size in np.unique(landscape.cells["ensemble_size"]):
        if not ticks or size >= 1.45 * ticks[-1]:
            ticks.append(size)
    panel.set_xticks(ticks, map(str, ticks))
    panel.xaxis.set_minor_locator(ticker.NullLocator())
