"""The section that compares the agents' results."""

from functools import partial

import numpy as np
import pandas as pd

from leadline.analysis.runs.counting import counted
from leadline.analysis.runs.returns import MOVE_COSTS, RETURNS, SCORE
from leadline.analysis.runs.standings import DISCOVERED, STEPS, Standings
from leadline.reports.content import Plot, Section, Table, estimate, showing
from leadline.reports.figures import estimates
from leadline.reports.style import Colours
from leadline.reports.summaries.contenders import spread
from leadline.reports.summaries.summary import MOST_TASKS, Summary
from leadline.reports.wording import measure_text, seeds_to_tell

MOST_ROWS = 16
MOST_ENTRIES = 12
MOST_PAIRS = 10
SELECTION = " A best variant is chosen on the same seeds that score it, which flatters it."
LIMITS = (
    " Intervals are cut at the returns that the task is known to allow, or at a lowest or highest "
    "one that several runs meet exactly."
)
_SHORT_NAMES = dict(zip(RETURNS, ("greedy return", "final return", "score"), strict=True)) | {
    DISCOVERED: "discovery rate",
    STEPS: "steps to discovery",
}


def comparison_section(summary: Summary, colours: Colours) -> Section:
    standings = [own.decided for own in summary.contests]
    across = _across_tasks(summary, colours)
    if summary.depths:
        # The scaling section has each cell's discoveries, which leaves only returns to compare.
        standings = [own.by_return for own in summary.contests if own.by_return]
    scores = Table(
        "scores",
        "Scores of every configuration",
        "The score is the mean episode return over a whole run, with its 95% interval over seeds. "
        "The other columns are means over seeds." + LIMITS,
        summary.scores,
        folded=True,
    )
    contenders = Table(
        "contenders",
        "The configurations ranked by score",
        "These stand for their agents in the interquartile mean and probability of improvement.",
        summary.contenders[["task", "contender", "variant", "seeds", "score", "low", "high"]],
        folded=True,
    )
    lost = Table(
        "lost-scores",
        "Configurations with diverged or missing runs",
        "One is left out of every score, comparison and curve if any run is missing, or if over "
        "10% diverged. Otherwise its other runs stand for it.",
        summary.lost_scores,
    )
    plots = [*_result_plots(summary, standings, colours), *across.plots]
    tables = [*_result_tables(summary, standings), *across.tables, scores, contenders, lost]
    return Section("Results", across.findings, plots, tables, across.omitted)


def _result_plots(summary: Summary, standings: list[Standings], colours: Colours) -> list[Plot]:
    compared = [own for own in standings if own.leads and own.measure in RETURNS]
    filled = [own for own in compared if np.isfinite(own.margin)]
    if not filled:
        return []
    drawn = [filled[index] for index in spread(np.arange(len(filled)), MOST_TASKS)]
    panels = [
        estimates.Results(
            own.task,
            measure_text(own.measure).capitalize(),
            [(entry, summary.interval(own, entry)) for entry in own.entries[:MOST_ENTRIES]],
            own.deep_sea,
        )
        for own in drawn
    ]
    caption = (
        "Each small dot is a seed, and each large one their mean, with its 95% interval. An "
        "arrow marks an interval that goes on beyond every seed's result. The table has its end."
        + showing(len(drawn), len(compared), "tasks")
        + showing(MOST_ENTRIES, max(len(own.entries) for own in drawn), "variants, the best")
    )
    return [
        Plot("results", "Every seed's result", caption, partial(estimates.results, panels, colours))
    ]


def _result_tables(summary: Summary, standings: list[Standings]) -> list[Table]:
    results, leads = [], []
    for own in standings:
        names = {"task": own.task, "measure": _SHORT_NAMES[own.measure]}
        for entry in own.entries:
            low, high = summary.interval(own, entry) or (np.nan, np.nan)
            chosen = entry.variant if entry.best_of > 1 else ""
            facts = {"seeds": len(entry.values), "mean": entry.mean, "low": low, "high": high}
            results.append(names | {"agent": entry.name, "best_variant": chosen} | facts)
        for rival, lead in zip(own.entries[1:], own.leads, strict=True):
            low, high = lead.interval or (np.nan, np.nan)
            seeds = min(len(own.entries[0].values), len(rival.values))
            needed = float(seeds_to_tell(lead, seeds) or np.nan)
            pair = {"first": own.entries[0].name, "rival": rival.name}
            facts = {"lead": lead.value, "low": low, "high": high, "clear": lead.clear}
            leads.append(names | pair | facts | {"seeds_to_tell": needed})
    meanings = "".join(
        f" “{_SHORT_NAMES[measure].capitalize()}” is the {measure_text(measure)}."
        for measure in dict.fromkeys(own.measure for own in standings)
    )
    return [
        Table(
            "results",
            "Results",
            f"Means over seeds, the best first.{meanings}{LIMITS}",
            pd.DataFrame(results),
            folded=len(results) > MOST_ROWS,
        ),
        Table(
            "leads",
            "The lead of the first over each rival",
            "A lead is clear if its 95% interval lies above zero, or in DeepSea above what the "
            "moves can cost. Otherwise, so many seeds of each would show a true lead of that size "
            "in four studies out of five.",
            pd.DataFrame(leads),
            folded=len(leads) > MOST_ROWS,
        ),
    ]


