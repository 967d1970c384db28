"""Discovery over ensemble size and hardness: heatmaps, frontiers and residuals."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from leadline.analysis.laws.frontier import LEVELS
from leadline.analysis.laws.law import BEST_OF_K, REFINED, Fit
from leadline.analysis.runs.groups import value_text
from leadline.analysis.runs.tasks import named
from leadline.analysis.stats.bands import Band
from leadline.reports import style
from leadline.reports.summaries.scaling import Landscape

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
LAW_NAMES = {BEST_OF_K: "Best-of-K law", REFINED: "Refined law"}
MOST_ANNOTATED_CELLS = 120


def heatmaps(landscapes: list[Landscape]) -> Figure:
    figure, axes = style.panels(len(landscapes), height=2.5)
    sizes, depths = (
        np.unique(np.concatenate([landscape.cells[name] for landscape in landscapes]))
        for name in ("ensemble_size", "hardness")
    )
    annotate = len(sizes) * len(depths) <= MOST_ANNOTATED_CELLS and len(depths) <= 10
    entries: dict = {}
    for panel, landscape in zip(axes, landscapes, strict=True):
        cells = landscape.cells
        rows = np.searchsorted(sizes, cells["ensemble_size"])
        columns = np.searchsorted(depths, cells["hardness"])
        rates = np.full((len(sizes), len(depths)), np.nan)
        rates[rows, columns] = cells["rate"]
        if np.isnan(rates).any():
            entries["Not run, or left out"] = Patch(**NOT_RUN)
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
                text = f"{cell.discoveries}/{cell.runs}" if cell.runs else ""
                panel.text(x, y, text, ha="center", va="center", color=colour, fontsize=5.5)
        for axis, values, most in ((panel.xaxis, depths, 9), (panel.yaxis, sizes, 13)):
            every = math.ceil(len(values) / most)
            axis.set_ticks(
                range(0, len(values), every), [value_text(v, 3) for v in values[::every]]
            )
        panel.set(xlabel="Hardness n", ylabel="Ensemble size K", title=_title(landscape))
    figure.colorbar(image, ax=axes, label="Share of runs that discovered", aspect=30, fraction=0.03)
    if entries:
        style.legend_below(figure, entries)
    return figure


def frontiers(landscapes: list[Landscape], colours: style.Colours) -> Figure:
    figure, axes = style.panels(len(landscapes), height=2.4, sharey=True)
    for panel, landscape in zip(axes, landscapes, strict=True):
        colour, cells = colours[landscape.fit.agent], landscape.cells.query("runs > 0")
        panel.plot(cells["ensemble_size"], cells["hardness"], ".", color="#CCCCCC", markersize=2.5)
        draw_contours(panel, landscape, colour)
        for level in (LEVELS[0], LEVELS[-1]):
            panel.plot(landscape.frontier[level], LEVEL_STYLES[level][0], color=colour, mfc="white")
        draw_half_frontier(panel, landscape.half_frontier, color=colour, fmt="o")
        ensemble_axis(panel, landscape.cells["ensemble_size"])
        psi = landscape.fit.psi
        panel.set_title(_title(landscape) + ("" if psi is None else f"\nψ = {psi:.3f}"))
    style.y_label(figure, "Hardness n")
    axes[0].yaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes[0].set_ylim(0, 1.1 * max(own.cells["hardness"].max() for own in landscapes))
    entries = {
        f"{level:.0%} discover": Line2D(
            [], [], color="black", marker=marker, ls=dash, lw=1, mfc="k" if level == 0.5 else "w"
        )
        for level, (marker, dash) in LEVEL_STYLES.items()
    }
    style.legend_below(figure, entries | _law_entries(landscapes, colours))
    return figure


def draw_contours(panel: Axes, landscape: Landscape, colour: str) -> None:
    for law in landscape.laws:
        for level, contour in landscape.contours(law).items():
            panel.plot(contour, LEVEL_STYLES[level][1], **law_look(law.law, colour))


def draw_half_frontier(panel: Axes, table: pd.DataFrame, **look: Any) -> None:
    bars = style.error_bars(table["frontier"], table["low"], table["high"])
    panel.errorbar(table["ensemble_size"], table["frontier"], bars, linewidth=0.8, **look)


def law_look(law: str, colour: str) -> style.Look:
    """The best-of-K law is grey, and the refined law has its agent's colour."""
    return {"color": colour if law == REFINED else style.GREY, "linewidth": 1}


