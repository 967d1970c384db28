"""The section on the scaling law."""

from collections.abc import Sized
from functools import partial
from itertools import zip_longest

import pandas as pd

from leadline.analysis.laws.law import Fit
from leadline.analysis.runs.cells import CELL, GROUP
from leadline.analysis.runs.counting import counted
from leadline.analysis.runs.groups import value_text
from leadline.analysis.runs.tasks import named
from leadline.reports.content import (
    Plot,
    Section,
    Table,
    estimate,
    fields,
    showing,
)
from leadline.reports.figures import fits, landscapes
from leadline.reports.sections.laws import law_tables, refined_finding
from leadline.reports.sections.runs import COUNTING
from leadline.reports.style import Colours
from leadline.reports.summaries.scaling import MOST_GROUPS, Landscape, Scaling, rows_of
from leadline.reports.summaries.summary import Summary
from leadline.reports.wording import PSI

MOST_FINDINGS = 4
MOST_PROFILES = 8
FEWEST_CELLS = 4
FIT_COLUMNS = ("psi", "r2", "dispersion", "mse", "cells", "note")


def scaling_section(summary: Summary, colours: Colours) -> Section:
    scaling = summary.scaling
    if scaling is None:
        return Section("Scaling law")
    largest = sorted(scaling.landscapes, key=lambda own: -own.fit.cells)[:MOST_FINDINGS]
    findings = [
        f"{_finding(own.fit)} {refined_finding(own.refined)}".strip()
        for own in scaling.landscapes
        if own in largest
    ]
    rest = [
        fit for fit in scaling.fits if fit.remarks() and fit not in [own.fit for own in largest]
    ]
    findings += [
        f"{named(fit.agent, fit.group)}: {' '.join(fit.remarks())}" for fit in rest[:MOST_FINDINGS]
    ]
    if len(largest) < len(scaling.fits):
        findings.append(f"The table of fits has all {len(scaling.fits):,} groups of settings.")
    tables = [
        Table(
            "fits",
            "Fits of the best-of-K law",
            "P = 1 − (1 − ψⁿ)^K, by binomial maximum likelihood on the cells with K of 2 or more, "
            "or on K = 1 if there are none. A dispersion near 1 means that the law explains all "
            "but sampling error. Intervals allow for the seeds that cells share.",
            pd.DataFrame(fields(fit, *GROUP, *FIT_COLUMNS) for fit in scaling.fits),
        ),
        *law_tables(scaling.landscapes),
        Table(
            "frontier",
            "The frontier",
            "The hardness at which half of the runs discover, from each ensemble size's own cells.",
            _frontier(scaling),
            folded=True,
        ),
        Table(
            "cells",
            "Counts in each cell",
            COUNTING,
            scaling.counts.drop(columns="by_seed"),
            folded=True,
        ),
    ]
    section = Section("Scaling law", [PSI, *findings], tables=tables)
    _add_rates(section, scaling, colours)
    _add_ensembles(section, scaling, colours)
    if scaling.sweeps:
        caption = (
            "Each value is fitted on its own cells, with its 95% interval. ψ depends on which "
            "cells were run, so where they differ, open markers refit on the shared ones."
        )
        tables.append(
            Table("psi-sweeps", "ψ at each value", caption, _sweeps(scaling), folded=True)
        )
        fitted = [own for own in scaling.sweeps if sum(bool(fit.psi) for fit in own.fits) > 1]
        caption += showing(len(fitted), len(scaling.sweeps), "sweeps, those with two estimates")
        draw = partial(fits.psi_sweeps, fitted, colours)
        plot = Plot("psi-sweeps", "ψ against swept settings", caption, draw)
        _add(section, plot, fitted, "no setting has an estimate at two values")
    return section


def _add(section: Section, plot: Plot, drawn: Sized, lack: str) -> None:
    if len(drawn):
        section.plots.append(plot)
    else:
        section.omitted.append(f"{plot.title}, since {lack}.")