def _across_tasks(summary: Summary, colours: Colours) -> Section:
    """With one task, the figure of every seed says more, so these start folded."""
    ranking, section = summary.ranking, Section("")
    selection = SELECTION if summary.contenders["tuned"].any() else ""
    measure = measure_text(SCORE)
    sea = (summary.returns["margin"] > 0).any()
    paid = np.isfinite(summary.returns["margin"]).any()
    alike = "no scores differ" + " by more than move costs" * bool(sea)
    folded = ranking.tasks == 1 or bool(summary.depths)
    if summary.superseded_tasks:
        count = counted(summary.superseded_tasks, "task")
        section.findings.append(
            f"Comparisons across tasks leave out {count} with a later revision."
        )
    if len(ranking.iqm) > 1:
        caption = (
            f"The mean of the middle half of all runs, by {measure}, with 95% intervals from a "
            "bootstrap of whole seeds."
            + f" It covers the {ranking.tasks:,} tasks that all share." * (ranking.tasks > 1)
            + " Each task's 5th percentile counts as 0, and its 95th as 1." * (ranking.tasks > 1)
            + " DeepSea's returns are left as they are." * bool(sea and ranking.tasks > 1)
            + selection
            + showing(len(ranking.iqm), summary.contenders["contender"].nunique(), "contenders")
        )
        section.tables.append(Table("iqm", "Interquartile mean", caption, ranking.iqm, folded=True))
        if np.ptp(ranking.iqm["iqm"]) > MOVE_COSTS * sea and paid:
            names: list[tuple[str, ...]] = [(name,) for name in ranking.iqm["contender"]]
            quantity = f"Interquartile mean of {'normalised ' * (ranking.tasks > 1)}score"
            draw = partial(estimates.forest, ranking.iqm, names, "iqm", quantity, colours)
            section.plots.append(Plot("iqm", "Interquartile mean", caption, draw, folded))
        else:
            section.omitted.append(f"The interquartile mean, since {alike}.")
    if len(ranking.improvement):
        pairs = ranking.improvement.sort_values("low", ascending=False, kind="stable")
        caption = (
            f"The chance that a run of the first beats a run of the second, by {measure}, on a "
            "random shared task, with its 95% interval."
            + " Returns that differ only by DeepSea's move costs tie." * bool(sea)
            + selection
        )
        title, several = "Probability of improvement", pairs[pairs["tasks"] > 1]
        section.tables.append(Table("improvement", title, caption, pairs, folded=True))
        if (pairs["probability"] != 0.5).any():
            drawn = pairs.head(MOST_PAIRS)
            names = [(pair.contender, f"over {pair.rival}") for pair in drawn.itertuples()]
            draw = partial(estimates.forest, drawn, names, "probability", title, colours, even=0.5)
            rest = showing(len(drawn), len(pairs), "pairs, the clearest")
            section.plots.append(Plot("improvement", title, caption + rest, draw, folded))
        else:
            section.omitted.append("The probability of improvement, since every pair is even.")
        if not folded and (several["probability"] != 0.5).any():
            section.findings.append(_improvement_finding(several))
    return section


def _improvement_finding(pairs: pd.DataFrame) -> str:
    pair = pairs.iloc[0]
    doubt = "" if pair["low"] > 0.5 else ", which does not establish a difference"
    clearest = f" That is the clearest of {len(pairs)} pairs." if len(pairs) > 1 else ""
    chance = estimate(pair["probability"], (pair["low"], pair["high"]))
    return (
        f"By {measure_text(SCORE)}, on a random one of {counted(pair['tasks'], 'task')}, a run of "
        f"{pair['contender']} beats a run of {pair['rival']} with probability "
        f"{chance}{doubt}.{clearest}"
    )
