"""The sections that compare the agents: by their results, and by who found the goal."""

import numpy as np

from leadline.analysis.runs.returns import MOVE_COSTS, RETURNS
from leadline.analysis.runs.standings import DISCOVERED, STEPS, Standings
from leadline.reports.answer import quantity
from leadline.reports.content import Section, showing
from leadline.reports.figures import curves, estimates
from leadline.reports.sections.runs import COUNTING
from leadline.reports.summaries.contenders import spread
from leadline.reports.summaries.summary import MOST_TASKS, Summary

MOST_PAIRS = 10
_SHORT_NAMES = dict(zip(RETURNS, ("greedy return", "final return", "score"), strict=True)) | {
    DISCOVERED: "discovery rate",
    STEPS: "steps to discovery",
    "reached": "share that reached the return",
    "steps_to_return": "steps to the return",
}


def comparison(summary: Summary) -> Section:
    section, tasks = Section("Results"), [contest.decided for contest in summary.contests]
    if summary.depths:
        # The scaling section has each cell's discoveries, which leaves only returns to compare.
        tasks = [contest.by_return for contest in summary.contests if contest.by_return]
    compared = [s for s in tasks if s.leads and s.measure in RETURNS and np.isfinite(s.margin)]
    panels = [(s, quantity(s).capitalize()) for s in spread(compared, MOST_TASKS)]
    caption = (
        "Each small dot is a seed, and each large one their mean, with its 95% interval. A panel "
        f"has the best {estimates.MOST_ENTRIES} at most."
    ) + showing(len(panels), len(compared), "tasks")
    title = "Every seed's result"
    section.plot("results", title, caption, estimates.results, panels, summary.colours)
    _add_standings(section, tasks)
    _add_ranking(section, summary)
    caption = "The score is the mean return over a whole run. All are means over seeds."
    section.table("scores", "Scores of every configuration", caption, summary.scores)
    caption = "These stand for their agents in the two tables that compare by score."
    columns = ["task", "contender", "variant", "seeds", "score", "low", "high"]
    section.table("contenders", "The contenders", caption, summary.contenders[columns])
    caption = "One is left out if any run is missing, or if over 10% diverged."
    section.table("lost-scores", "Configurations that lost runs", caption, summary.lost_scores)
    return section


def _add_standings(section: Section, tasks: list[Standings]) -> None:
    results, leads = [], []
    for standings in tasks:
        names = {"task": standings.task, "measure": quantity(standings, _SHORT_NAMES)}
        first, *rivals = standings.entries
        for entry in standings.entries:
            low, high = entry.interval or (np.nan, np.nan)
            chosen = entry.variant if entry.best_of > 1 else ""
            facts = {"seeds": len(entry.values), "mean": entry.mean, "low": low, "high": high}
            results.append(names | {"agent": entry.name, "best_variant": chosen} | facts)
        for rival, lead in zip(rivals, standings.leads, strict=True):
            low, high = lead.interval or (np.nan, np.nan)
            needed = lead.seeds_to_tell(min(len(first.values), len(rival.values))) or np.nan
            pair = {"first": first.name, "rival": rival.name}
            facts = {"lead": lead.value, "low": low, "high": high, "clear": lead.clear}
            leads.append(names | pair | facts | {"seeds_to_tell": float(needed)})
    caption = "Means over seeds, the best first."
    section.table("results", "Results", caption, results)
    caption = (
        "A lead is clear if its 95% interval lies above zero, or in DeepSea above what the moves "
        "can cost. Otherwise, so many seeds of each would show it in four studies out of five."
    )
    section.table("leads", "The lead of the first over each rival", caption, leads)


def _add_ranking(section: Section, summary: Summary) -> None:
    """Nothing is drawn where scores differ only by DeepSea's move costs."""
    iqm, margins, colours = summary.ranking.iqm, summary.returns["margin"], summary.colours
    if len(iqm) > 1:
        title, caption = "Interquartile mean", "The mean score of the middle half of all runs."
        if (tasks := summary.ranking.tasks) > 1:
            caption += f" The {tasks:,} tasks are scaled by their percentiles, except in DeepSea."
        section.table("iqm", title, caption, iqm)
        if np.ptp(iqm["iqm"]) > MOVE_COSTS * margins.any() and np.isfinite(margins).any():
            section.plot("iqm", title, caption, estimates.forest, iqm, "iqm", title, colours)
    pairs = summary.ranking.improvement.sort_values("low", ascending=False, kind="stable")
    title = "Probability of improvement"
    caption = "The chance that a run of the first outscores one of the second, on a shared task."
    section.table("improvement", title, caption, pairs)
    if (pairs["probability"] != 0.5).any():
        caption += showing(MOST_PAIRS, len(pairs), "pairs, the clearest")
        drawn = pairs.head(MOST_PAIRS), "probability", title, colours
        section.plot("improvement", title, caption, estimates.forest, *drawn)


def discovery(summary: Summary) -> Section:
    section, rates = Section("Discovery"), summary.discovery
    judged = rates["runs"] > 0
    rates = rates.assign(discoveries=rates["discoveries"].astype("Int64").where(judged))
    caption = f"A run discovers by reaching the goal once. With 95% Wilson intervals. {COUNTING}"
    section.table("discovery", "Discovery rates", caption, rates)
    caption = (
        "Kaplan–Meier curves: a line that falls sooner finds the goal sooner. Each step is a seed, "
        "and five or more have a 95% band."
        + showing(len(summary.survival), judged.sum(), "configurations")
    )
    drawn = summary.survival, "Share of runs yet to discover", summary.colours
    section.plot("survival", "Time to discovery", caption, curves.survival, *drawn)
    return section
