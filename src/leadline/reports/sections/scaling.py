"""The section on the scaling law."""

from functools import partial
from itertools import zip_longest

import pandas as pd

from leadline.analysis.laws.law import Fit
from leadline.analysis.runs.cells import GROUP
from leadline.analysis.runs.counting import counted
from leadline.analysis.runs.groups import value_text
from leadline.analysis.runs.tasks import named
from leadline.reports.content import (
    Plot,
    Section,
    Table,
    estimate,
    fields,
    number,
    showing,
)
from leadline.reports.figures import fits, landscapes
from leadline.reports.sections.laws import law_tables, refined_finding
from leadline.reports.sections.runs import COUNTING
from leadline.reports.style import Colours
from leadline.reports.summaries.scaling import Scaling
from leadline.reports.summaries.summary import Summary

MOST_FINDINGS = 4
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
    plots = _landscape_plots(scaling, colours)
    if scaling.sweeps:
        caption = (
            "Each value is fitted on its own cells, with its 95% interval. ψ depends on which "
            "cells were run, so where they differ, open markers refit on the shared ones."
        )
        draw = partial(fits.psi_sweeps, scaling.sweeps, colours)
        plots.append(Plot("psi-sweeps", "ψ against swept settings", caption, draw))
        tables.append(
            Table("psi-sweeps", "ψ at each value", caption, _sweeps(scaling), folded=True)
        )
    return Section("Scaling law", findings, plots, tables)


def _landscape_plots(scaling: Scaling, colours: Colours) -> list[Plot]:
    drawn, total = scaling.landscapes, len(scaling.fits)
    rest = showing(len(drawn), total, "groups, those with the most cells")
    plots = [
        Plot(
            "heatmaps",
            "Discovery by ensemble size and hardness",
            "Hatched cells were not run or are unfinished, and the darkest had no discovery."
            + rest,
            partial(landscapes.heatmaps, drawn),
        ),
    ]
    ensembles = [own for own in drawn if own.cells["ensemble_size"].nunique() > 1]
    if ensembles:
        caption = (
            "Markers show the hardness at which the observed discovery rate falls to each level, "
            "with 95% intervals at the middle one. Lines show where each fitted law puts it, and "
            "grey dots are the cells run."
        )
        draw = partial(landscapes.frontiers, ensembles, colours)
        plots.append(Plot("frontiers", "The frontier", caption + rest, draw))
    if single := [own for own in drawn if own.cells["ensemble_size"].nunique() == 1]:
        caption = "For groups with one ensemble size: rates with 95% intervals, and the fitted law."
        draw = partial(landscapes.profiles, single, colours)
        plots.append(Plot("profiles", "Discovery against hardness", caption + rest, draw))
    if fitted := [own for own in ensembles if own.laws]:
        caption = (
            "Each law's error in discovery rate, averaged over hardness, with 95% intervals over "
            "seeds. Below zero, ensembles do worse than the law predicts."
        )
        draw = partial(landscapes.residuals, fitted, colours)
        plots.append(Plot("residuals", "Residuals by ensemble size", caption + rest, draw))
    if diverse := [(own.fit.agent, own.fit.group, own.diversity) for own in drawn if own.diversity]:
        caption = (
            "The standard deviation of Q across members, in a sample of the runs that used their "
            "whole budget, pooled over cells. Bands are 95% intervals over seeds."
        ) + showing(len(diverse), total, "groups")
        draw = partial(landscapes.diversity, diverse, colours)
        plots.append(Plot("q-diversity", "Q-diversity and discovery", caption, draw))
    return plots


def _finding(fit: Fit) -> str:
    name = named(fit.agent, fit.group)
    if fit.psi is None:
        return f"{name} has no estimate of ψ. {fit.note}"
    quality = "" if fit.r2 is None else f", where the best-of-K law has R² {number(fit.r2, 2)}"
    psi = estimate(fit.psi, fit.psi_interval)
    return f"{name} has ψ = {psi} over {counted(fit.cells, 'cell')}{quality}. {fit.note}".strip()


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
