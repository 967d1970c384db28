"""Estimates with their intervals: one per row, or one per value of a setting."""

import pandas as pd
from matplotlib import ticker
from matplotlib.figure import Figure

from leadline.analysis.groups import value_text
from leadline.reports import style


def forest(
    table: pd.DataFrame,
    names: list[str],
    column: str,
    quantity: str,
    colours: style.Colours,
    even: float | None = None,
) -> Figure:
    """A row for each name, from a table with `agent`, `low` and `high`. `even` marks a tie."""
    figure = style.canvas(style.WIDTH, 0.8 + 0.32 * len(table))
    panel = figure.subplots()
    for place, (_, row) in enumerate(table.iterrows()):
        bars = style.error_bars([row[column]], [row["low"]], [row["high"]])
        panel.errorbar(
            row[column], place, xerr=bars, fmt="o", color=colours[row["agent"]], capsize=2
        )
    panel.set_yticks(range(len(table)), [style.label(name, 52, lines=2) for name in names])
    panel.set(ylim=(len(table) - 0.5, -0.5), xlabel=quantity)
    panel.grid(axis="x", color="#EEEEEE")
    if even is not None:
        panel.axvline(even, color=style.GREY, linewidth=0.8, linestyle="--")
        panel.set_xlim(-0.02, 1.02)
    return figure


def effects(table: pd.DataFrame, quantity: str, colour: str) -> Figure:
    """A row of panels for each task and a column for each setting, for one agent and measure."""
    tasks, settings = list(table["task"].unique()), list(table["setting"].unique())
    figure = style.canvas(min(style.WIDTH, 1.8 + 2.2 * len(settings)), 0.6 + 1.25 * len(tasks))
    grid = figure.subplots(len(tasks), len(settings), squeeze=False, sharex="col", sharey="row")
    for column, setting in zip(grid.T, settings, strict=True):
        own = table[table["setting"] == setting]
        places = style.value_positions(column[-1], own["value"].tolist())
        column[-1].set_xlabel(style.label(setting, 18))
        if len(settings) > 3:
            column[-1].tick_params(axis="x", labelrotation=45)
        for task, levels in own.groupby("task"):
            x = [places[value_text(value, 17)] for value in levels["value"]]
            bars = style.error_bars(levels["mean"], levels["low"], levels["high"])
            look = {"fmt": "o-"} if levels["matched"].all() else {"fmt": "o", "mfc": "white"}
            column[tasks.index(task)].errorbar(x, levels["mean"], bars, color=colour, lw=1, **look)
    for panel, task in zip(grid[:, 0], tasks, strict=True):
        panel.set_ylabel(style.label(task, 20), size=7)
        panel.yaxis.set_major_locator(ticker.MaxNLocator(3, steps=[1, 2, 2.5, 5, 10]))
        panel.yaxis.set_major_formatter(style.compact)
    figure.align_ylabels()
    figure.suptitle(style.label(quantity, 60), size=8)
    return figure
