"""Naming each run's task and variant, and choosing the runs whose scores may be compared."""

import numpy as np
import pandas as pd

from leadline.analysis.runs.cells import each_seed_once
from leadline.analysis.runs.counting import too_many_diverged
from leadline.analysis.runs.groups import (
    difference_labels,
    group_ids,
    identity_columns,
    join_labels,
    ordered_groups,
    row_groups,
    value_texts,
    varying,
)
from leadline.analysis.runs.table import GREEDY, RAW, RELEASE, standardised
from leadline.records.outcome import IN_PLACE_OF_RETURNS, Status
from leadline.records.revision import split_revision
from leadline.records.run import IMPORTED

BUDGET = ["episodes", "steps"]
_TARGET = ["until_return", "doubling"]
_ORIGIN = ["data", RELEASE, "env_checksum"]
# The columns that name a configuration once `with_tasks` has labelled the runs.
CONFIGURATION = ["task", "agent", "variant"]
# A column makes a variant if it varies within a task, but for these. Behaviour goes with the
# engine and the environment, while other code is another agent wherever it ran.
_SCOPES = {"behaviour": ["task", "engine"], RELEASE: ["env"], "agent_checksum": ["agent"]}


def with_tasks(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs in order, each seed once, with the `task` and `variant` of `with_names`."""
    runs = _per_step(_in_raw_returns(with_names(runs)))
    # A seed that stopped at its discovery still owes its score, if a whole run was asked for too.
    owed = (runs["status"] == Status.MISSING) & ~runs["until_discovery"].astype(bool)
    runs["owed"] = owed.groupby([runs["rank"], runs["seed"]]).transform("any").astype(bool)
    return each_seed_once(runs, ["rank"]).drop(columns="rank").reset_index(drop=True)


def with_names(runs: pd.DataFrame) -> pd.DataFrame:
    """Adds each run's `task`, its `variant`, and the `rank` that puts configurations in order."""
    runs = standardised(runs)
    defining = _task_columns(runs)
    configurations, rank = ordered_groups(runs, ["env", *defining, "agent", *_agent_columns(runs)])
    configurations = configurations.assign(task=_task_labels(configurations, defining))
    presets = configurations.get("shown_preset", configurations["preset"]).fillna("")
    configurations["preset"] = presets if runs["preset"].fillna("").nunique() > 1 else ""
    variants = np.full(len(configurations), "", dtype=object)
    for rows in row_groups(configurations, ["agent"]):
        variants[rows] = _variant_labels(configurations.iloc[rows])
    tasks = configurations["task"].to_numpy()
    return runs.assign(task=tasks[rank], variant=variants[rank], rank=rank)


def varied_within_tasks(runs: pd.DataFrame) -> list[str]:
    """The settings and conditions that take several values within one task."""
    return [
        name
        for name in varying(runs, [*_agent_columns(runs), RELEASE])
        if runs.groupby(_SCOPES.get(name, "task"))[name].nunique(dropna=False).max() > 1
    ]


def hyperparameters_of(runs: pd.DataFrame) -> list[str]:
    """The settings that were tuned, in the runs of one agent."""
    return [name for name in varied_within_tasks(runs) if name.startswith("agent.")]


def score_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs that were to use their whole budget whatever they found, however they ended.

    Where runs stop at discovery, those that finish are the failures, so their mean would mislead.
    """
    early = runs["until_discovery"].astype(bool)
    may_stop = early & runs["status"].isin([Status.STOPPED, Status.MISSING])
    selected = early & runs["env"].isin(runs.loc[may_stop, "env"].unique())
    runs = runs.assign(status=runs["status"].mask(runs["owed"], Status.MISSING))
    return runs[runs["owed"] | (~selected & (runs["status"] != Status.STOPPED))]


def scored(runs: pd.DataFrame) -> pd.DataFrame:
    """The finished `score_runs` of configurations with none missing, and few that diverged."""
    runs = score_runs(runs)
    flags = pd.DataFrame({s.value: runs["status"] == s for s in Status})
    totals = flags.assign(runs=1).groupby(group_ids(runs, CONFIGURATION)).transform("sum")
    sound = (totals["missing"] == 0) & ~too_many_diverged(totals["diverged"], totals["runs"])
    return runs[sound & (runs["status"] == Status.FINISHED)]


def superseded(runs: pd.DataFrame) -> pd.Series:
    """Whether each run's agent also ran a later revision of its task, which then stands for it.

    Labelled Gymnasium instances are exempt, since their revisions may be different tasks.
    """
    codes, checksums = pd.factorize(runs["env_checksum"].fillna(""))
    parts = pd.DataFrame(map(split_revision, checksums), columns=["base", "number"]).iloc[codes]
    number = pd.Series(parts["number"].to_numpy(), runs.index)
    if not number.any():
        return number > 0
    unrevised = runs.assign(env_checksum=parts["base"].to_numpy())
    tasks = group_ids(unrevised, ["agent", "env", *_task_columns(runs)])
    labelled = runs["env"].str.startswith("gymnasium:") & (runs["hardness_setting"] != "")
    return (number < number.groupby(tasks).transform("max")) & ~labelled


def named(name: str, label: str) -> str:
    return f"{name} ({label})" if label else name


def _in_raw_returns(runs: pd.DataFrame) -> pd.DataFrame:
    """`NormalizeReward` gives each run a unit of its own, so only raw returns can be compared.

    `raw` marks the runs whose returns are replaced by those, even where they are unknown.
    """
    given, raw = (runs.reindex(columns=list(names)).astype(float) for names in (RAW, RAW.values()))
    differs = (np.isfinite(raw) & ~np.isclose(raw, given, rtol=1e-3)).any(axis=1)
    wrappers = runs.reindex(columns=["env.wrappers"])["env.wrappers"].astype(str)
    normalised = wrappers.str.contains("NormalizeReward", na=False)
    # Statistics that were recorded above the normaliser only repeat its rewards.
    raw.loc[normalised & ~differs & given["score"].ne(0)] = np.nan
    raw.loc[runs["engine"] == IMPORTED] = given.to_numpy()[runs["engine"] == IMPORTED]
    replaced = (differs | normalised).groupby(runs["task"]).transform("any").astype(bool)
    returns = {name: given[name].mask(replaced, raw[twin]) for name, twin in RAW.items()}
    return runs.assign(raw=replaced, **returns)


def _per_step(runs: pd.DataFrame) -> pd.DataFrame:
    """Where no episode of a task ended by itself, `per_step` rewards replace its returns."""
    names, tasks = IN_PLACE_OF_RETURNS, runs["task"]
    rates = runs.reindex(columns=[*names.values()]).set_axis([*names], axis=1).astype(float)
    endless = rates["score"].notna() & (runs[GREEDY].isna() | rates[GREEDY].notna()) & ~runs["raw"]
    agree = endless.astype(float).where(runs["status"] == Status.FINISHED)
    replaced = agree.groupby(tasks).transform("min") == 1
    returns = {name: runs[name].mask(replaced, rates[name]) for name in names}
    # An earlier release cut greedy episodes at a length that depended on `eval_every`.
    notes = runs.reindex(columns=["notes"])["notes"].astype("string")
    cuts = notes.str.extract(r"greedy episodes had not ended after ([\d,]+)")[0]
    returns[GREEDY] = returns[GREEDY].mask(cuts.groupby(tasks).transform("nunique") > 1)
    return runs.assign(per_step=replaced, **returns)


def _task_columns(runs: pd.DataFrame) -> list[str]:
    settings = (name for name in runs.columns if name.startswith("env.") or name in _TARGET)
    return [*settings, *BUDGET, *_ORIGIN]


def _agent_columns(runs: pd.DataFrame) -> list[str]:
    return [name for name in identity_columns(runs) if name not in _task_columns(runs)]


def _variant_labels(runs: pd.DataFrame) -> np.ndarray:
    """Where one agent's presets meet in a task, a preset's name stands for all that it sets."""
    presets = runs["preset"].to_numpy(dtype=object)
    if runs.groupby("task")["preset"].nunique().max() == 1:
        return join_labels(presets, difference_labels(runs, varied_within_tasks(runs), within=[]))
    labels = np.full(len(runs), "", dtype=object)
    for preset in set(presets):
        alike = runs[presets == preset]
        labels[presets == preset] = difference_labels(alike, varied_within_tasks(alike), within=[])
    return join_labels(presets, labels)


def _task_labels(configurations: pd.DataFrame, defining: list[str]) -> list[str]:
    settings = [name for name in defining if name not in _ORIGIN]
    labels = difference_labels(configurations, settings, within=["env"])
    for rows in row_groups(configurations, ["env"]):
        peers = configurations.iloc[rows]
        hardness = peers["hardness_setting"].iloc[0]
        if hardness in settings and not varying(peers, [hardness]):
            labels[rows] = join_labels(f"{hardness}=" + value_texts(peers[hardness]), labels[rows])
    labels = join_labels(labels, configurations["data"].fillna("").to_numpy(dtype=object))
    earlier = configurations[RELEASE].to_numpy(dtype=object)
    labels = join_labels(labels, np.where(earlier == "", "", f"{RELEASE}=" + earlier))
    alike = configurations.assign(label=labels)
    labels = join_labels(labels, difference_labels(alike, ["env_checksum"], ["env", "label"]))
    return [named(env, label) for env, label in zip(configurations["env"], labels, strict=True)]
