"""The sections on learning and exploration over time."""

import re
from functools import partial

import pandas as pd

from leadline.analysis.runs.tasks import scored
from leadline.reports.content import Plot, Section, showing
from leadline.reports.figures import curves, exploration
from leadline.reports.style import Colours
from leadline.reports.summaries.dynamics import MOST_SEEDS
from leadline.reports.summaries.summary import Summary

# Each curve's title and meaning.
LEARNING = {
    "return": ("Episode return", "The mean return of the episodes that ended in each stretch."),
    "accuracy": ("Accuracy", "The share of choices that were right."),
    "regret": ("Cumulative regret", "The reward lost against the best choice."),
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
}
MOST_MAPS = 9
MOST_POINTS = 500
MOST_OWN_CURVES = 8


def learning_section(summary: Summary, colours: Colours) -> Section:
    plots = [
        _curve(summary, n, *words, colours) for n, words in LEARNING.items() if n in summary.lines
    ]
    own = sorted(set(summary.lines) - set(LEARNING) - set(EXPLORATION))
    drawn = own[:MOST_OWN_CURVES]
    caption = "The agent's own diagnostic." + showing(len(drawn), len(own), "of these")
    for index, name in enumerate(drawn):
        stem = f"{index + 1}-{re.sub(r'[^a-z0-9]+', '-', name.lower())[:40]}"
        plots.append(_curve(summary, name, name, caption, colours, stem))
    return Section("Learning", plots=plots)


def exploration_section(summary: Summary, colours: Colours) -> Section:
    plots = [
        _curve(summary, name, *words, colours)
        for name, words in EXPLORATION.items()
        if name in summary.lines
    ]
    points = _exploration_points(summary.in_view)
    each = f"Each point is a run, up to {MOST_POINTS} per task."
    rest = showing(points["task"].nunique(), len(summary.tasks), "tasks")
    if len(points) > 1:
        draw = partial(exploration.score_against_exploration, points, colours)
        plots.append(Plot("score-exploration", "Score against exploration", each + rest, draw))
    if len(uncertain := points.dropna(subset="mean_uncertainty")) > 1:
        caption = f"{each} Filled points scored above their agent's mean in that task.{rest}"
        draw = partial(exploration.exploration_against_uncertainty, uncertain, colours)
        title = "Exploration against uncertainty"
        plots.append(Plot("exploration-uncertainty", title, caption, draw))
    if maps := summary.coverage[-MOST_MAPS:]:
        caption = (
            "Mean visits to each cell, on a logarithmic scale. Grey cells were never visited, and "
            "white ones cannot be reached. The goal is at the bottom right."
        ) + showing(len(maps), len(summary.coverage), "maps")
        plots.append(
            Plot("coverage", "DeepSea coverage", caption, partial(curves.coverage_maps, maps))
        )
    return Section("Exploration", plots=plots)


def _exploration_points(runs: pd.DataFrame) -> pd.DataFrame:
    """A sample of each task's runs, with the `share` of their steps that explored.

    `above_average` says whether the run scored above its agent's mean in that task.
    """
    wanted = [
        "task",
        "agent",
        "score",
        "exploration_steps",
        "mean_uncertainty",
        exploration.FORGETTING,
    ]
    points = scored(runs).reindex(columns=[*wanted, "env_steps"])
    points = points.dropna(subset=["score", "exploration_steps"])
    points = points.assign(
        share=points["exploration_steps"] / points.pop("env_steps").astype(float),
        above_average=points["score"]
        > points.groupby(["task", "agent"])["score"].transform("mean"),
    )
    return points.sample(frac=1, random_state=0).groupby("task").head(MOST_POINTS).sort_index()


def _curve(
    summary: Summary, name: str, title: str, meaning: str, colours: Colours, stem: str = ""
) -> Plot:
    lines = summary.lines[name]
    seeds = [line.band.seeds for line in lines]
    count = f"{min(seeds)} to {max(seeds)}" if min(seeds) < max(seeds) else f"{max(seeds)}"
    bands = (
        f"Bands are 95% intervals over {count} seeds" if max(seeds) > 1 else "One seed, so no band"
    )
    capped = ", the most that are drawn" if max(seeds) == MOST_SEEDS else ""
    caption = (
        f"{meaning} {bands}{capped}."
        + showing(len({line.task for line in lines}), len(summary.tasks), "tasks")
        + showing(len(lines), len(summary.scores), "scored configurations")
    )
    draw = partial(curves.over_time, lines, title, colours)
    return Plot(f"curve-{stem or name.replace('_', '-')}", title, caption, draw)