def _add_rates(section: Section, scaling: Scaling, colours: Colours) -> None:
    """A heat map for each group that spans both axes, and a line for each that spans hardness."""
    counts, total = scaling.counts.query("runs > 0"), len(scaling.fits)
    if counts["rate"].nunique() == 1:
        section.omitted.append("Discovery against hardness, since every cell has the same rate.")
        return
    grids = [
        own for own in scaling.landscapes if _spans_grid(own) and own.cells["rate"].nunique() > 1
    ]
    if grids:
        caption = (
            "The share of runs that found the goal in each cell. Hatched cells were not run or are "
            "unfinished, and the darkest had no discovery."
        ) + showing(len(grids), total, "groups")
        title = "Discovery by ensemble size and hardness"
        section.plots.append(Plot("heatmaps", title, caption, partial(landscapes.heatmaps, grids)))
    mapped = [own.fit for own in grids]
    rows = [
        (fit, cells)
        for fit in sorted(scaling.fits, key=lambda fit: -fit.cells)[:MOST_GROUPS]
        if fit not in mapped
        for _, cells in rows_of(counts, fit).groupby("ensemble_size")
        if len(cells) > 1
    ]
    if drawn := rows[:MOST_PROFILES]:
        caption = (
            "The share of runs that found the goal, with 95% intervals. A line is the best-of-K "
            "law, where it was fitted to three cells or more."
        ) + showing(len({id(fit) for fit, _ in drawn}), total, "groups")
        draw = partial(landscapes.profiles, drawn, colours)
        section.plots.append(Plot("profiles", "Discovery against hardness", caption, draw))


def _add_ensembles(section: Section, scaling: Scaling, colours: Colours) -> None:
    total = len(scaling.fits)
    grids = [own for own in scaling.landscapes if _spans_grid(own)]
    if grids:
        crossed = [own for own in grids if own.half_frontier["frontier"].count() > 1]
        caption = (
            "Markers show the hardness at which the observed discovery rate falls to each level, "
            "with 95% intervals at the middle one. Lines show where each fitted law puts it, as "
            "far as the cells that were run, which are the grey dots."
        ) + showing(len(grids), total, "groups")
        draw = partial(landscapes.frontiers, grids, colours)
        plot = Plot("frontiers", "How deep each ensemble size gets", caption, draw)
        _add(section, plot, crossed, "the rate falls through a half at fewer than two sizes")
        fitted = [own for own in grids if own.laws]
        caption = (
            "Each law's error in discovery rate, averaged over hardness, with 95% intervals over "
            "seeds. Below zero, ensembles do worse than the law predicts."
        ) + showing(len(fitted), total, "groups")
        draw = partial(landscapes.residuals, fitted, colours)
        plot = Plot("residuals", "The law's errors by ensemble size", caption, draw)
        _add(section, plot, fitted, "no law could be fitted")
    if followed := [own for own in scaling.landscapes if own.diversity]:
        split = [(o.fit.agent, o.fit.group, o.diversity) for o in followed if len(o.diversity) > 1]
        caption = (
            "How much the members disagree: the standard deviation of Q across them, in a sample "
            "of the runs that used their whole budget, pooled over cells. Bars are 95% intervals "
            "over seeds on the logarithmic scale, cut to the seeds' own range."
        ) + showing(len(split), total, "groups")
        draw = partial(landscapes.diversity, split, colours)
        plot = Plot("q-diversity", "Q-diversity and discovery", caption, draw)
        _add(section, plot, split, "it needs whole runs both with and without a discovery")


def _spans_grid(landscape: Landscape) -> bool:
    cells = landscape.cells.query("runs > 0")
    return len(cells) >= FEWEST_CELLS and (cells[CELL].nunique() > 1).all()


def _finding(fit: Fit) -> str:
    name = named(fit.agent, fit.group)
    if fit.psi is None:
        return f"{name} has no estimate of ψ. {fit.note}"
    text = (
        f"{name} has ψ = {estimate(fit.psi, fit.psi_interval)} over {counted(fit.cells, 'cell')}."
    )
    if fit.r2 is not None and fit.cells >= FEWEST_CELLS:
        share = f"{fit.r2:.0%}" if fit.r2 > 0 else "none"
        text += f" The law explains {share} of the variation between them (R²)."
    return f"{text} {fit.note}".strip()


def _frontier(scaling: Scaling) -> pd.DataFrame:
    return pd.DataFrame(
        fields(own.fit, "agent", "group") | row
        for own in scaling.landscapes
        for row in own.half_frontier.dropna(subset="frontier").to_dict("records")
    )


def _sweeps(scaling: Scaling) -> pd.DataFrame:
    return pd.DataFrame(
        fields(sweep, "agent", "context", "setting")
        | {"value": value_text(value, 8)}
        | fields(fit, "cells", "psi")
        | fields(shared or Fit("", ""), shared_cells_psi="psi")
        for sweep in scaling.sweeps
        for value, fit, shared in zip_longest(sweep.values, sweep.fits, sweep.shared_fits)
    )
