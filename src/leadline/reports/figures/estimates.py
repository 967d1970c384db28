"""Estimates with their intervals: one per row, or one per value of a setting."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leadline.analysis.runs.groups import value_text
from leadline.analysis.runs.standings import Entry
from leadline.analysis.stats.intervals import Interval
from leadline.reports import style


class Results(NamedTuple):
    task: str
    quantity: str
    entries: list[tuple[Entry, Interval | None]]
    deep_sea: bool


def results(tasks: list[Results], colours: style.Colours) -> Figure:
    """A panel per task, and in it a row per entry, with its seeds above their mean."""
    height = 0.6 + 0.33 * max(len(own.entries) for own in tasks)
    figure, axes = style.panels(len(tasks), height, abreast=2, least=height)
    for panel, own in zip(axes, tasks, strict=True):
        values = np.hstack([entry.values for entry, _ in own.entries])
        for place, (entry, interval) in enumerate(own.entries):
            colour = colours.get(entry.name, colours[entry.agent])
            rows = place - np.linspace(0.14, 0.4, len(entry.values))
            panel.plot(entry.values, rows, "o", color=colour, ms=2.5, alpha=0.7, mew=0)
            panel.plot(entry.mean, place, "o", color=colour, ms=5)
            if interval:
                ends = np.clip(interval, values.min(), values.max())
                panel.plot(ends, [place, place], color=colour)
                for end, whole, arrow in zip(ends, interval, "<>", strict=True):
                    panel.plot(end, place, "|" if np.isclose(end, whole) else arrow, color=colour)
        if own.deep_sea:
            panel.update_datalim([(0, 0), (1, 0)])
        names = [style.label(entry.name, 24, 2) for entry, _ in own.entries]
        panel.set_yticks(np.arange(len(names)) - 0.1, names)
        panel.set(ylim=(len(names) - 0.6, -0.65), title=style.label(own.task))
        panel.set_xlabel(
            style.label(own.quantity, 44 if len(tasks) == 1 and style.room() > 4 else 26)
        )
        panel.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        panel.xaxis.set_major_formatter(style.compact)
        panel.grid(axis="x", color="#EEEEEE")
    return figure


def forest(
    table: pd.DataFrame,
    names: list[tuple[str, ...]],
    column: str,
    quantity: str,
    colours: style.Colours,
    even: float | None = None,
) -> Figure:
    """A row per name of one or two parts, with its `low` and `high`. `even` marks a tie."""
    characters = min(60, int(8 * style.room()))
    texts = ["\n".join(style.label(part, characters, 2) for part in name) for name in names]
    height = 0.8 + len(texts) * (0.18 + 0.13 * max(text.count("\n") for text in texts))
    figure = style.canvas(style.WIDTH, height, least=height - 0.3)
    panel = figure.subplots()
    for place, (_, row) in enumerate(table.iterrows()):
        bars = style.error_bars([row[column]], [row["low"]], [row["high"]])
        colour = colours.get(row["contender"], colours[row["agent"]])
        panel.errorbar(row[column], place, xerr=bars, fmt="o", color=colour, capsize=2)
    panel.set_yticks(range(len(table)), texts)
    panel.set(ylim=(len(table) - 0.5, -0.5), xlabel=style.label(quantity, characters))
    panel.grid(axis="x", color="#EEEEEE")
    if even is not None:
        panel.axvline(even, color=style.GREY, linewidth=0.8, linestyle="--")
        panel.set_xlim(-0.02, 1.02)
    return figure


def effects(table: pd.DataFrame, quantity: str, colour: str) -> Figure:
    """A row of panels for each task and a column for each setting, for one agent and measure."""
    tasks, settings = list(table["task"].unique()), list(table["setting"].unique())
    if len(settings) == 1 or len(settings) > style.room() / 1.1:
        each = table.groupby(["task", "setting"], sort=False)
        figure, axes = style.panels(len(each), height=1.7)
        for panel, ((task, setting), levels) in zip(axes, each, strict=True):
            _levels(panel, levels, style.value_positions(panel, levels["value"].tolist()), colour)
            panel.set(title=style.title(panel, task), xlabel=style.label(setting))
        style.y_label(figure, quantity)
        return figure

    width = min(style.WIDTH, 1.4 + 2 * len(settings))
    figure = style.canvas(width, 0.9 + 1.2 * len(tasks), len(tasks))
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
    figure.suptitle(style.label(quantity, int(12 * figure.get_figwidth())), size=8)
    return figure


def _levels(panel: Axes, levels: pd.DataFrame, places: dict[str, int], colour: str) -> None:
    x = [places[value_text(value, 17)] for value in levels["value"]]
    bars = style.error_bars(levels["mean"], levels["low"], levels["high"])
    look: style.Look = {"fmt": "o-"} if levels["matched"].all() else {"fmt": "o", "mfc": "white"}
    panel.errorbar(x, levels["mean"], bars, color=colour, linewidth=1, **look)
    if levels["deep_sea_return"].all():
        panel.update_datalim([(0, 0), (0, 1)])
    panel.yaxis.set_major_locator(ticker.MaxNLocator(3, steps=[1, 2, 2.5, 5, 10]))
    panel.yaxis.set_major_formatter(style.compact)
