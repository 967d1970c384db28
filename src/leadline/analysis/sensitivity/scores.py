"""How much an algorithm's performance depends on tuning it for each environment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from leadline.analysis.runs.counting import (
    caveat_remark,
    caveats,
    counted,
    how_to_complete,
    too_many_diverged,
)
from leadline.analysis.runs.groups import difference_labels, group_ids, numbers, row_groups
from leadline.analysis.runs.returns import RETURNS, task_returns
from leadline.analysis.runs.tasks import (
    hyperparameters_of,
    named,
    score_runs,
    superseded,
    varied_within_tasks,
    with_tasks,
)
from leadline.analysis.sensitivity import tuning
from leadline.analysis.stats.comparisons import normalised_scores
from leadline.analysis.stats.intervals import Interval
from leadline.errors import InputError, unknown
from leadline.records.outcome import Status
from leadline.records.tabular import Tabular

# Shared settings are too few when under a tenth of those tried, or a handful and under half.
HANDFUL = 5


@dataclass(frozen=True)
class Sensitivity(Tabular):
    """One algorithm's scores. What the data leaves undefined is None, and `warning` says why."""

    algorithm: str
    per_environment: float | None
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
    diverged: int = 0
    diverged_settings: int = 0
    missing: int = 0
    unfinished_settings: int = 0
    caveat: str = ""


def score_sensitivity(
    rows: pd.DataFrame,
    table: pd.DataFrame,
    tuned: Mapping[str, Sequence[str]],
    normalised: bool = False,
) -> list[Sensitivity]:
    """`rows` has each run's `algorithm`, `environment`, `score` and, for intervals, `seed`.

    It may mark runs as `missing`, and give their `caveat`. `table` has the hyperparameters, row for
    row, and `tuned` names each algorithm's. Unless already `normalised`, scores are scaled by the
    5th and 95th percentiles of each environment's single runs.
    """
    setting, hyperparameters = np.zeros(len(rows), dtype=int), {}
    for part in row_groups(rows, ["algorithm"]):
        name = rows["algorithm"].iloc[part[0]]
        settings = table.iloc[part][list(tuned[name])]
        setting[part] = group_ids(settings, tuned[name])
        hyperparameters[name] = settings.iloc[np.unique(setting[part], return_index=True)[1]]
    seeded = "seed" in rows
    runs = _single_runs(rows.assign(setting=setting, seed=rows.get("seed", np.arange(len(rows)))))
    kept = runs[~runs["lost"] & ~runs["unfinished"] & ~runs["unstable"]]
    if not normalised and len(kept):
        kept = kept.assign(score=normalised_scores(kept))

    results, usable = [], dict(list(kept.groupby("algorithm")))
    for name, part in runs.groupby("algorithm", sort=False):
        result = Sensitivity(name, None, None, None, None, 0, 0, 0, tuple(tuned[name]))
        if name in usable:
            result = _score_one(name, usable[name], hyperparameters[name], seeded)
        settings = part.drop_duplicates(["environment", "setting"])
        result = replace(
            result,
            diverged=int((part["lost"] & ~part["missing"]).sum()),
            diverged_settings=int((settings["unstable"] & ~settings["unfinished"]).sum()),
            missing=int(part["missing"].sum()),
            unfinished_settings=int(settings["unfinished"].sum()),
            caveat=caveats(part["caveat"]),
        )
        results.append(replace(result, warning=_warning(result, runs["environment"].nunique())))
    return results


