"""What a table of runs holds: how its runs ended, and their settings and versions."""

from dataclasses import dataclass

import pandas as pd

from leadline.analysis.runs.groups import identity_columns, in_order, value_texts
from leadline.analysis.runs.tasks import CONFIGURATION
from leadline.records.outcome import Status

MOST_VALUES = 12


@dataclass(frozen=True)
class Inventory:
    """`statuses` counts the runs of each status, and `trouble` lists the diverged and missing."""

    statuses: dict[str, int]
    trouble: pd.DataFrame
    settings: pd.DataFrame
    versions: pd.DataFrame


def take_inventory(runs: pd.DataFrame, labelled: pd.DataFrame) -> Inventory:
    """`labelled` is `with_tasks(runs)`, which holds a seed once however often it was run."""
    statuses = {status.value: int((runs["status"] == status).sum()) for status in Status}
    names = labelled[["config_id", *CONFIGURATION]].drop_duplicates("config_id")
    troubled = runs[runs["status"].isin([Status.DIVERGED, Status.MISSING])]
    trouble = troubled.drop(columns="agent").merge(names, how="left")
    trouble["agent"] = troubled["agent"].to_numpy()
    versions = runs[runs["status"] != Status.MISSING].groupby(["engine", "versions"]).size()
    return Inventory(
        statuses,
        trouble[["status", *CONFIGURATION, "seed", "env_steps", "run_id"]],
        _settings(runs),
        versions.reset_index(name="runs"),
    )


def _settings(runs: pd.DataFrame) -> pd.DataFrame:
    """The values of each setting: an environment's under its name, the rest under the agent's."""
    configurations = runs.drop_duplicates("config_id")
    columns = ["preset", "data", "until_discovery", *identity_columns(runs)]
    columns += ["until"] * ("until" in runs)
    of_env = [name for name in columns if name.startswith("env.") or name == "data"]
    rows = []
    for owner, names in (("agent", [n for n in columns if n not in of_env]), ("env", of_env)):
        for label, own in configurations.groupby(owner):
            for name in names:
                values = own[[name]].dropna().drop_duplicates()
                if len(values := values[values[name].astype(str) != ""]):
                    rows.append((label, name, _listed(in_order(values, [name])[name])))
    return pd.DataFrame(rows, columns=["of", "setting", "values"])


def _listed(values: pd.Series) -> str:
    texts = value_texts(values, digits=8)
    if len(texts) > MOST_VALUES:
        return f"{len(texts):,} values from {texts[0]} to {texts[-1]}"
    return "; ".join(texts)
