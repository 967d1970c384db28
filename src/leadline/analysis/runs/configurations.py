"""Results for each configuration, from runs labelled by `with_tasks`."""

import pandas as pd

from leadline.analysis.runs.cells import with_rates
from leadline.analysis.runs.counting import count_verdicts
from leadline.analysis.runs.table import GREEDY
from leadline.analysis.runs.tasks import CONFIGURATION, score_runs, scored
from leadline.analysis.stats.intervals import grouped_means
from leadline.records.outcome import MILESTONES, Status

MEASURES = [
    GREEDY,
    "final_return",
    "final_accuracy",
    "goals",
    "last_cell_visits",
    "states_visited",
    "exploration_steps",
    "random_steps",
    "total_regret",
]


def score_table(runs: pd.DataFrame) -> pd.DataFrame:
    """Each configuration's mean score with its interval over seeds, and its mean `MEASURES`."""
    runs = scored(runs).dropna(subset="score")
    if "goals" in runs:
        runs = runs.assign(goals=runs["goals"].mask(runs["undefined"]))
    scores = grouped_means(runs, CONFIGURATION, "score")
    measures = [name for name in MEASURES if name in runs and runs[name].notna().any()]
    means = runs.groupby(CONFIGURATION, sort=False)[measures].mean().reset_index(drop=True)
    return scores.rename(columns={"count": "seeds", "mean": "score"}).join(means)


def lost_scores(runs: pd.DataFrame) -> pd.DataFrame:
    """The configurations that have diverged or missing runs, and whether they are `left_out`."""
    asked = score_runs(runs)
    flags = {s.value: asked["status"] == s for s in (Status.DIVERGED, Status.MISSING)}
    flags["kept"] = asked.index.isin(scored(runs).index)
    table = asked[CONFIGURATION].assign(runs=1, **flags).groupby(CONFIGURATION, sort=False).sum()
    table["left_out"] = table.pop("kept") == 0
    return table[table["diverged"] + table["missing"] > 0].reset_index()


def discovery_table(runs: pd.DataFrame) -> pd.DataFrame:
    """Each configuration's discovery rate with Wilson's interval, where there is a goal."""
    has_goal = runs["discovered"] | (runs["hardness_setting"] != "")
    counts = count_verdicts(runs[runs["env"].isin(runs["env"][has_goal].unique())], CONFIGURATION)
    counts = with_rates(counts)
    runs = runs.merge(counts.loc[counts["missing"] == 0, CONFIGURATION])
    for reached, episodes in MILESTONES.items():
        if episodes in runs:
            known = runs.dropna(subset=reached).groupby(CONFIGURATION, as_index=False)
            counts = counts.merge(known.agg({reached: "sum", episodes: "mean"}), how="left")
    return counts
