"""Which sections a report has, and in what order."""

from leadline.reports.content import Section
from leadline.reports.sections.behaviour import diagnostics, exploration, learning
from leadline.reports.sections.comparison import comparison, discovery
from leadline.reports.sections.published import published
from leadline.reports.sections.runs import accounts
from leadline.reports.sections.scaling import scaling
from leadline.reports.sections.tuning import tuning
from leadline.reports.summaries.summary import Summary


def sections_of(summary: Summary) -> list[Section]:
    """First come those on what the study varied: hardness, settings, or else agents."""
    if summary.depths and summary.scaling and max(f.cells for f in summary.scaling.fits) > 2:
        first = [scaling, published, discovery, learning, comparison, tuning]
    elif summary.about_settings:
        first = [tuning, learning, comparison, discovery, scaling, published]
    else:
        first = [learning, comparison, discovery, tuning, scaling, published]
    sections = [build(summary) for build in (*first, exploration, diagnostics, accounts)]
    return [section for section in sections if section.plots or section.tables]
