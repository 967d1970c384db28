"""The sections on learning and exploration over time."""

import re
from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from leadline.analysis.runs.returns import is_deep_sea
from leadline.analysis.runs.tasks import named, scored
from leadline.records.outcome import TOTALS
from leadline.reports.content import Plot, Section, listed, showing
from leadline.reports.figures import curves, exploration
from leadline.reports.style import Colours
from leadline.reports.summaries.contenders import BEST_PER_TASK
from leadline.reports.summaries.dynamics import GREEDY_CURVE, MOST_SEEDS, RETURN_CURVES, Line
from leadline.reports.summaries.summary import Summary

# Each curve's title and meaning.
LEARNING = {
    GREEDY_CURVE: ("Greedy return", "The mean return of separate episodes, without exploration."),
    "greedy_raw_return": ("Raw greedy return", "The greedy return, beneath any reward wrappers."),
    "return": ("Return in training", "The mean return of training episodes, exploration included."),
    "raw_return": ("Raw return", "The return in training, beneath any reward wrappers."),
    "accuracy": ("Accuracy", "The share of choices that were right."),
    "regret": ("Cumulative regret", "The reward lost against the best choice."),
}
DIAGNOSTICS = {
    "q_replay": ("Q-value in replay", "The mean Q-value over replay batches."),
    "q_chosen": ("Q-value of the chosen action", "The agent's value for the actions that it took."),
    "loss": ("Loss", "The training loss."),
}
EXPLORATION = {
    "exploration": ("Exploration steps", "Steps so far whose action was not the greedy one."),
    "random_action": ("Random steps", "Steps so far whose action was drawn at random."),
    "goal": ("Goals", "Goals collected so far."),
    "last_cell": ("Visits to the last cell", "Visits so far to the cell that holds the goal."),
    "wrong_turn": ("Bad episodes", "Episodes so far that left the path to the goal."),
    "uncertainty": ("Uncertainty", "The agent's uncertainty about the chosen action's value."),
    "q_difference": ("Q-difference", "The chosen action's sampled value minus the greedy mean."),
    "q_diversity": ("Q-diversity", "The standard deviation of Q across ensemble members."),
    "novelty": ("Novelty", "The value of novelty that scout-dqn gives to the chosen action."),
}
BEST = " “Best per task” is the variant that leads the table of results."
MOST_MAPS = 9
FEWEST_POINTS, MOST_POINTS = 5, 500
MOST_OWN_CURVES = 8


def learning_section(summary: Summary, colours: Colours) -> Section:
    return _curves("Learning curves", summary, LEARNING, colours)


def diagnostics_section(summary: Summary, colours: Colours) -> Section:
    own = sorted(set(summary.lines) - {*LEARNING, *EXPLORATION, *DIAGNOSTICS})
    drawn = own[:MOST_OWN_CURVES]
    caption = "The agent's own diagnostic." + showing(len(drawn), len(own), "of these")
    stems = {
        name: f"{index}-{re.sub(r'[^a-z0-9]+', '-', name.lower())[:40]}"
        for index, name in enumerate(drawn, start=1)
    }
    words = DIAGNOSTICS | {name: (name, caption) for name in drawn}
    return _curves("Diagnostics", summary, words, colours, stems)


def exploration_section(summary: Summary, colours: Colours) -> Section:
    section = _curves("Exploration", summary, EXPLORATION, colours)
    points = _exploration_points(summary.in_view, summary.returns["margin"], colours)
    each = f"Each point is a run, up to {MOST_POINTS} per task."
    scatters = {
        "score": ("score-exploration", "Return against exploration", each),
        "mean_uncertainty": (
            "exploration-uncertainty",
            "Exploration against uncertainty",
            f"{each} Filled points scored above their agent's mean in that task.",
        ),
    }
    figures = exploration.score_against_exploration, exploration.exploration_against_uncertainty
    for (column, (name, title, caption)), figure in zip(scatters.items(), figures, strict=True):
        known = points.dropna(subset=column)
        margins = summary.returns["margin"] if column == "score" else {}
        if len(drawn := known.groupby("task").filter(partial(_scatters, column, margins))):
            rest = showing(drawn["task"].nunique(), len(summary.tasks), "tasks")
            section.plots.append(Plot(name, title, caption + rest, partial(figure, drawn, colours)))
        elif len(known):
            section.omitted.append(f"{title}, since the runs are too few or too alike.")
    if maps := summary.coverage[-MOST_MAPS:]:
        caption = (
            "Mean visits to each cell, on a logarithmic scale. Grey cells were never visited, and "
            "white ones cannot be reached. The goal is at the bottom right."
        ) + showing(len(maps), len(summary.coverage), "maps")
        section.plots.append(
            Plot("coverage", "DeepSea coverage", caption, partial(curves.coverage_maps, maps))
        )
    return section


