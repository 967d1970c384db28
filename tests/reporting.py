"""Reports on simulated runs."""

from leadline.reports.page import PAGE, report_files, sections_of
from leadline.reports.summaries.summary import Summary
from leadline.store.report_files import publish


def write_report(folder, runs, curves, progress=lambda done, total: None):
    publish(folder, report_files(Summary(runs, curves), progress))
    return folder / PAGE


def plots_in(summary):
    return {name: plot for section in sections_of(summary) for name, plot in section.plots.items()}
