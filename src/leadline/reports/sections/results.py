"""The sections on scores and on discovery."""

from collections.abc import Callable
from functools import partial

import pandas as pd

from leadline.analysis.runs.counting import counted
from leadline.analysis.runs.tasks import named
from leadline.reports.content import Plot, Section, Table, estimate, showing
from leadline.reports.figures import curves, estimates
from leadline.reports.sections.runs import COUNTING
from leadline.reports.style import Colours
from leadline.reports.summaries.summary import Summary

MOST_FINDINGS = 4
MOST_AGENTS = 3
MOST_ROWS = 16
MOST_PAIRS = 10
SELECTION = " A best variant is chosen on the same seeds that score it, which flatters it."


def scores_section(summary: Summary, colours: Colours) -> Section:
    scores, ranking = summary.scores, summary.ranking
    lost = Table(
        "lost-scores",
        "Configurations with diverged or missing runs",
        "One is left out of every score, comparison and curve if any run is missing, or if over "
        "10% diverged. Otherwise its other runs stand for it.",
        summary.lost_scores,
    )
    if scores.empty:
        return Section("Scores", _lost_findings(summary), tables=[lost])
    selection = SELECTION if summary.contenders["tuned"].any() else ""
    findings = [] if summary.about_scaling else _task_findings(scores, "score", _score)
    findings += _lost_findings(summary)
    if summary.superseded_tasks:
        count = counted(summary.superseded_tasks, "task")
        findings.append(f"Comparisons across tasks leave out {count} with a later revision.")
    plots = []
    tables = [
        Table(
            "contenders",
            "The configurations drawn",
            "These stand for their agents in the comparisons and the curves.",
            summary.contenders[["task", "contender", "variant", "seeds", "score", "low", "high"]],
            folded=True,
        ),
        Table(
            "scores",
            "Scores of every configuration",
            "The score is the mean episode return over a run, with its 95% interval over seeds. "
            "The other columns are means over seeds.",
            scores,
            folded=len(scores) > MOST_ROWS,
        ),
        lost,
    ]
    if len(ranking.iqm) > 1:
        scale = "normalised score" if ranking.tasks > 1 else "score"
        caption = (
            f"Over the {counted(ranking.tasks, 'task')} they all share, with 95% intervals from a "
            "bootstrap of whole seeds."
            + selection
            + showing(len(ranking.iqm), summary.contenders["contender"].nunique(), "contenders")
        )
        names: list[tuple[str, ...]] = [(name,) for name in ranking.iqm["contender"]]
        quantity = f"Interquartile mean of {scale}"
        draw = partial(estimates.forest, ranking.iqm, names, "iqm", quantity, colours)
        plots.append(Plot("iqm", "Interquartile mean", caption, draw))
        tables.append(Table("iqm", "Interquartile mean", caption, ranking.iqm, folded=True))
    if len(ranking.improvement):
        pairs = ranking.improvement.sort_values("low", ascending=False, kind="stable")
        caption = (
            "The chance that a run of the first outscores a run of the second on a random shared "
            "task, with its 95% interval." + selection
        )
        title, drawn = "Probability of improvement", pairs.head(MOST_PAIRS)
        names = [(pair.contender, f"over {pair.rival}") for pair in drawn.itertuples()]
        draw = partial(estimates.forest, drawn, names, "probability", title, colours, even=0.5)
        rest = showing(len(drawn), len(pairs), "pairs, the clearest")
        plots.append(Plot("improvement", title, caption + rest, draw))
        tables.append(Table("improvement", title, caption, pairs, folded=True))
        if not summary.about_scaling:
            findings.append(_improvement_finding(pairs))
    return Section("Scores", findings, plots, tables)


def discovery_section(summary: Summary, colours: Colours) -> Section:
    table = summary.discovery
    caption = f"With 95% Wilson intervals. {COUNTING}"
    shown = table.assign(discoveries=table["discoveries"].astype("Int64").mask(table["runs"] == 0))
    rates = Table("discovery", "Discovery rates", caption, shown, folded=len(table) > MOST_ROWS)
    if not summary.survival:
        return Section("Discovery", tables=[rates])
    judged = table[table["runs"] > 0]
    findings = [] if summary.about_scaling else _task_findings(judged, "low", _discoveries)
    lines = summary.survival
    plot = Plot(
        "survival",
        "Time to discovery",
        "Kaplan–Meier curves with 95% bands. A run that found nothing is censored at its budget, "
        "and one that diverged first never discovers."
        + showing(len({line.task for line in lines}), judged["task"].nunique(), "tasks")
        + showing(len(lines), len(judged), "configurations"),
        partial(curves.over_time, lines, "Share of runs yet to discover", colours, survival=True),
    )
    return Section("Discovery", findings, [plot], [rates])


def _lost_findings(summary: Summary) -> list[str]:
    out = summary.lost_scores.query("left_out")
    unfinished = out["missing"] > 0
    causes = {
        "having missing runs": out[unfinished],
        "diverging in over 10% of runs": out[~unfinished],
    }
    findings = []
    for cause, rows in causes.items():
        names = [
            f"{named(own.agent, own.variant)} in {own.task}"
            for own in rows.head(MOST_AGENTS).itertuples()
        ]
        more = f" and {len(rows) - len(names):,} more" if len(rows) > len(names) else ""
        if names:
            findings.append(f"Left out of the scores for {cause}: {'; '.join(names)}{more}.")
    return findings


def _task_findings(table: pd.DataFrame, by: str, result: Callable[[pd.Series], str]) -> list[str]:
    """For each of the first tasks, a sentence on its leading agents, each at its best."""
    findings = []
    for task in table["task"].unique()[:MOST_FINDINGS]:
        ranked = table[table["task"] == task].sort_values(by, ascending=False, kind="stable")
        clauses = []
        for _, best in ranked.drop_duplicates("agent").head(MOST_AGENTS).iterrows():
            variants = (ranked["agent"] == best["agent"]).sum()
            name = named(best["agent"], f"best of {variants:,}" if variants > 1 else "")
            clauses.append(f"{name} {result(best)}")
        findings.append(f"In {task}, {'; '.join(clauses)}.")
    return findings


def _score(row: pd.Series) -> str:
    score = estimate(row["score"], (row["low"], row["high"]))
    return f"scores {score} over {counted(row['seeds'], 'seed')}"


def _discoveries(row: pd.Series) -> str:
    diverged = f", with {row['diverged']:,} diverging first" if row["diverged"] else ""
    return (
        f"finds the goal in {row['discoveries']:,} of {counted(row['runs'], 'run')} "
        f"(95% interval {row['low']:.0%} to {row['high']:.0%}){diverged}"
    )


def _improvement_finding(pairs: pd.DataFrame) -> str:
    pair = pairs.iloc[0]
    doubt = "" if pair["low"] > 0.5 else ", which does not establish a difference"
    clearest = f" That is the clearest of {len(pairs)} pairs." if len(pairs) > 1 else ""
    chance = estimate(pair["probability"], (pair["low"], pair["high"]))
    return (
        f"Over {counted(pair['tasks'], 'task')}, {pair['contender']} outscores {pair['rival']} "
        f"with probability {chance}{doubt}.{clearest}"
    )
