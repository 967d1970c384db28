"""How much an algorithm's performance depends on tuning it for each environment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from leadline.analysis.runs.groups import difference_labels, group_ids, numbers, row_groups
from leadline.analysis.runs.tasks import (
    hyperparameters_of,
    named,
    scored,
    varied_within_tasks,
    with_tasks,
)
from leadline.analysis.sensitivity import tuning
from leadline.analysis.stats.intervals import Interval
from leadline.analysis.stats.normalising import normalised_scores
from leadline.errors import InputError, unknown
from leadline.records.outcome import Status

# Shared settings are too few when under a tenth of those tried, or a handful and under half.
HANDFUL = 5


@dataclass(frozen=True)
class Sensitivity:
    """One algorithm's scores. What the data leaves undefined is None, and `warning` says why.

    `settings` counts the combinations of hyperparameters tried, and `shared_settings` those
    tried in all of its `environments`. The intervals are over seeds, where there are several.
    """

    algorithm: str
    per_environment: float
    cross_environment: float | None
    sensitivity: float | None
    dimensionality: int | None
    shared_settings: int
    settings: int
    environments: int
    hyperparameters: tuple[str, ...]
    per_environment_interval: Interval | None = None
    cross_environment_interval: Interval | None = None
    sensitivity_interval: Interval | None = None
    warning: str = ""


def sensitivity_of_runs(
    runs: pd.DataFrame, hyperparameters: Sequence[str] | None = None, score: str = "score"
) -> list[Sensitivity]:
    """Scores each agent in a table of runs, with its tasks as the environments.

    The hyperparameters are by default the agent's settings that vary within a task. Anything
    else that varies within a task splits the agent into separately named algorithms.
    """
    if score not in runs:
        raise unknown("column", score, runs.columns)
    known = [name for name in runs.columns if name.startswith("agent.")]
    for name in hyperparameters or ():
        if name not in known:
            raise unknown("hyperparameter", name, known)
    runs = with_tasks(runs)
    finished = scored(runs)
    if not np.isfinite(numbers(finished[score])).any():
        raise InputError(
            f"No run has a number for {score!r}. Sensitivity needs runs that use their whole "
            "budget, so run them without stopping at discovery."
        )
    diverged = runs[runs["status"] == Status.DIVERGED].assign(**{score: np.nan})
    runs = pd.concat([finished, diverged])
    algorithms = np.empty(len(runs), dtype=object)
    tuned: dict[str, Sequence[str]] = {}
    for rows in row_groups(runs, ["agent"]):
        own = runs.iloc[rows]
        chosen = dict.fromkeys(hyperparameters or hyperparameters_of(own))
        names = [name for name in chosen if own[name].notna().any()]
        others = [name for name in varied_within_tasks(own) if name not in names]
        agent = own["agent"].iloc[0]
        algorithms[rows] = [named(agent, label) for label in difference_labels(own, others, [])]
        tuned |= dict.fromkeys(algorithms[rows], names)
    rows = runs[["seed"]].assign(
        algorithm=algorithms, environment=runs["task"], score=numbers(runs[score])
    )
    return score_sensitivity(rows, runs, tuned)


def score_sensitivity(
    rows: pd.DataFrame,
    table: pd.DataFrame,
    tuned: Mapping[str, Sequence[str]],
    normalised: bool = False,
) -> list[Sensitivity]:
    """`rows` has an `algorithm`, `environment`, `seed` and `score` for each run or setting.

    `table` has the hyperparameters, row for row, and `tuned` names each algorithm's. Rows that
    repeat a setting are averaged, and those with no score are left out. Unless already
    `normalised`, the means are scaled by each environment's 5th and 95th percentiles.
    """
    unscored = ~np.isfinite(rows["score"].to_numpy())
    left_out = rows.loc[unscored, "algorithm"].value_counts()
    rows, table = rows[~unscored].reset_index(drop=True), table[~unscored]
    algorithms = row_groups(rows, ["algorithm"])
    setting = np.zeros(len(rows), dtype=int)
    for own in algorithms:
        setting[own] = group_ids(table.iloc[own], tuned[rows["algorithm"].iloc[own[0]]])
    rows = rows.assign(setting=setting)
    if not normalised:
        rows = rows.assign(score=normalised_scores(rows))

    results = []
    environments = rows["environment"].nunique()
    for own in algorithms:
        name = rows["algorithm"].iloc[own[0]]
        result = _score_one(name, rows.iloc[own], table.iloc[own][list(tuned[name])])
        warning = _warning(result, environments, left_out.get(name, 0))
        results.append(replace(result, warning=warning))
    return results


def _score_one(name: str, rows: pd.DataFrame, hyperparameters: pd.DataFrame) -> Sensitivity:
    environment, setting = group_ids(rows, ["environment"]), rows["setting"].to_numpy()
    shape = (int(environment.max()) + 1, int(setting.max()) + 1)
    entries = rows.assign(entry=np.ravel_multi_index((environment, setting), shape))
    by_seed = entries.groupby(["entry", "seed"])["score"].mean().reset_index()
    summary = by_seed.groupby("entry")["score"].agg(["mean", "size"]).reindex(range(np.prod(shape)))
    scores, seeds = (summary[column].to_numpy().reshape(shape) for column in ("mean", "size"))
    codes = np.zeros((shape[1], hyperparameters.shape[1]), dtype=int)
    for index, column in enumerate(hyperparameters):
        codes[setting, index] = group_ids(hyperparameters, [column])

    per_environment = tuning.per_environment_score(scores)
    best = tuning.best_shared_setting(scores)
    cross = None if best is None else float(scores[:, best].mean())
    winners = seeds[np.arange(shape[0]), np.nanargmax(scores, axis=1)]
    repeated = winners.min() > 1 and (best is None or seeds[:, best].min() > 1)
    influence = tuning.seed_influence(by_seed, scores.size)
    intervals = tuning.score_intervals(scores, influence) if repeated else {}
    return Sensitivity(
        algorithm=name,
        per_environment=per_environment,
        cross_environment=cross,
        sensitivity=None if cross is None else per_environment - cross,
        dimensionality=None if best is None else tuning.dimensionality(scores, codes, best),
        shared_settings=tuning.shared_settings(scores).size,
        settings=shape[1],
        environments=shape[0],
        hyperparameters=tuple(hyperparameters.columns),
        per_environment_interval=intervals.get("per_environment"),
        cross_environment_interval=intervals.get("cross_environment"),
        sensitivity_interval=intervals.get("sensitivity"),
    )


def _warning(result: Sensitivity, environments: int, left_out: int) -> str:
    shared, tried = result.shared_settings, result.settings
    warnings = []
    if result.environments == 1:
        warnings.append("Unreliable: with one environment, sensitivity is 0 by definition.")
    elif tried == 1:
        warnings.append("Unreliable: with one setting, sensitivity is 0 by definition.")
    elif shared == 0:
        warnings.append(f"Unreliable: none of the {tried} settings was run in every environment.")
    elif (shared <= HANDFUL and 2 * shared < tried) or 10 * shared < tried:
        warnings.append(f"Unreliable: only {shared} of {tried} settings ran in every environment.")
    if shared and result.dimensionality is None:
        warnings.append("Too many hyperparameters vary to search for the dimensionality.")
    if result.environments < environments:
        warnings.append(f"It was scored in {result.environments} of {environments} environments.")
    if left_out:
        warnings.append(f"Left out for diverging or having no score: {left_out}.")
    return " ".join(warnings)
