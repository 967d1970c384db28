"""ψ against swept settings, and our discovery rates against the published ones."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from leadline.analysis.laws.law import Fit
from leadline.analysis.laws.sweeps import Sweep
from leadline.analysis.runs.tasks import named
from leadline.reports import style
from leadline.reports.colours import agent_colours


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
