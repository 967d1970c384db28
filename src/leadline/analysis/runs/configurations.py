"""Results for each configuration, and the few configurations that stand for each agent.

Everything here takes runs labelled by `with_tasks`.
"""

import numpy as np
import pandas as pd

from leadline.analysis.runs.cells import count_verdicts
from leadline.analysis.runs.groups import natural_key
from leadline.analysis.runs.tasks import CONFIGURATION, named, scored
from leadline.analysis.stats.intervals import grouped_means, wilson_bounds
from leadline.records.outcome import MILESTONES

MEASURES = [
    "final_return",
    "final_accuracy",
    "goals",
    "last_cell_visits",
    "states_visited",
    "exploration_steps",
    "random_steps",
    "total_regret",
]
MOST_VARIANTS = 4
MOST_CONTENDERS = 12


def score_table(runs: pd.DataFrame) -> pd.DataFrame:
    """Each configuration's mean score with its interval over seeds, and its mean `MEASURES`."""
    runs = scored(runs).dropna(subset="score")
    scores = grouped_means(runs, CONFIGURATION, "score")
    measures = [name for name in MEASURES if name in runs and runs[name].notna().any()]
    means = runs.groupby(CONFIGURATION, sort=False)[measures].mean().reset_index(drop=True)
    return scores.rename(columns={"count": "seeds", "mean": "score"}).join(means)


def discovery_table(runs: pd.DataFrame) -> pd.DataFrame:
    """Each configuration's discovery rate with Wilson's interval, where there is a goal.

    If milestones were measured, it adds how many runs reached each, and their mean episode.
    """
    has_goal = runs["discovered"].astype(bool) | (runs["hardness_setting"] != "")
    counts = count_verdicts(runs[runs["env"].isin(runs["env"][has_goal].unique())], CONFIGURATION)
    low, high = wilson_bounds(counts["discoveries"].to_numpy(), counts["runs"].to_numpy())
    counts = counts.assign(rate=counts["discoveries"] / counts["runs"], low=low, high=high)
    for reached, episodes in MILESTONES.items():
        if episodes in runs:
            known = runs.dropna(subset=reached).groupby(CONFIGURATION, as_index=False)
            counts = counts.merge(known.agg({reached: "sum", episodes: "mean"}), how="left")
    return counts


def contenders(configurations: pd.DataFrame) -> pd.DataFrame:
    """The configurations to draw, each under a `contender` name that holds across tasks.

    An agent with a few variants is shown in all of them. One with more is shown by its best
    `score` in each task (marked `tuned`) or, if most have no score, by an even spread of them.
    """
    chosen = [configurations.iloc[:0].assign(contender="", tuned=False)]
    for agent, own in configurations.groupby("agent"):
        variants = np.array(sorted(own["variant"].unique(), key=natural_key))
        if len(variants) > MOST_VARIANTS and own["score"].notna().mean() > 0.5:
            best = own.sort_values("score", ascending=False, kind="stable").drop_duplicates("task")
            chosen.append(best.assign(contender=named(agent, "best per task"), tuned=True))
            continue
        for variant in spread(variants, MOST_VARIANTS):
            rows = own[own["variant"] == variant]
            chosen.append(rows.assign(contender=named(agent, variant), tuned=False))
    table = pd.concat(chosen)
    return table[table["contender"].isin(table["contender"].unique()[:MOST_CONTENDERS])]


def spread(values: np.ndarray, most: int) -> list:
    """At most `most` of the values, evenly spaced from the first to the last."""
    positions = np.linspace(0, len(values) - 1, min(most, len(values)))
    return [values[round(position)] for position in positions]
