"""Everything that a report shows, computed from a table of runs and its curves."""

from dataclasses import replace

import pandas as pd

from leadline.analysis.laws.depth import Depth, depths
from leadline.analysis.runs.cells import cell_runs
from leadline.analysis.runs.configurations import discovery_table, lost_scores, score_table
from leadline.analysis.runs.ranking import rank_contenders
from leadline.analysis.runs.returns import RETURNS, task_returns, with_results
from leadline.analysis.runs.standings import contests
from leadline.analysis.runs.table import GREEDY
from leadline.analysis.runs.tasks import CONFIGURATION, scored, superseded, with_tasks
from leadline.analysis.sensitivity.effects import setting_effects
from leadline.analysis.sensitivity.scores import sensitivity_of_runs
from leadline.analysis.stats.bands import CurveSource
from leadline.records.outcome import Status
from leadline.reports.colours import report_colours
from leadline.reports.summaries.contenders import contenders, runs_of, spread, with_held_out_scores
from leadline.reports.summaries.dynamics import Line, summarise_curves, survival_lines
from leadline.reports.summaries.scaling import summarise_scaling
from leadline.reports.summaries.selection import Options, Selection

MOST_TASKS = 6


class Summary:
    """A part that does not apply to the runs is None or empty."""

    def __init__(
        self, runs: pd.DataFrame, curves: CurveSource, options: Options | None = None
    ) -> None:
        """Loads only the curves that will be drawn, however many runs there are."""
        self.options = options or Options()
        self.selection = Selection(runs, self.options)
        self.runs = runs = self.selection.runs
        self.labelled = labelled = self.selection.labelled(with_tasks(runs))
        self.agents, self.tasks = sorted(set(runs["agent"])), list(labelled["task"].unique())
        self.statuses = {status.value: int((runs["status"] == status).sum()) for status in Status}
        self.preset = runs["preset"].iloc[0] if runs["preset"].nunique(dropna=False) == 1 else ""
        self.colours = report_colours(labelled)

        self.returns = task_returns(labelled)
        old = superseded(labelled).groupby(labelled["task"]).transform("all").astype(bool)
        self.superseded_tasks = labelled.loc[old, "task"].nunique()
        self.contests = contests(labelled[~old], self.returns)

        self.scaling = summarise_scaling(runs, curves)
        # When every run belongs to the scaling study, its fits sum the runs up.
        self.about_scaling = bool(self.scaling and (runs["hardness_setting"] != "").all())
        self.depths = self._depths(labelled[~old]) if self.about_scaling else []

        self.scores = scores = score_table(labelled)
        self.lost_scores = lost_scores(labelled)
        self.discovery = discovery_table(labelled)
        # A run with no complete episode has no result, but it still has curves.
        finished = with_results(scored(labelled), self.returns)
        results = finished.groupby(CONFIGURATION, sort=False, as_index=False)["result"].mean()
        self.survival = _survival(labelled, self.discovery.merge(results, how="left"))
        tried = pd.concat([scores, self.lost_scores]).drop_duplicates(CONFIGURATION)
        was_tuned = tried.duplicated(["task", "agent"]).any() and tried["task"].nunique() > 1
        self.sensitivity = sensitivity_of_runs(runs) if was_tuned and len(scores) else []

        results = results.merge(scores, how="left")
        chosen = contenders(results, "score")
        competing = with_held_out_scores(runs_of(chosen, finished), finished)
        self.contenders = chosen.dropna(subset="score")
        current = ~competing["task"].isin(labelled.loc[old, "task"])
        self.ranking = rank_contenders(competing[current].dropna(subset="score"), self.returns)

        # The rest is limited to `MOST_TASKS` tasks.
        shown = spread(finished["task"].unique(), MOST_TASKS)
        self.in_view = labelled[labelled["task"].isin(shown)]
        self.effects = setting_effects(self.in_view)
        drawn = runs_of(contenders(results, "result"), finished)
        drawn = drawn[drawn["task"].isin(shown)]
        self.lines, self.coverage = summarise_curves(drawn, curves, self.options.smoothing)

    def _depths(self, runs: pd.DataFrame) -> list[Depth]:
        """Nothing, if the answer to the study is in its returns and not in who finds the goal."""
        decided = [contest.decided for contest in self.contests]
        if any(task.measure == GREEDY for task in decided):
            return []
        if all(task.measure in RETURNS and not task.deep_sea for task in decided):
            return []
        found = depths(cell_runs(runs).query("hardness >= 0"))
        if all(depth.leads and depth.runs["discovered"].all() for depth in found):
            return []
        return [replace(d, task=self.selection.shown(d.task, d.runs["env"].iloc[0])) for d in found]


def _survival(runs: pd.DataFrame, configurations: pd.DataFrame) -> list[Line]:
    """A task in which nothing was found has no curve to draw."""
    runs = runs_of(contenders(configurations[configurations["runs"] > 0], "result"), runs)
    tasks = runs.loc[runs["discovered"], "task"].unique()
    return survival_lines(runs[runs["task"].isin(spread(tasks, MOST_TASKS))])
