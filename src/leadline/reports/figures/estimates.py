"""Estimates with their intervals: one per row, or one per value of a setting."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from leadline.analysis.runs.standings import Standings
from leadline.reports import style

MOST_ENTRIES = 12


def results(tasks: list[tuple[Standings, str]], colours: style.Colours) -> Figure:
    """A panel per task and its quantity. Each entry has a row, with its seeds above their mean."""
    height = 0.6 + 0.33 * min(MOST_ENTRIES, max(len(standings.entries) for standings, _ in tasks))
    figure, axes = style.panels(len(tasks), height, abreast=2, least=height)
    for panel, (standings, quantity) in zip(axes, tasks, strict=True):
        entries = standings.entries[:MOST_ENTRIES]
        for place, entry in enumerate(entries):
            colour = colours.get(entry.name, colours[entry.agent])
            rows = place - np.linspace(0.14, 0.4, len(entry.values))
            panel.plot(entry.values, rows, "o", color=colour, ms=2.5, alpha=0.7, mew=0)
            panel.plot(entry.mean, place, "o", color=colour, ms=5)
            panel.plot(entry.interval or [np.nan] * 2, [place, place], "|-", color=colour)
        if standings.deep_sea:
            panel.set_xlim(-0.06, 1.06)
        names = [style.label(entry.name, 24, 2) for entry in entries]
        panel.set_yticks(np.arange(len(names)) - 0.1, names)
        panel.set(ylim=(len(names) - 0.6, -0.65), title=style.label(standings.task))
        panel.set_xlabel(style.label(quantity, 26))
        style.few_ticks(panel.xaxis)
    return figure


def forest(table: pd.DataFrame, column: str, quantity: str, colours: style.Colours) -> Figure:
    """A row per `contender`, with its `low` and `high`. Against a `rival`, a half marks a tie."""
    names = table["contender"] + (" over " + table["rival"] if "rival" in table else "")
    texts = [style.label(name, min(60, int(8 * style.room())), 4) for name in names]
    height = 0.8 + len(texts) * (0.18 + 0.13 * max(text.count("\n") for text in texts))
    figure = style.canvas(style.WIDTH, height, least=height - 0.3)
    panel = figure.subplots()
    for place, (_, row) in enumerate(table.iterrows()):
        bars = style.error_bars([row[column]], [row["low"]], [row["high"]])
        colour = colours.get(row["contender"], colours[row["agent"]])
        panel.errorbar(row[column], place, xerr=bars, fmt="o", color=colour, capsize=2)
    panel.set_yticks(range(len(table)), texts)
    panel.set(ylim=(len(table) - 0.5, -0.5), xlabel=quantity)
    if "rival" in table:
        panel.axvline(0.5, color=style.GREY, linewidth=0.8, linestyle="--")
        panel.set_xlim(-0.02, 1.02)
    return figure


def effects(table: pd.DataFrame, quantity: str, colour: str) -> Figure:
    """A panel for each task and setting, for one agent and measure."""
    each, settings = table.groupby(["task", "setting"], sort=False), table["setting"].nunique()
    figure, axes = style.panels(len(each), 1.6, abreast=settings if 1 < settings < 6 else 3)
    for panel, ((task, setting), levels) in zip(axes, each, strict=True):
        x = style.value_axis(panel, levels["value"].tolist())(levels["value"])
        bars = style.error_bars(levels["mean"], levels["low"], levels["high"])
        shape = "o-" if levels["matched"].all() else "o"
        panel.errorbar(x, levels["mean"], bars, fmt=shape, color=colour, linewidth=1)
        if levels["deep_sea_return"].all():
            panel.update_datalim([(0, 0), (0, 1)])
        style.few_ticks(panel.yaxis)
        panel.set(title=style.title(panel, task), xlabel=style.title(panel, setting))
    style.y_label(figure, quantity)
    return figure
