"""Reports on simulated runs."""

from leadline.reports.page import PAGE, report_files, sections_of
from leadline.reports.summaries.summary import Summary
from leadline.store.report_files import ReportFolder


def write_report(folder, runs, curves, progress=lambda done, total: None):
    place = ReportFolder(folder)
    page = folder / place.free_name(PAGE)
    place.publish(report_files(Summary(runs, curves), progress, place.free_name))
    return page


def plots_in(summary):
    return {name: plot for section in sections_of(summary) for name, plot in section.plots.items()}