def _single_runs(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows that repeat a seed are one run, which is `lost` if any of them has no score.

    `unfinished` and `unstable` mark every run of a setting that is left out in that environment.
    """
    entry = ["algorithm", "environment", "setting"]
    rows = rows.assign(
        lost=~np.isfinite(rows["score"]),
        missing=rows.get("missing", False),
        caveat=rows.get("caveat", ""),
    )
    how = {"score": "mean", "lost": "any", "missing": "any", "caveat": "first"}
    runs = rows.groupby([*entry, "seed"], sort=False, as_index=False).agg(how)
    entries = runs.groupby(entry)
    return runs.assign(
        unfinished=entries["missing"].transform("any"),
        unstable=too_many_diverged(*(entries["lost"].transform(part) for part in ("sum", "size"))),
    )


def _score_one(
    name: str, rows: pd.DataFrame, hyperparameters: pd.DataFrame, seeded: bool
) -> Sensitivity:
    """`rows` are single runs, and `hyperparameters` has a row for each number of a `setting`."""
    environment, (setting, tried) = group_ids(rows, ["environment"]), pd.factorize(rows["setting"])
    shape = (int(environment.max()) + 1, len(tried))
    by_seed = rows.assign(entry=np.ravel_multi_index((environment, setting), shape))
    summary = by_seed.groupby("entry")["score"].agg(["mean", "size"]).reindex(range(np.prod(shape)))
    scores, seeds = (summary[column].to_numpy().reshape(shape) for column in ("mean", "size"))
    codes = np.zeros((shape[1], hyperparameters.shape[1]), dtype=int)
    for index, column in enumerate(hyperparameters):
        codes[:, index] = group_ids(hyperparameters.iloc[tried], [column])

    per_environment = tuning.per_environment_score(scores)
    best = tuning.best_shared_setting(scores)
    cross = None if best is None else float(scores[:, best].mean())
    winners = seeds[np.arange(shape[0]), np.nanargmax(scores, axis=1)]
    repeated = winners.min() > 1 and (best is None or seeds[:, best].min() > 1)
    intervals = {}
    if seeded and repeated:
        intervals = tuning.score_intervals(scores, tuning.seed_influence(by_seed, scores.size))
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


def _warning(result: Sensitivity, environments: int) -> str:
    shared, tried = result.shared_settings, result.settings
    warnings = []
    if result.environments == 0:
        warnings.append("Unreliable: no setting is left to score.")
    elif result.environments == 1:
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
    if result.diverged:
        warnings.append(f"Left out for diverging or having no score: {result.diverged}.")
    if result.diverged_settings:
        count = counted(result.diverged_settings, "setting")
        warnings.append(f"Left out whole where over 10% of runs diverged or had no score: {count}.")
    if result.missing:
        warnings.append(
            f"Left out whole: {counted(result.unfinished_settings, 'unfinished setting')}, with "
            f"{counted(result.missing, 'run')} missing. {how_to_complete(result.caveat)}"
        )
    if result.caveat:
        warnings.append(caveat_remark(result.caveat))
    return " ".join(warnings)


def sensitivity_of_runs(
    runs: pd.DataFrame, hyperparameters: Sequence[str] | None = None, score: str = "score"
) -> list[Sensitivity]:
    """Scores each agent in a table of runs, with its tasks as the environments."""
    runs = score_runs(with_tasks(runs))
    old = superseded(runs)
    left_out, runs = runs.loc[old, "agent"].value_counts(), runs[~old]
    if score not in runs:
        raise unknown("column", score, runs.columns)
    known = [name for name in runs.columns if name.startswith("agent.")]
    for name in hyperparameters or ():
        if name not in known:
            raise unknown("hyperparameter", name, known)
    scores = numbers(runs[score]).where(runs["status"] == Status.FINISHED)
    if score in RETURNS:  # Where no run found DeepSea's reward, all tie but for their move costs.
        scores = scores.mask(runs["task"].map(task_returns(runs)["margin"]) == np.inf, scores * 0)
    if not np.isfinite(scores).any():
        raise InputError(
            f"No run has a number for {score!r}. Sensitivity needs runs that use their "
            "whole budget, without diverging or stopping at discovery."
        )
    algorithms = np.empty(len(runs), dtype=object)
    tuned: dict[str, Sequence[str]] = {}
    for rows in row_groups(runs, ["agent"]):
        part = runs.iloc[rows]
        chosen = dict.fromkeys(hyperparameters or hyperparameters_of(part))
        names = [name for name in chosen if part[name].notna().any()]
        others = [name for name in varied_within_tasks(part) if name not in names]
        agent = part["agent"].iloc[0]
        algorithms[rows] = [named(agent, label) for label in difference_labels(part, others, [])]
        tuned |= dict.fromkeys(algorithms[rows], names)
    rows = runs[["seed", "caveat"]].assign(
        algorithm=algorithms,
        environment=runs["task"],
        score=scores,
        missing=runs["status"] == Status.MISSING,
    )
    agents = dict(zip(algorithms, runs["agent"], strict=True))
    results = score_sensitivity(rows, runs, tuned)
    for index, result in enumerate(results):
        if count := left_out.get(agents[result.algorithm], 0):
            remark = f"Left out: {counted(count, 'run')} on tasks that have a later revision."
            results[index] = replace(result, warning=f"{result.warning} {remark}".strip())
    return results
