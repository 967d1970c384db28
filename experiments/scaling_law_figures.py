"""The figures of the scaling thesis's claims page."""

from functools import partial
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scaling_law_evidence import AGENTS, OURS, PUBLISHED, PUBLISHED_SWEEPS, Evidence

from leadline.analysis.laws.frontier import half_frontier
from leadline.reports import style
from leadline.reports.figures import landscapes
from leadline.reports.figures.landscapes import psi_estimates

COLOURS = style.AGENT_COLOURS
SOURCES = {OURS: "Leadline", PUBLISHED: "Knyazhitskiy (2025)"}


def draw_figures(evidence: Evidence, folder: Path) -> None:
    groups = [(agent, "", bands) for agent, bands in evidence.diversity.items()]
    figures = {
        "grid": (any(source == OURS for source, _ in evidence.grids), partial(grid, evidence)),
        "sweeps": (evidence.sweeps, partial(sweeps, evidence)),
        "diversity": (groups, partial(landscapes.diversity, groups, COLOURS)),
        "learning-rate": (evidence.held_rate, partial(learning_rate, evidence)),
    }
    folder.mkdir(parents=True, exist_ok=True)
    print()
    for name, (has_data, draw) in figures.items():
        path = folder / f"scaling-law-{name}.png"
        if has_data:
            with style.styled():
                draw().savefig(path)
        print(f"{path}: {'drawn' if has_data else 'not drawn, for want of runs'}")


def grid(evidence: Evidence) -> Figure:
    """Our cells beside the published ones, each with the contours of the laws fitted to them."""
    figure, axes = style.panels(4, height=2.5, sharex=True, sharey="row")
    sizes = pd.concat([own.cells["ensemble_size"] for own in evidence.grids.values()])
    places = [(source, agent) for agent in AGENTS for source in SOURCES]
    for panel, (source, agent) in zip(axes, places, strict=True):
        title = f"{agent}, {SOURCES[source]}"
        if own := evidence.grids.get((source, agent)):
            cells = own.cells
            rates = cells["discoveries"] / cells["runs"]
            dots = panel.scatter(
                cells["ensemble_size"], cells["hardness"], 13, rates, marker="s", vmin=0, vmax=1
            )
            landscapes.draw_contours(panel, own, style.VERMILION)
            title += "" if own.fit.psi is None else f": ψ = {own.fit.psi:.3f}"
        deepest = max(
            g.cells["hardness"].max() for (_, a), g in evidence.grids.items() if a == agent
        )
        landscapes.ensemble_axis(panel, sizes)
        panel.set(title=title, ylabel="DeepSea size n", ylim=(0, deepest + 2))
        panel.label_outer()
    figure.colorbar(dots, ax=axes, label="Share of runs that discovered", aspect=40, fraction=0.03)
    entries = {
        name: Line2D([], [], **landscapes.law_look(law, style.VERMILION))
        for law, name in landscapes.LAW_NAMES.items()
    } | {
        f"{level:.0%} discover": Line2D([], [], color="black", ls=dash, lw=1)
        for level, (_, dash) in landscapes.LEVEL_STYLES.items()
    }
    style.legend_below(figure, entries)
    return figure


def sweeps(evidence: Evidence) -> Figure:
    settings = list(dict.fromkeys(sweep.setting for sweep in evidence.sweeps))
    figure, axes = style.panels(len(settings), sharey=True)
    entries = {}
    for panel, setting in zip(axes, settings, strict=True):
        own = [sweep for sweep in evidence.sweeps if sweep.setting == setting]
        values = [
            v for sweep in own for v in (*sweep.values, *PUBLISHED_SWEEPS[sweep.agent, setting])
        ]
        places = style.value_axis(panel, values)
        for sweep in own:
            ours = {"color": COLOURS[sweep.agent], "marker": "o", "linewidth": 1}
            theirs = ours | {"marker": "D", "mfc": "white", "ls": ""}
            psi, low, high = psi_estimates(sweep.fits)
            x = places(sweep.values)
            panel.errorbar(x, psi, style.error_bars(psi, low, high), **ours)
            published = PUBLISHED_SWEEPS[sweep.agent, setting]
            x = places(published)
            panel.plot(x + 0.15, list(published.values()), **theirs)
            entries[sweep.agent] = Line2D([], [], **ours)
            entries[f"{sweep.agent}, published"] = Line2D([], [], **theirs)
        panel.set_xlabel(style.label(setting))
    axes[0].set_ylabel("ψ")
    style.legend_below(figure, entries)
    return figure


def learning_rate(evidence: Evidence) -> Figure:
    figure, axes = style.panels(len(evidence.held_rate), height=2.6, sharey=True)
    arms = {"scaled by K": {"marker": "o"}, "held": {"marker": "s", "mfc": "white", "ls": "--"}}
    for panel, (agent, held) in zip(axes, evidence.held_rate.items(), strict=True):
        scaled = evidence.grids[OURS, agent].cells
        scaled = scaled[scaled["ensemble_size"].isin(held["ensemble_size"])]
        for cells, look in zip((scaled, held), arms.values(), strict=True):
            landscapes.draw_half_frontier(panel, half_frontier(cells), color=COLOURS[agent], **look)
        landscapes.ensemble_axis(panel, held["ensemble_size"])
        panel.set_title(agent)
    axes[0].set_ylabel("DeepSea size at which half discover")
    entries = {
        f"Learning rate {name}": Line2D([], [], color="black", linewidth=0.8, **look)
        for name, look in arms.items()
    }
    style.legend_below(figure, entries)
    return figure
