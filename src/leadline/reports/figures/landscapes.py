"""Figures of the scaling law: discovery in each cell, frontiers, residuals and ψ."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from leadline.analysis.laws.frontier import LEVELS
from leadline.analysis.laws.law import BEST_OF_K, REFINED, Fit
from leadline.analysis.laws.sweeps import Sweep
from leadline.analysis.runs.tasks import named
from leadline.analysis.stats.bands import Band
from leadline.reports import style
from leadline.reports.colours import agent_colours
from leadline.reports.summaries.scaling import Landscape

NOT_RUN: style.Look = {"fc": "white", "ec": "#BBBBBB", "hatch": "//////", "lw": 0}
LEVEL_STYLES: dict[float, tuple] = dict(
    zip(LEVELS, [("v", ":"), ("o", "-"), ("^", "--")], strict=True)
)
LAW_NAMES = {BEST_OF_K: "Best-of-K law", REFINED: "Refined law"}


def heatmaps(landscapes: list[Landscape]) -> Figure:
    figure, axes = style.panels(len(landscapes), height=2.5)
    every = pd.concat([landscape.cells for landscape in landscapes])
    sizes, depths = np.unique(every["ensemble_size"]), np.unique(every["hardness"])
    for panel, landscape in zip(axes, landscapes, strict=True):
        rates = landscape.cells.pivot(index="ensemble_size", columns="hardness", values="rate")
        rates = rates.reindex(index=sizes, columns=depths)
        panel.add_patch(Rectangle((0, 0), 1, 1, transform=panel.transAxes, zorder=0, **NOT_RUN))
        image = panel.imshow(rates, vmin=0, vmax=1, origin="lower", aspect="auto")
        style.value_ticks(panel.xaxis, depths, most=9)
        style.value_ticks(panel.yaxis, sizes, most=13)
        panel.set(xlabel="Hardness n", ylabel="Ensemble size K", title=_title(landscape))
    figure.colorbar(image, ax=axes, label="Share of runs that discovered", aspect=30, fraction=0.03)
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
    style.few_ticks(axes[0].yaxis)
    axes[0].set_ylim(0, 1.1 * max(group.cells["hardness"].max() for group in landscapes))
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
        look: style.Look = {"color": colours[fit.agent], "marker": style.marker(index)}
        bars = style.error_bars(cells["rate"], cells["low"], cells["high"])
        # Side by side, so that equal rates do not hide each other.
        shift = 0.012 * np.ptp(cells["hardness"]) * (index - (len(rows) - 1) / 2)
        panel.errorbar(cells["hardness"] + shift, cells["rate"], bars, ls="", lw=0.8, **look)
        tested = fit.psi is not None and len(cells) > 2
        if tested:
            depth = np.linspace(cells["hardness"].min(), cells["hardness"].max(), 50)
            panel.plot(depth, fit.probability(depth, members), color=colours[fit.agent])
        name = named(fit.agent, fit.group) + (f", K={members}" if members > 1 else "")
        entries[name] = Line2D([], [], ls="-" if tested else "", **look)
        style.few_ticks(panel.xaxis, whole=(cells["hardness"] % 1 == 0).all())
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
            bars = style.error_bars(table["mean"], table["low"], table["high"])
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
        for discovered, band in bands.items():
            name, dash = ("Discovered", "-") if discovered else ("Did not discover", "--")
            panel.plot(band.time, band.value, dash, color=colours[agent])
            panel.fill_between(band.time, band.low, band.high, fc=colours[agent], alpha=0.15)
            entries[name] = Line2D([], [], ls=dash, color="black")
        panel.set(xlabel="Share of the budget", title=_name(agent, group), xlim=(0, 1))
    if axes[0].dataLim.ymin > 0:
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


def ensemble_axis(panel: Axes, sizes: pd.Series) -> None:
    panel.set(xscale="log", xlabel="Ensemble size K")
    ticks = np.unique(sizes)[:: 1 + sizes.nunique() // 8]
    panel.set_xticks(ticks, map(str, ticks))
    panel.set_xticks([], minor=True)


def psi_sweeps(sweeps: list[Sweep], colours: style.Colours) -> Figure:
    settings = list(dict.fromkeys(sweep.setting for sweep in sweeps))
    figure, axes = style.panels(len(settings), sharey=True)
    names = list(dict.fromkeys((sweep.agent, sweep.context) for sweep in sweeps))
    entries: dict = {}
    for panel, setting in zip(axes, settings, strict=True):
        shown = [sweep for sweep in sweeps if sweep.setting == setting]
        places = style.value_axis(panel, [value for sweep in shown for value in sweep.values])
        for sweep in shown:
            x = places(sweep.values)
            psi, low, high = psi_estimates(sweep.fits)
            marker = style.marker(names.index((sweep.agent, sweep.context)))
            look: style.Look = {"color": colours[sweep.agent], "marker": marker, "linewidth": 1}
            panel.errorbar(x, psi, style.error_bars(psi, low, high), **look)
            entries[named(sweep.agent, sweep.context)] = Line2D([], [], **look)
            if sweep.shared_fits and sweep.shared_fits != sweep.fits:
                panel.plot(x + 0.1, psi_estimates(sweep.shared_fits)[0], ls="", mfc="white", **look)
        panel.set_xlabel(style.label(setting))
    style.y_label(figure, "ψ (closer to 1 is deeper)")
    style.legend_below(figure, entries)
    return figure


def beside_published(groups: list[tuple[tuple[str, str], pd.DataFrame]]) -> Figure:
    colours = agent_colours(agent for (agent, _), _ in groups)
    figure, axes = style.panels(len(groups), height=2.5)
    for panel, ((agent, group), cells) in zip(axes, groups, strict=True):
        x, y = cells["published_rate"], cells["rate"]
        panel.axline((0, 0), slope=1, color=style.GREY, linewidth=0.6)
        across = style.error_bars(x, cells["published_low"], cells["published_high"])
        up = style.error_bars(y, cells["low"], cells["high"])
        alpha = 0.4 if len(cells) < 30 else 0.15
        panel.errorbar(x, y, up, across, fmt="none", ecolor=colours[agent], alpha=alpha, lw=0.7)
        faces = np.where(cells["p_value"] < 0.05, "white", colours[agent])
        panel.scatter(x, y, 16, faces, edgecolors=colours[agent], linewidths=0.9, zorder=3)
        panel.set(xlim=(-0.04, 1.04), ylim=(-0.04, 1.04), title=style.label(named(agent, group)))
        panel.set(xlabel="Published discovery rate", ylabel="Our discovery rate")
    return figure


def psi_estimates(fits: list[Fit]) -> np.ndarray:
    """Each fit's ψ, and the low and high ends of its interval, as three rows."""
    return np.array([(fit.psi, *(fit.psi_interval or (None, None))) for fit in fits], float).T
