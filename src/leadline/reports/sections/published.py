"""The section that sets our counts beside the published ones."""

from leadline.analysis.laws.published import (
    CREDIT,
    comparable_counts,
    compare_with_published,
    same_cell_fits,
)
from leadline.analysis.runs.cells import with_rates
from leadline.reports.content import Section, fields, showing
from leadline.reports.figures.fits import beside_published
from leadline.reports.summaries.summary import Summary

MOST_PANELS = 6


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
