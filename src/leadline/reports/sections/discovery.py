"""The section on which runs found the goal, and when."""

from functools import partial

from leadline.reports.content import Plot, Section, Table, showing
from leadline.reports.figures import curves
from leadline.reports.sections.runs import COUNTING
from leadline.reports.style import Colours
from leadline.reports.summaries.summary import Summary

MOST_ROWS = 16


def discovery_section(summary: Summary, colours: Colours) -> Section:
    table = summary.discovery
    caption = f"A run discovers by reaching the goal once. With 95% Wilson intervals. {COUNTING}"
    shown = table.assign(discoveries=table["discoveries"].astype("Int64").mask(table["runs"] == 0))
    rates = Table("discovery", "Discovery rates", caption, shown, folded=len(table) > MOST_ROWS)
    judged, lines = table[table["runs"] > 0], summary.survival
    if not lines:
        omitted = ["Time to discovery, since no run that would be drawn found a goal."]
        return Section("Discovery", tables=[rates], omitted=omitted if len(judged) else [])
    plot = Plot(
        "survival",
        "Time to discovery",
        "A line that falls sooner finds the goal sooner. These are Kaplan–Meier curves with 95% "
        "bands. A run that found nothing is censored at its budget, and one that diverged first "
        "never discovers."
        + showing(len({line.task for line in lines}), judged["task"].nunique(), "tasks")
        + showing(len(lines), len(judged), "configurations"),
        partial(curves.over_time, lines, "Share of runs yet to discover", colours, survival=True),
    )
    return Section("Discovery", plots=[plot], tables=[rates])
