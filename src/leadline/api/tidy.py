"""From a user's table to the tidy frame that an analysis takes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from leadline.analysis.runs.table import LATER_COLUMNS
from leadline.errors import InputError
from leadline.records.columns import OUTCOME, REQUEST
from leadline.tables.table import Table


def counts(table: Table) -> pd.DataFrame:
    """Discovery counts. Any other column that holds a setting keeps its rows apart."""
    whole = {
        name: table.numbers(name, whole=True) for name in ("ensemble_size", "discoveries", "runs")
    }
    hardness = table.numbers("hardness")
    table.refuse("ensemble_size", whole["ensemble_size"] < 1, "is below 1")
    table.refuse("hardness", hardness < 0, "is negative")
    table.refuse("runs", whole["runs"] < 0, "is negative")
    table.refuse("discoveries", whole["discoveries"] < 0, "is negative")
    table.refuse("discoveries", whole["discoveries"] > whole["runs"], "exceeds that row's runs")
    labels = {
        name: table.texts(name, name != "agent")
        for name in ("agent", "env", "group")
        if table.has(name)
    }
    frame = pd.DataFrame({**labels, **whole, "hardness": hardness})
    for name in ("diverged", "missing", "undefined"):
        if table.has(name):
            frame[name] = np.nan_to_num(table.numbers(name, whole=True, allow_empty=True))
            table.refuse(name, frame[name].to_numpy() < 0, "is negative")
    # In the first release's reports, `runs` left out those that diverged.
    if "diverged" in frame and table.has("rate") and "undefined" not in frame:
        frame["runs"] += frame["diverged"].astype(int)
    if table.has("caveat"):
        frame["caveat"] = table.verbatim("caveat").to_numpy(dtype=object)
    if table.has("seed") and frame["runs"].max() == 1:
        seeds = pd.factorize(table.texts("seed"))[0]
        rows = zip(seeds, frame["discoveries"], frame["runs"], strict=True)
        frame["by_seed"] = pd.Series([(row,) for row in rows], dtype=object)
    settings = [name for name in table.columns if name.lower().startswith(("agent.", "env."))]
    if settings and "group" not in frame:
        values = zip(*(table.choices(name) for name in settings), strict=True)
        frame["group"] = [
            ", ".join(f"{k}={v}" for k, v in zip(settings, row, strict=True)) for row in values
        ]
    return frame


def scores(
    table: Table,
    algorithm: str | None,
    environment: str | None,
    score: str,
    hyperparameters: Sequence[str] | None,
    seed: str | None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The labels and scores for a sensitivity score, and the hyperparameters, row for row."""
    if not hyperparameters:
        raise InputError(
            f"Name the hyperparameter columns of {table.source} with --hyperparameters A,B,C. "
            f"It has: {', '.join(table.columns[:30])}. {table.doubt}".rstrip()
        )
    labels = {"algorithm": algorithm or "algorithm", "environment": environment or "environment"}
    if seed or table.has("seed"):
        labels["seed"] = seed or "seed"
    columns = [table.find(name) for name in (*labels.values(), score, *hyperparameters)]
    if twice := [name for name in columns if columns.count(name) > 1]:
        raise InputError(f"Column {twice[0]!r} is named twice. Give each column one role.")
    settings = pd.DataFrame({table.find(name): table.setting(name) for name in hyperparameters})
    rows = pd.DataFrame({role: table.texts(name) for role, name in labels.items()})
    rows["score"] = table.numbers(score, allow_empty=True)
    if rows["score"].isna().all():
        raise InputError(f"Column {table.find(score)!r} holds no scores.")
    return rows, settings


def exported_runs(table: Table) -> pd.DataFrame:
    """The table of runs, from a file that `export` wrote."""
    runs = pd.DataFrame({name: _exported_column(table, name) for name in table.columns})
    # An export of the first release lacks these, and `standardised` derives them.
    expected = [name for name in (*REQUEST, *OUTCOME) if name not in LATER_COLUMNS]
    runs = runs.reindex(columns=list(dict.fromkeys([*expected, *table.columns])))
    for name in ("run_id", "config_id", "agent", "env", "engine", "status"):
        runs[name] = table.texts(name)
    checksums = "checksum", "env_checksum", "agent_checksum"
    for name in (*checksums, "caveat", "preset", "data", "hardness_setting", "versions", "notes"):
        runs[name] = runs[name].astype("string").fillna("")
    for name in ("until_discovery", "discovered"):
        texts = pd.Series(table.texts(name, allow_empty=name == "discovered"), dtype="string")
        runs[name] = texts.str.lower().isin(["true", "1"]).astype("boolean").mask(texts.isna())
    return runs.astype({"until_discovery": bool})


def _exported_column(table: Table, name: str) -> pd.Series:
    if name in (*LATER_COLUMNS, "checksum"):
        return table.verbatim(name)
    return table.setting(name) if name.startswith(("agent.", "env.")) else table.column(name)
