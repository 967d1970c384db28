"""Sensitivity, with the best settings chosen on some seeds and scored on others.

The best of noisy means is too high. On other seeds it is an ordinary mean, with a narrow interval.
"""

import itertools
import math

import numpy as np
import pandas as pd
from bayesian_tables import FIRST_HELD_OUT, KEYS
from scipy import special

from leadline.analysis.sensitivity.tuning import seed_influence
from leadline.analysis.stats.comparisons import percentile_scale
from leadline.analysis.stats.differences import POWER
from leadline.analysis.stats.intervals import Z, grouped_means

PER_TASK, SHARED = "per task", "shared"
# How each score weighs the settings that are tuned in these two ways.
SCORES = {
    "per_environment": {PER_TASK: 1, SHARED: 0},
    "cross_environment": {PER_TASK: 0, SHARED: 1},
    "sensitivity": {PER_TASK: 1, SHARED: -1},
}


def normalised(runs: pd.DataFrame) -> pd.DataFrame:
    """Every run without `settling`, on the scale of the thesis's two agents' choosing runs."""
    runs = runs[~runs["setting"].str.contains("settling")]
    basis = runs[(runs["seed"] < FIRST_HELD_OUT) & (runs["agent"] != "scout-dqn")]
    scales = {task: percentile_scale(x.to_numpy()) for task, x in basis.groupby("task")["score"]}
    low, span = np.array([scales[task] for task in runs["task"]]).T
    return runs.assign(score=(runs["score"] - low) / span)


def choices(runs: pd.DataFrame) -> pd.DataFrame:
    """Each agent's best setting on each task, and the best that it has for all of them."""
    runs, rows = normalised(runs[runs["seed"] < FIRST_HELD_OUT]), []
    for agent, own in runs.groupby("agent"):
        means = own.pivot_table(index="setting", columns="task", values="score")
        shared = means.dropna().mean(axis=1).idxmax()
        for task in means:
            rows += [(task, agent, means[task].idxmax(), PER_TASK), (task, agent, shared, SHARED)]
    return pd.DataFrame(rows, columns=[*KEYS, "tuned"])


def chosen_scores(runs: pd.DataFrame) -> pd.DataFrame:
    """Each choice's mean where it was chosen, and on the held-out seeds, in its task's units."""
    held = runs["seed"] >= FIRST_HELD_OUT
    choosing = runs[~held].groupby(KEYS)["score"].mean().rename("choosing").reset_index()
    table = choices(runs).merge(choosing).merge(grouped_means(runs[held], KEYS, "score"))
    return table.set_index(["agent", "task", "tuned"])


def held_out_scores(runs: pd.DataFrame, tasks: list[str]) -> pd.DataFrame:
    """Each agent's three scores over these tasks, and the differences between agents.

    The intervals take the choices and the scale as given. `seeds` would part a value from zero.
    """
    chosen = choices(runs)
    chosen = chosen[chosen["task"].isin(tasks)].reset_index(drop=True)
    held = normalised(runs).query(f"seed >= {FIRST_HELD_OUT}")
    by_seed = chosen.reset_index(names="entry").merge(held)
    means = by_seed.groupby("entry")["score"].mean().reindex(chosen.index).to_numpy()
    influence = seed_influence(by_seed, len(chosen))
    seeds = by_seed.groupby("entry").size().reindex(chosen.index).to_numpy()
    agents = {agent: chosen["agent"].eq(agent) / len(tasks) for agent in chosen["agent"].unique()}
    pairs = {f"{a} − {b}": agents[a] - agents[b] for a, b in itertools.combinations(agents, 2)}
    rows = []
    for (name, shares), score in itertools.product((agents | pairs).items(), SCORES):
        weights = (shares * chosen["tuned"].map(SCORES[score])).to_numpy()
        value, half = weights @ means, Z * np.linalg.norm(weights @ influence)
        of_one_seed = np.linalg.norm((weights * np.sqrt(seeds)) @ influence)
        needed = ((Z + special.ndtri(POWER)) * of_one_seed / value) ** 2 if value else 0
        rows.append((name, score, value, value - half, value + half, math.ceil(needed)))
    columns = ["agent", "score", "value", "low", "high", "seeds"]
    return pd.DataFrame(rows, columns=columns).set_index(["agent", "score"])
