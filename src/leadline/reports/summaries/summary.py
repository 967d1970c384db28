"""Everything that a report shows, computed from a table of runs and its curves."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from leadline.analysis.runs.configurations import contenders, discovery_table, score_table, spread
from leadline.analysis.runs.ranking import Ranking, rank_contenders
from leadline.analysis.runs.tasks import CONFIGURATION, scored, with_tasks
from leadline.analysis.sensitivity.effects import best_values, setting_effects
from leadline.analysis.sensitivity.scores import Sensitivity, sensitivity_of_runs
from leadline.analysis.stats.bands import CurveSource
from leadline.reports.summaries.dynamics import Coverage, Line, summarise_curves, survival_lines
from leadline.reports.summaries.exploration import exploration_points
from leadline.reports.summaries.inventory import Inventory, take_inventory
from leadline.reports.summaries.scaling import (
    BesidePublished,
    Scaling,
    summarise_published,
    summarise_scaling,
)

MOST_TASKS = 6


@dataclass(frozen=True)
class Summary:
    """A part that does not apply to the runs is None or empty.

    `scores`, `discovery`, `ranking` and `sensitivity` cover every task. The rest is limited to
    `MOST_TASKS` tasks, and `contenders` names the configurations that stand for each agent.
    `about_scaling` says that every run belongs to the scaling study, whose fits sum it up.
    """

    agents: list[str]
    tasks: list[str]
    inventory: Inventory
    scaling: Scaling | None
    about_scaling: bool
    published: BesidePublished
    discovery: pd.DataFrame
    survival: list[Line]
    scores: pd.DataFrame
    contenders: pd.DataFrame
    ranking: Ranking
    lines: dict[str, list[Line]]
    coverage: list[Coverage]
    exploration: pd.DataFrame
    effects: pd.DataFrame
    best_values: pd.DataFrame
    sensitivity: list[Sensitivity]


def summarise(runs: pd.DataFrame, curves: CurveSource) -> Summary:
    """Loads only the curves that will be drawn, however many runs there are."""
    labelled = with_tasks(runs)
    scores, discovery = score_table(labelled), discovery_table(labelled)
    finished = scored(labelled)
    # A run with no complete episode has no score, but it still has curves.
    listed = finished[CONFIGURATION].drop_duplicates().merge(scores, how="left")
    chosen = contenders(listed)
    competing = _runs_of(chosen, finished)
    shown = _tasks_to_show(finished)
    lines, coverage = summarise_curves(competing[competing["task"].isin(shown)], curves)
    in_view = labelled[labelled["task"].isin(shown)]
    effects = setting_effects(in_view)
    was_tuned = scores.duplicated(["task", "agent"]).any() and scores["task"].nunique() > 1
    scaling = summarise_scaling(runs, curves)
    return Summary(
        agents=sorted(runs["agent"].unique()),
        tasks=list(labelled["task"].unique()),
        inventory=take_inventory(runs, labelled),
        scaling=scaling,
        about_scaling=scaling is not None and bool((runs["hardness_setting"] != "").all()),
        published=summarise_published(runs),
        discovery=discovery,
        survival=_survival(
            labelled, discovery.merge(scores[[*CONFIGURATION, "score"]], how="left")
        ),
        scores=scores,
        contenders=chosen.dropna(subset="score"),
        ranking=rank_contenders(competing.dropna(subset="score")),
        lines=lines,
        coverage=coverage,
        exploration=exploration_points(in_view),
        effects=effects,
        best_values=best_values(effects),
        sensitivity=sensitivity_of_runs(runs) if was_tuned else [],
    )


def _tasks_to_show(runs: pd.DataFrame) -> list[str]:
    """An even spread of the tasks, after one for each pairing of agent and environment."""
    tasks = runs["task"].unique()
    ends = runs.drop_duplicates(["agent", "env"], keep="last")["task"].unique()[:MOST_TASKS]
    return [*ends, *spread(tasks[~pd.Index(tasks).isin(ends)], MOST_TASKS - len(ends))]


def _runs_of(chosen: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """The runs of the chosen configurations, in order of task and then of contender."""
    labels = chosen[[*CONFIGURATION, "contender"]].assign(place=np.arange(len(chosen)))
    runs = runs.assign(task_place=pd.factorize(runs["task"])[0]).merge(labels)
    return runs.sort_values(["task_place", "place"], kind="stable")


def _survival(runs: pd.DataFrame, configurations: pd.DataFrame) -> list[Line]:
    """Among many tasks, those in which nothing was found give way to the others."""
    chosen = contenders(configurations[configurations["runs"] > 0])
    runs = _runs_of(chosen, runs)
    tasks = runs["task"].unique()
    if len(tasks) > MOST_TASKS and runs["discovered"].any():
        tasks = runs.loc[runs["discovered"].astype(bool), "task"].unique()
    return survival_lines(runs[runs["task"].isin(spread(tasks, MOST_TASKS))])
