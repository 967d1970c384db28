"""The sections on the scaling law, and on our counts beside the published ones."""

from collections.abc import Callable
from itertools import zip_longest

from leadline.analysis.laws.law import Fit
from leadline.analysis.laws.published import (
    CREDIT,
    comparable_counts,
    compare_with_published,
    same_cell_fits,
)
from leadline.analysis.laws.refined import PARAMETERS
from leadline.analysis.runs.cells import GROUP, with_rates
from leadline.analysis.runs.groups import value_text
from leadline.reports.content import Section, fields, showing
from leadline.reports.figures import landscapes
from leadline.reports.figures.landscapes import beside_published
from leadline.reports.sections.runs import COUNTING
from leadline.reports.style import Colours
from leadline.reports.summaries.scaling import Landscape, Scaling
from leadline.reports.summaries.summary import Summary

MOST_PROFILES = 8
QUALITY = "r2", "dispersion", "mse"
PSI = (
    "ψ (psi) says how deeply an agent explores: it is the chance that one network gets one level "
    "further. By the best-of-K law, an ensemble of K finds the goal at hardness n with chance "
    "1 − (1 − ψⁿ)^K. A cell is one ensemble size at one hardness, which in DeepSea is its size."
)
MOST_PANELS = 6


def scaling(summary: Summary) -> Section:
    section = Section("Scaling law", PSI)
    if study := summary.scaling:
        caption = "A dispersion near 1 means that the law explains all but sampling error."
        rows = [fields(fit, *GROUP, "psi", *QUALITY, "cells", "note") for fit in study.fits]
        section.table("fits", "Fits of the best-of-K law", caption, rows)
        _add_laws(section, study.landscapes)
        caption = "The hardness at which half of the runs discover, from each size's cells alone."
        rows = [
            fields(group.fit, "agent", "group") | row
            for group in study.landscapes
            for row in group.half_frontier.to_dict("records")
        ]
        section.table("frontier", "The frontier", caption, rows)
        counts = study.counts.drop(columns="by_seed")
        section.table("cells", "Counts in each cell", COUNTING, counts)
        _add_figures(section, study, summary.colours)
        _add_sweeps(section, study, summary.colours)
    return section


def _add_laws(section: Section, groups: list[Landscape]) -> None:
    quality, parameters, held_out = [], [], []
    for group in (group for group in groups if group.refined.psi is not None):
        names, refined = fields(group.fit, "agent", "group"), group.refined
        quality += [names | fields(fit, "law", *QUALITY, "note") for fit in (group.fit, refined)]
        parameters += [
            names | {"parameter": symbol} | fields(refined, estimate=name)
            for name, symbol in PARAMETERS.items()
            if getattr(refined, name) is not None
        ]
        renamed = {"held_out": "test", "deviance_per_cell": "deviance"}
        held_out += [names | fields(s, "cells", "law", "mse", **renamed) for s in refined.held_out]
    section.table("laws", "The two laws on the same cells", "", quality)
    caption = "Each law is refitted without the sizes that it then predicts. Lower is better."
    section.table("held-out", "The two laws on held-out ensemble sizes", caption, held_out)
    caption = "P = (1 − (1 − ψⁿ)^(c·K^g)) × sigmoid((n₀ − n) / w). The last factor is a ceiling."
    section.table("refined-law", "Parameters of the refined law", caption, parameters)


def _add_figures(section: Section, study: Scaling, colours: Colours) -> None:
    def add(name: str, title: str, caption: str, draw: Callable, drawn: list, *rest: dict) -> None:
        caption += showing(len(drawn), len(study.fits), "groups")
        section.plot(name, title, caption, draw, drawn, *rest)

    varied = [group for group in study.landscapes if group.cells["rate"].nunique() > 1]
    grids = [group for group in varied if group.spans_grid]
    caption = "The share of runs that found the goal. Hatched cells were not run or are unfinished."
    add("heatmaps", "Discovery by ensemble size and hardness", caption, landscapes.heatmaps, grids)
    rows = [
        (group.fit, cells)
        for group in study.landscapes
        if varied and not group.spans_grid
        for _, cells in group.cells.query("runs > 0").groupby("ensemble_size")
        if len(cells) > 1
    ][:MOST_PROFILES]
    caption = "Rates with 95% intervals. A line is the best-of-K law, where three cells test it."
    add("profiles", "Discovery against hardness", caption, landscapes.profiles, rows, colours)
    caption = (
        "Markers show the hardness at which the discovery rate falls to each level, with 95% "
        "intervals at the middle one. Lines are the fitted laws, and grey dots the cells."
    )
    if any(len(group.half_frontier) > 1 for group in grids):
        add("frontiers", "How deep each size gets", caption, landscapes.frontiers, grids, colours)
    caption = "Errors in discovery rate, averaged over hardness, with 95% intervals over seeds."
    add("residuals", "The laws' errors", caption, landscapes.residuals, grids, colours)
    caption = (
        "The standard deviation of Q across members, in a sample of the runs that used their "
        "whole budget, with 95% bands over seeds."
    )
    split = [(group.fit.agent, group.fit.group, group.diversity) for group in study.landscapes]
    split = [group for group in split if len(group[2]) > 1]
    add("q-diversity", "Q-diversity and discovery", caption, landscapes.diversity, split, colours)


def _add_sweeps(section: Section, study: Scaling, colours: Colours) -> None:
    rows = [
        fields(sweep, "agent", "context", "setting")
        | {"value": value_text(value, 8)}
        | fields(fit, "cells", "psi")
        | fields(shared or Fit("", ""), shared_cells_psi="psi")
        for sweep in study.sweeps
        for value, fit, shared in zip_longest(sweep.values, sweep.fits, sweep.shared_fits)
    ]
    caption = "Each value is fitted on its own cells, and again on those that all values share."
    section.table("psi-sweeps", "ψ at each value", caption, rows)
    drawn = [sweep for sweep in study.sweeps if sum(bool(fit.psi) for fit in sweep.fits) > 1]
    caption += " Those are the open markers." + showing(len(drawn), len(study.sweeps), "sweeps")
    section.plot("psi-sweeps", "ψ against settings", caption, landscapes.psi_sweeps, drawn, colours)


def published(summary: Summary) -> Section:
    """The published counts know each agent by its stored name, and so does this section."""
    section = Section("Beside the published study", f"Published counts: {CREDIT}.")
    counts = comparable_counts(summary.runs.assign(agent=summary.runs["stored_agent"]))
    if (cells := compare_with_published(counts)).empty:
        return section
    fits = [
        fields(ours, "agent", "group", "cells", "psi")
        | fields(theirs, published_psi="psi")
        | fields(ours, "note")
        for ours, theirs in same_cell_fits(counts)
    ]
    section.table("published-fits", "Both fits on the same cells", "", fits)
    caption = "With the p-value of Fisher's exact test."
    rows = cells.drop(columns=["env", "inflation"])
    section.table("published-cells", "Both counts in each cell", caption, rows)
    groups = list(with_rates(with_rates(cells), "published_").groupby(["agent", "group"]))
    groups.sort(key=lambda group: -len(group[1]))
    caption = (
        "Each point is a cell, with 95% Wilson intervals. Open points differ by Fisher's exact "
        "test at the 5% level, as up to one in twenty do by chance."
    ) + showing(MOST_PANELS, len(groups), "groups")
    title = "Our discovery rates and the published ones"
    section.plot("published", title, caption, beside_published, groups[:MOST_PANELS])
    return section
