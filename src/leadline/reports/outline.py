"""Which sections a report has, and in what order."""

from dataclasses import replace

from leadline.reports.content import Section
from leadline.reports.sections.behaviour import (
    diagnostics_section,
    exploration_section,
    learning_section,
)
from leadline.reports.sections.comparison import comparison_section
from leadline.reports.sections.discovery import discovery_section
from leadline.reports.sections.published import published_section
from leadline.reports.sections.runs import runs_section
from leadline.reports.sections.scaling import scaling_section
from leadline.reports.sections.tuning import tuning_section
from leadline.reports.summaries.summary import Summary

_SCALING = [scaling_section, published_section]
_RETURNS = [learning_section, comparison_section]
_LAST = [exploration_section, diagnostics_section, runs_section]


def sections_of(summary: Summary) -> list[Section]:
    """First come those on what the study varied: hardness, settings, or else agents.

    A study too small to test a law opens with its learning curves, whatever it varied.
    """
    if summary.depths and summary.scaling and max(f.cells for f in summary.scaling.fits) > 2:
        first = [*_SCALING, discovery_section, *_RETURNS, tuning_section]
    elif summary.about_settings:
        first = [tuning_section, *_RETURNS, discovery_section, *_SCALING]
    elif summary.about_discovery or summary.depths:
        first = [learning_section, discovery_section, *_SCALING, comparison_section, tuning_section]
    else:
        first = [*_RETURNS, discovery_section, tuning_section, *_SCALING]
    *sections, runs = [build(summary, summary.colours) for build in (*first, *_LAST)]
    # The last section accounts for the figures that the others left out.
    runs = replace(runs, omitted=[text for section in sections for text in section.omitted])
    sections = [*(replace(section, omitted=[]) for section in sections), runs]
    sections = [replace(s, tables=[own for own in s.tables if len(own.frame)]) for s in sections]
    return [section for section in sections if section.findings or section.plots or section.tables]
