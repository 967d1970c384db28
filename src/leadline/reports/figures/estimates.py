"""Estimates with their intervals: one per row, or one per value of a setting."""

import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leadline.analysis.runs.groups import value_text
from leadline.reports import style


def forest(
    table: pd.DataFrame,
    names: list[tuple[str, ...]],
    column: str,
    quantity: str,
    colours: style.Colours,
    even: float | None = None,
) -> Figure:
    """A row per name of one or two parts, from `agent`, `low` and `high`. `even` marks a tie."""
    figure = style.canvas(style.WIDTH, 0.8 + 0.32 * len(table))
    panel = figure.subplots()
    for place, (_, row) in enumerate(table.iterrows()):
        bars = style.error_bars([row[column]], [row["low"]], [row["high"]])
        panel.errorbar(
            row[column], place, xerr=bars, fmt="o", color=colours[row["agent"]], capsize=2
        )
    texts = ["\n".join(style.label(part, 60, 3 - len(name)) for part in name) for name in names]
    panel.set_yticks(range(len(table)), texts)
    panel.set(ylim=(len(table) - 0.5, -0.5), xlabel=quantity)
    panel.grid(axis="x", color="#EEEEEE")
    if even is not None:
        panel.axvline(even, color=style.GREY, linewidth=0.8, linestyle="--")
        panel.set_xlim(-0.02, 1.02)
    return figure


def effects(table: pd.DataFrame, quantity: str, colour: str) -> Figure:
    """A row of panels for each task and a column for each setting, for one agent and measure."""
    tasks, settings = list(table["task"].unique()), list(table["setting"].unique())
    if len(settings) == 1:
        figure, axes = style.panels(len(tasks), height=1.7)
        for panel, (task, levels) in zip(axes, table.groupby("task", sort=False), strict=True):
            _levels(panel, levels, style.value_positions(panel, levels["value"].tolist()), colour)
            panel.set(title=style.label(task), xlabel=style.label(settings[0]))
        figure.supylabel(style.label(quantity, 36, lines=2))
        return figure

    figure = style.canvas(min(style.WIDTH, 1.4 + 2 * len(settings)), 0.9 + 1.2 * len(tasks))
    grid = figure.subplots(len(tasks), len(settings), squeeze=False, sharex="col", sharey="row")
    for column, setting in zip(grid.T, settings, strict=True):
        own = table[table["setting"] == setting]
        places = style.value_positions(column[-1], own["value"].tolist())
        column[-1].set_xlabel(style.label(setting, 18))
        if len(settings) > 3:
            column[-1].tick_params(axis="x", labelrotation=45)
        for task, levels in own.groupby("task"):
            _levels(column[tasks.index(task)], levels, places, colour)
    for panel, task in zip(grid[:, 0], tasks, strict=True):
        panel.set_ylabel(style.label(task, 20), size=7)
        means = table.loc[(table["task"] == task) & (table["measure"] != "score"), "mean"]
        # One strong setting would otherwise flatten the effects of all the others.
        if 0 < 30 * means.min() < means.max():
            panel.set_ylim(means.min() / 2, means.max() * 2)
            style.log_axis(panel, "y")
    figure.align_labels()
    figure.suptitle(style.label(quantity, 60), size=8)
    return figure


def _levels(panel: Axes, levels: pd.DataFrame, places: dict[str, int], colour: str) -> None:
    x = [places[value_text(value, 17)] for value in levels["value"]]
    bars = style.error_bars(levels["mean"], levels["low"], levels["high"])
    look: style.Look = {"fmt": "o-"} if levels["matched"].all() else {"fmt": "o", "mfc": "white"}
    panel.errorbar(x, levels["mean"], bars, color=colour, linewidth=1, **look)
    panel.yaxis.set_major_locator(ticker.MaxNLocator(3, steps=[1, 2, 2.5, 5, 10]))
    panel.yaxis.set_major_formatter(style.compact)
