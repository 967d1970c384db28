"""The few configurations that stand for each agent in a report's figures."""

import numpy as np
import pandas as pd

from leadline.analysis.runs.groups import natural_key
from leadline.analysis.runs.tasks import CONFIGURATION, named

BEST_PER_TASK = "best per task"
MOST_VARIANTS = 4
MOST_CONTENDERS = 12


def contenders(configurations: pd.DataFrame, by: str) -> pd.DataFrame:
    """The configurations to draw, each under a `contender` name that holds across tasks."""
    chosen = [configurations.iloc[:0].assign(contender="")]
    for agent, tried in configurations.groupby("agent"):
        variants = np.array(sorted(tried["variant"].unique(), key=natural_key))
        if len(variants) > MOST_VARIANTS and tried[by].notna().mean() > 0.5:
            best = tried.sort_values(by, ascending=False, kind="stable").drop_duplicates("task")
            chosen.append(best.assign(contender=named(agent, BEST_PER_TASK)))
            continue
        for variant in spread(variants, MOST_VARIANTS):
            rows = tried[tried["variant"] == variant]
            chosen.append(rows.assign(contender=named(agent, variant)))
    table = pd.concat(chosen)
    return table[table["contender"].isin(table["contender"].unique()[:MOST_CONTENDERS])]


def spread(values: list | np.ndarray, most: int) -> list:
    """At most `most` of the values, evenly spaced from the first to the last."""
    positions = np.linspace(0, len(values) - 1, min(most, len(values)))
    return [values[round(position)] for position in positions]


def runs_of(chosen: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """The runs of the chosen configurations, in order of task and then of contender."""
    labels = chosen[[*CONFIGURATION, "contender"]].assign(place=np.arange(len(chosen)))
    runs = runs.assign(task_place=pd.factorize(runs["task"])[0]).merge(labels)
    return runs.sort_values(["task_place", "place"], kind="stable")


def with_held_out_scores(competing: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """For a best per task, each seed scores in the variant that did best on the other seeds."""
    scores = competing["score"].copy()
    tuned = competing[competing["contender"].str.endswith(f"({BEST_PER_TASK})")]
    for (task, agent), rows in tuned.groupby(["task", "agent"]):
        tried = runs[(runs["task"] == task) & (runs["agent"] == agent)]
        table = tried.pivot_table("score", "seed", "variant")
        others = (table.sum() - table) / (table.count() - 1).replace(0, np.nan)
        for index, seed in rows["seed"][rows["seed"].isin(others.dropna(how="all").index)].items():
            scores[index] = table.loc[seed, others.loc[seed].idxmax()]
    return competing.assign(score=scores)