def profiles(rows: list[tuple[Fit, pd.DataFrame]], colours: style.Colours) -> Figure:
    """Each row of cells has one ensemble size. A law is drawn over its cells, if three test it."""
    envs = list(dict.fromkeys(fit.env for fit, _ in rows))
    figure, axes = style.panels(len(envs), height=1.9, sharey=True)
    entries = {}
    for index, (fit, cells) in enumerate(rows):
        panel, members = axes[envs.index(fit.env)], cells["ensemble_size"].iloc[0]
        marker = style.MARKERS[index % len(style.MARKERS)]
        look: style.Look = {"color": colours[fit.agent], "marker": marker}
        bars = style.error_bars(cells["rate"], cells["low"], cells["high"])
        # Side by side, so that equal rates do not hide each other.
        shift = 0.012 * np.ptp(cells["hardness"]) * (index - (len(rows) - 1) / 2)
        panel.errorbar(cells["hardness"] + shift, cells["rate"], bars, ls="", lw=0.8, **look)
        tested = fit.psi is not None and len(cells) > 2
        if tested:
            depth = np.linspace(cells["hardness"].min(), cells["hardness"].max(), 50)
            panel.plot(depth, fit.probability(depth, members), color=colours[fit.agent])
        name = named(
            fit.agent, ", ".join(filter(None, [fit.group, f"K={members}" * int(members > 1)]))
        )
        entries[name] = Line2D([], [], ls="-" if tested else "", **look)
        whole = bool((cells["hardness"] % 1 == 0).all())
        panel.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=whole, steps=[1, 2, 5, 10]))
        panel.set(xlabel="Hardness n", ylim=(-0.04, 1.04))
    style.y_label(figure, "Share of runs that discovered")
    style.legend_below(figure, entries)
    return figure


def residuals(landscapes: list[Landscape], colours: style.Colours) -> Figure:
    figure, axes = style.panels(len(landscapes), height=1.7, sharey=True)
    for panel, landscape in zip(axes, landscapes, strict=True):
        panel.axhline(0, color="black", linewidth=0.6)
        for law in landscape.laws:
            table = landscape.mean_residuals(law)
            look = law_look(law.law, colours[law.agent])
            bars = style.error_bars(
                table["mean"], table["low"].clip(-1), table["high"].clip(upper=1)
            )
            panel.errorbar(table["ensemble_size"], table["mean"], bars, fmt="o-", ms=3, **look)
        ensemble_axis(panel, landscape.cells["ensemble_size"])
        panel.set_title(_title(landscape))
    style.y_label(figure, "Observed − predicted")
    style.legend_below(figure, _law_entries(landscapes, colours))
    return figure


def diversity(groups: list[tuple[str, str, dict[bool, Band]]], colours: style.Colours) -> Figure:
    """Each group is an agent, what sets it apart, and its bands by whether runs discovered."""
    figure, axes = style.panels(len(groups), sharey=True)
    entries = {}
    for panel, (agent, group, bands) in zip(axes, groups, strict=True):
        colour = colours[agent]
        for discovered, band in bands.items():
            name, dash = ("Discovered", "-") if discovered else ("Did not discover", "--")
            panel.plot(band.time, band.value, dash, color=colour)
            # A filled band that reaches toward zero would flood a logarithmic axis.
            every = max(1, len(band.time) // 8)
            some = slice(every // 2 + discovered * every // 4, None, every)
            bars = style.error_bars(band.value[some], band.low[some], band.high[some])
            look: style.Look = {"fmt": "o", "ms": 3, "lw": 0.7, "color": colour}
            face = colour if discovered else "white"
            panel.errorbar(band.time[some], band.value[some], bars, mfc=face, **look)
            (entries[name],) = panel.plot([], [], dash, color="black")
        panel.xaxis.set_major_formatter(ticker.PercentFormatter(1))
        panel.set(xlabel="Share of the budget", title=_name(agent, group), xlim=(0, 1))
    values = np.hstack([band.value for *_, bands in groups for band in bands.values()])
    if np.nanmin(values) > 0:
        ends = np.hstack([(own.low, own.high) for *_, bands in groups for own in bands.values()])
        shown = np.append(ends, values)
        least = max(np.nanmin(shown), np.nanmin(values) / 10)
        axes[0].set_ylim(least / 1.2, np.nanmax(shown) * 1.2)
        style.log_axis(axes[0], "y")
    style.y_label(figure, "Q-diversity")
    style.legend_below(figure, entries)
    return figure


def _title(landscape: Landscape) -> str:
    return _name(landscape.fit.agent, landscape.fit.group)


def _name(agent: str, group: str) -> str:
    return style.label(named(agent, group), 30, lines=4)


def _law_entries(landscapes: list[Landscape], colours: style.Colours) -> dict[str, Line2D]:
    entries = {}
    for fit in (law for landscape in landscapes for law in landscape.laws):
        name = LAW_NAMES[fit.law] + (f", {fit.agent}" if fit.law == REFINED else "")
        entries[name] = Line2D([], [], **law_look(fit.law, colours[fit.agent]))
    return entries


def ensemble_axis(panel: Axes, sizes: Iterable[int]) -> None:
    panel.set(xscale="log", xlabel="Ensemble size K")
    ticks: list[int] = []
    sizes = sorted(set(sizes))
    apart = min(1.45, (sizes[-1] / sizes[0]) ** (1 / 8))
    for size in sizes:
        if not ticks or size >= apart * ticks[-1]:
            ticks.append(size)
    panel.set_xticks(ticks, map(str, ticks))
    panel.xaxis.set_minor_locator(ticker.NullLocator())
