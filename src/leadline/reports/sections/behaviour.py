"""The sections on learning and exploration over time."""

import re

import numpy as np

from leadline.records.outcome import PER_STEP, TOTALS
from leadline.reports.content import Section, showing
from leadline.reports.figures import curves
from leadline.reports.figures.exploration import MOST_POINTS, scatter, scatter_points
from leadline.reports.summaries.dynamics import RETURN_CURVES
from leadline.reports.summaries.summary import Summary

# Each curve's title and meaning.
LEARNING = {
    f"greedy_{PER_STEP}": ("Greedy reward per step", "On a separate copy, without exploration."),
    PER_STEP: ("Reward per step in training", "Exploration is included."),
    "greedy_return": ("Greedy return", "The return of separate episodes, without exploration."),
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
    "last_cell": ("Visits to the last state", "Visits so far to the state that holds the goal."),
    "wrong_turn": ("Bad episodes", "Episodes so far that left the path to the goal."),
    "uncertainty": ("Uncertainty", "The agent's uncertainty about the chosen action's value."),
    "q_difference": ("Q-difference", "The chosen action's sampled value minus the greedy mean."),
    "q_diversity": ("Q-diversity", "The standard deviation of Q across ensemble members."),
    "novelty": ("Novelty", "The value of novelty that scout-dqn gives to the chosen action."),
}
MOST_MAPS = 9
MOST_USER_CURVES = 8


def learning(summary: Summary) -> Section:
    return _curves("Learning curves", summary, LEARNING)


def diagnostics(summary: Summary) -> Section:
    section = _curves("Diagnostics", summary, DIAGNOSTICS)
    names = sorted(set(summary.lines) - {*LEARNING, *EXPLORATION, *DIAGNOSTICS})
    meaning = "The agent's own diagnostic." + showing(MOST_USER_CURVES, len(names), "of these")
    for index, name in enumerate(names[:MOST_USER_CURVES], start=1):
        stem = f"{index}-{re.sub(r'[^a-z0-9]+', '-', name.lower())[:40]}"
        _add_curve(section, summary, name, stem, name, meaning)
    return section


def exploration(summary: Summary) -> Section:
    section = _curves("Exploration", summary, EXPLORATION)
    for name, title, x, y in (
        ("score-exploration", "Return against exploration", "share", "score"),
        ("exploration-uncertainty", "Exploration against uncertainty", "mean_uncertainty", "share"),
    ):
        points = scatter_points(summary.in_view, summary.returns["margin"], [x, y])
        caption = (
            f"Each point is a run, up to {MOST_POINTS} per task. Filled points scored above their "
            "agent's mean in that task."
        ) + showing(points["task"].nunique(), len(summary.tasks), "tasks")
        section.plot(name, title, caption, scatter, points, x, y, summary.colours)
    caption = (
        "Mean visits to each state, on a logarithmic scale. Grey states were never visited, and "
        "white ones cannot be reached. The goal is at the bottom right."
    ) + showing(MOST_MAPS, len(summary.coverage), "maps")
    maps = summary.coverage[-MOST_MAPS:]
    section.plot("coverage", "DeepSea coverage", caption, curves.coverage_maps, maps)
    return section


def _curves(heading: str, summary: Summary, words: dict[str, tuple[str, str]]) -> Section:
    def ranges(name: str) -> list:
        return np.round([line.band.reached for line in summary.lines.get(name, [])], 4).tolist()

    section = Section(heading)
    for name, (title, meaning) in words.items():
        if "raw_" not in name or ranges(name) != ranges(name.replace("raw_", "")):
            _add_curve(section, summary, name, name.replace("_", "-"), title, meaning)
    return section


def _add_curve(
    section: Section, summary: Summary, name: str, stem: str, title: str, meaning: str
) -> None:
    """A task in which a diagnostic stayed at zero gets no panel."""
    lines = summary.lines.get(name, [])
    tasks = {line.task for line in lines if name in RETURN_CURVES or any(line.band.reached)}
    if lines := [line for line in lines if line.task in tasks]:
        many = [line.band.seeds >= curves.FEWEST_FOR_A_BAND for line in lines]
        caption = (
            f"{meaning} Lines are means over up to {max(line.band.seeds for line in lines)} seeds. "
            + "Bands are their 95% intervals, cut to the values that some run reached. " * any(many)
            + "Thin lines are single seeds, where there are fewer than five." * (not all(many))
            + showing(len(tasks), len(summary.tasks), "tasks")
            + showing(len(lines), len(summary.scores), "scored configurations")
        )
        smoothed = summary.options.smoothing and name not in TOTALS
        label = f"{title}, smoothed" if smoothed else title
        stem = f"curve-{stem}"
        section.plot(stem, title, caption, curves.over_time, lines, label, summary.colours)
