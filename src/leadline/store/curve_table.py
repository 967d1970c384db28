"""Runs' curves as one tidy table."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from leadline.records.columns import setting_columns

_ALWAYS = ["run_id", "config_id", "agent", "env", "seed"]
_CONDITIONS = ["episodes", "steps", "engine"]
_NOT_OVER_TIME = ("step", "coverage")


def curve_table(runs: pd.DataFrame, curves: Mapping[str, Mapping[str, np.ndarray]]) -> pd.DataFrame:
    """A row for each value that was measured: its run's labels, `curve`, `step` and `value`."""
    runs = runs.loc[:, ~runs.columns.duplicated()]  # A user's metric may share a column's name.
    places, names, steps, values = [], [], [np.zeros(0)], [np.zeros(0)]
    for place, run_id in enumerate(runs["run_id"]):
        of_run = curves.get(run_id, {})
        for name in sorted(of_run.keys() - _NOT_OVER_TIME):
            measured = ~np.isnan(of_run[name])
            places.append(place)
            names.append(name)
            steps.append(of_run["step"][measured])
            values.append(of_run[name][measured])
    lengths = [len(x) for x in steps[1:]]
    varying = [name for name in (*setting_columns(runs), *_CONDITIONS) if _varies(runs, name)]
    labels = runs[[*_ALWAYS, *varying]].take(np.repeat(np.array(places, int), lengths))
    return labels.reset_index(drop=True).assign(
        curve=np.repeat(np.array(names, object), lengths),
        step=np.concatenate(steps).astype(np.int64),
        value=np.concatenate(values),
    )


def _varies(runs: pd.DataFrame, name: str) -> bool:
    """Whether it differs between the runs of one agent, or of one environment."""
    owner = "env" if name.startswith("env.") else "agent"
    return bool((runs.groupby(owner)[name].nunique(dropna=False) > 1).any())
