"""Everything that a report shows, computed from a table of runs and its curves."""

import pandas as pd

from leadline.analysis.runs.configurations import discovery_table, lost_scores, score_table
from leadline.analysis.runs.ranking import rank_contenders
from leadline.analysis.runs.table import standardised
from leadline.analysis.runs.tasks import CONFIGURATION, scored, superseded, with_tasks
from leadline.analysis.sensitivity.effects import setting_effects
from leadline.analysis.sensitivity.scores import sensitivity_of_runs
from leadline.analysis.stats.bands import CurveSource
from leadline.records.outcome import Status
from leadline.reports.summaries.contenders import contenders, runs_of, spread
from leadline.reports.summaries.dynamics import Line, summarise_curves, survival_lines
from leadline.reports.summaries.scaling import summarise_scaling

MOST_TASKS = 6


class Summary:
    """A part that does not apply to the runs is None or empty."""

    def __init__(self, runs: pd.DataFrame, curves: CurveSource) -> None:
        """Loads only the curves that will be drawn, however many runs there are."""
        runs = standardised(runs)
        self.runs, self.labelled = runs, with_tasks(runs)
        self.agents, self.tasks = sorted(set(runs["agent"])), list(self.labelled["task"].unique())
        self.statuses = {status.value: int((runs["status"] == status).sum()) for status in Status}

        self.scaling = summarise_scaling(runs, curves)
        # When every run belongs to the scaling study, its fits sum the runs up.
        self.about_scaling = bool(self.scaling and (runs["hardness_setting"] != "").all())

        self.scores = scores = score_table(self.labelled)
        self.lost_scores = lost_scores(self.labelled)
        self.discovery = discovery_table(self.labelled)
        both = self.discovery.merge(scores[[*CONFIGURATION, "score"]], how="left")
        self.survival = _survival(self.labelled, both)
        tried = pd.concat(
            [scores[CONFIGURATION], self.lost_scores[CONFIGURATION]]
        ).drop_duplicates()
        was_tuned = tried.duplicated(["task", "agent"]).any() and tried["task"].nunique() > 1
        self.sensitivity = sensitivity_of_runs(runs) if was_tuned and len(scores) else []

        # A run with no complete episode has no score, but it still has curves.
        finished = scored(self.labelled)
        chosen = contenders(finished[CONFIGURATION].drop_duplicates().merge(scores, how="left"))
        competing = runs_of(chosen, finished)
        self.contenders = chosen.dropna(subset="score")
        old = superseded(competing).groupby(competing["task"]).transform("all").astype(bool)
        self.superseded_tasks = competing.loc[old, "task"].nunique()
        self.ranking = rank_contenders(competing[~old].dropna(subset="score"))

        # The rest is limited to `MOST_TASKS` tasks.
        shown = _tasks_to_show(finished)
        self.in_view = self.labelled[self.labelled["task"].isin(shown)]
        self.effects = setting_effects(self.in_view)
        competing = competing[competing["task"].isin(shown)]
        self.lines, self.coverage = summarise_curves(competing, curves)


def _tasks_to_show(runs: pd.DataFrame) -> list[str]:
    """An even spread of the tasks, after one for each pairing of agent and environment."""
    tasks = runs["task"].unique()
    ends = runs.drop_duplicates(["agent", "env"], keep="last")["task"].unique()[:MOST_TASKS]
    return [*ends, *spread(tasks[~pd.Index(tasks).isin(ends)], MOST_TASKS - len(ends))]


def _survival(runs: pd.DataFrame, configurations: pd.DataFrame) -> list[Line]:
    """Among many tasks, those in which nothing was found give way to the others."""
    chosen = contenders(configurations[configurations["runs"] > 0])
    runs = runs_of(chosen, runs)
    tasks = runs["task"].unique()
    if len(tasks) > MOST_TASKS and runs["discovered"].any():
        tasks = runs.loc[runs["discovered"], "task"].unique()
    return survival_lines(runs[runs["task"].isin(spread(tasks, MOST_TASKS))])