def _scatters(column: str, margins: Mapping[str, float], points: pd.DataFrame) -> bool:
    """Whether one task's points are enough, and spread along both axes."""
    spread = np.ptp(points[column]) > margins.get(points["task"].iloc[0], 0)
    return bool(len(points) >= FEWEST_POINTS and spread and np.ptp(points["share"]))


def _exploration_points(runs: pd.DataFrame, margins: pd.Series, colours: Colours) -> pd.DataFrame:
    """A sample of each task's runs, with the `share` of their steps that explored.

    `above_average` says whether the run scored above its agent's mean in that task, by more than
    the task's entry in `margins`.
    """
    wanted = [
        "task",
        "score",
        "exploration_steps",
        "mean_uncertainty",
        exploration.FORGETTING,
    ]
    runs = scored(runs)
    names = map(named, runs["agent"], runs["variant"])
    points = runs.reindex(columns=[*wanted, "env_steps"]).assign(
        name=[
            own if own in colours else agent
            for own, agent in zip(names, runs["agent"], strict=True)
        ],
        deep_sea=is_deep_sea(runs),
    )
    points = points.dropna(subset=["score", "exploration_steps"])
    means = points.groupby(["task", "name"])["score"].transform("mean")
    points = points.assign(
        share=points["exploration_steps"] / points.pop("env_steps").astype(float),
        above_average=points["score"] > means + points["task"].map(margins).astype(float),
    )
    return points.sample(frac=1, random_state=0).groupby("task").head(MOST_POINTS).sort_index()


def _curves(
    heading: str,
    summary: Summary,
    words: dict[str, tuple[str, str]],
    colours: Colours,
    stems: dict[str, str] | None = None,
) -> Section:
    section, empty = Section(heading), []
    for name, (title, meaning) in words.items():
        lines = summary.lines.get(name, [])
        if name.endswith("raw_return") and _same(lines, summary.lines.get(_wrapped(name), [])):
            continue
        tasks = {line.task for line in lines if name in RETURN_CURVES or _moves(line)}
        if drawn := [line for line in lines if line.task in tasks]:
            smoothing = 0 if name in TOTALS else summary.options.smoothing
            quantity = title + ", smoothed" * bool(smoothing)
            stem = (stems or {}).get(name, name.replace("_", "-"))
            caption = f"{meaning} {_method(summary, drawn, smoothing)}"
            draw = partial(curves.over_time, drawn, quantity, colours)
            section.plots.append(Plot(f"curve-{stem}", title, caption, draw))
        elif lines:
            empty.append(title)
    if empty:
        section.omitted.append(f"{listed(empty)}, which stayed at zero or had only one point.")
    return section


def _wrapped(name: str) -> str:
    return name.replace("raw_", "")


def _moves(line: Line) -> bool:
    return np.isfinite(line.band.value).sum() > 1 and any(line.band.reached)


def _same(lines: list[Line], others: list[Line]) -> bool:
    by_name = {(own.task, own.contender): own.band.reached for own in others}
    return all(
        np.allclose(own.band.reached, by_name.get((own.task, own.contender), np.nan))
        for own in lines
    )


def _method(summary: Summary, lines: list[Line], smoothing: float) -> str:
    seeds = [line.band.seeds for line in lines]
    count = f"{min(seeds)} to {max(seeds)}" if min(seeds) < max(seeds) else f"{max(seeds)}"
    capped = ", the most that are drawn" if max(seeds) == MOST_SEEDS else ""
    bands = (
        f"Lines are means over {count} seeds{capped}. Bands are their 95% intervals, cut to the "
        "values that some run reached."
    )
    window = (
        f" Each point is the mean of those within {50 * smoothing:.3g}% of the run on either side."
    )
    return (
        (bands if max(seeds) > 1 else "One seed, so no band.")
        + window * bool(smoothing)
        + BEST * any(line.contender == named(line.agent, BEST_PER_TASK) for line in lines)
        + showing(len({line.task for line in lines}), len(summary.tasks), "tasks")
        + showing(len(lines), len(summary.scores), "scored configurations")
    )
