"""The section that sets our counts beside the published ones."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from leadline.analysis.laws.published import (
    CREDIT,
    comparable_counts,
    compare_with_published,
    same_cell_fits,
)
from leadline.analysis.runs.cells import with_rates
from leadline.analysis.runs.counting import counted
from leadline.analysis.runs.tasks import named
from leadline.reports.content import Plot, Section, Table, estimate, fields, showing
from leadline.reports.figures.fits import beside_published
from leadline.reports.style import Colours
from leadline.reports.summaries.summary import Summary
from leadline.reports.wording import PSI

MOST_FINDINGS = 2
MOST_PANELS = 6
FEWEST_CELLS = 3


def published_section(summary: Summary, colours: Colours) -> Section:
    # The published counts know each agent by its stored name.
    counts = comparable_counts(summary.runs.assign(agent=summary.runs["stored_agent"]))
    cells = compare_with_published(counts)
    if cells.empty:
        return Section("Beside the published study")
    names = summary.runs.groupby("stored_agent")["agent"].unique()
    shown = {stored: own[0] if len(own) == 1 else stored for stored, own in names.items()}
    colours = {shown[stored]: colours[own[0]] for stored, own in names.items()}
    cells["agent"] = cells["agent"].map(shown)
    fits = [
        (replace(ours, agent=shown[ours.agent]), theirs) for ours, theirs in same_cell_fits(counts)
    ]
    pairs = sorted(fits, key=lambda pair: -pair[0].cells)
    findings = [] if summary.scaling else [PSI]
    findings += [
        f"On the {counted(ours.cells, 'cell')} that {named(ours.agent, ours.group)} shares with "
        f"the published study, ψ is {estimate(ours.psi, ours.psi_interval)}, against the "
        f"published counts' {estimate(theirs.psi, theirs.psi_interval)}, which takes cells as "
        f"independent. {' '.join(ours.remarks())}".strip()
        for ours, theirs in pairs[:MOST_FINDINGS]
        if ours.psi is not None and theirs.psi is not None
    ]
    findings.append(
        f"Our count differs from the published one at the 5% level in "
        f"{(cells['p_value'] < 0.05).sum():,} of {counted(len(cells), 'cell')}. "
        "Chance alone gives up to one in twenty on average, but clusters where cells share seeds."
    )
    drawn = pd.DataFrame(fields(fit, "agent", "group") for fit, _ in pairs[:MOST_PANELS])
    rates = with_rates(with_rates(cells.merge(drawn)), "published_")
    plot = Plot(
        "published",
        "Our discovery rates and the published ones",
        "Each point is a cell, with 95% Wilson intervals. Open points differ by Fisher's exact "
        "test at the 5% level. These runs began from a scaling preset, and their full settings "
        f"are at the end of the page. Published counts: {CREDIT}."
        + showing(len(drawn), len(pairs), "groups"),
        partial(beside_published, rates, colours),
    )
    rows = [
        fields(ours, "agent", "group", "cells", "psi")
        | fields(theirs, published_psi="psi")
        | fields(ours, "note")
        for ours, theirs in fits
    ]
    cells = cells.drop(columns=["env", "inflation"])
    tables = [
        Table("published-fits", "Both fits on the same cells", CREDIT + ".", pd.DataFrame(rows)),
        Table("published-cells", "Both counts in each cell", CREDIT + ".", cells, folded=True),
    ]
    if len(rates) < FEWEST_CELLS or np.ptp(rates[["rate", "published_rate"]].to_numpy()) == 0:
        omitted = [f"{plot.title}, since the shared cells are too few or all alike."]
        return Section("Beside the published study", findings, [], tables, omitted)
    return Section("Beside the published study", findings, [plot], tables)
