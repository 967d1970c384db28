"""From a store to the small tables behind the Bayesian thesis's claims page."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from leadline.store.folder import Store

RESULTS = Path(__file__).parent / "results"
TASKS = ["DeepSea 10", "DeepSea 20", "CartPole", "MNIST"]
# Runs with lower seeds choose the best settings, and the others only score them.
FIRST_HELD_OUT = 100
# The values that a setting's name leaves out: the thesis's, and scout-dqn's defaults.
USUAL = {
    "posterior_period": 1000,
    "posterior_batch": 2000,
    "sample_period": 100,
    "prior_std": 0.5,
    "noise_std": 0.8,
    "epsilon_start": 1,
    "search_boost": 30,
    "exploration_fraction": 0.85,
}
SETTINGS = ["forgetting", "settling", "epsilon_end", "epsilon_fraction", "appetite", *USUAL]
KEYS = ["task", "agent", "setting"]
MEASURES = [
    "score",
    "final_return",
    "mean_exploration",
    "final_exploration",
    "mean_uncertainty",
    "last_cell_visits",
    "goals",
    "states_visited",
    "visited_100_times",
    "q_replay",
    "final_q_replay",
]
# The settings whose mean curves are kept.
DRAWN = [
    "forgetting=0.01",
    "forgetting=0.5",
    "forgetting=0.9",
    "forgetting=0.9 settling=5",
    "epsilon_end=0.01 epsilon_fraction=0.25",
]
DRAWN_SEEDS, POINTS = 5, 20


def task_of(run: pd.Series) -> str:
    if run["env"] == "deep-sea":
        return f"DeepSea {run['env.size']:g}"
    return {"cartpole": "CartPole", "mnist": "MNIST"}[run["env"]]


def setting_of(run: pd.Series) -> str:
    values = {name: run.get(f"agent.{name}") for name in SETTINGS}
    return " ".join(f"{k}={x:g}" for k, x in values.items() if pd.notna(x) and x != USUAL.get(k))


def values_of(setting: str) -> dict[str, Any]:
    pairs = (pair.split("=") for pair in setting.split())
    return {name: int(x) if x.isdigit() else float(x) for name, x in pairs}


def read(name: str) -> pd.DataFrame:
    return pd.read_csv(RESULTS / name)


def write(table: pd.DataFrame, name: str) -> None:
    table.to_csv(RESULTS / name, index=False, float_format="%.6g")


def _merge(new: pd.DataFrame, name: str, keys: list[str]) -> None:
    table = pd.concat([read(name), new]).drop_duplicates(keys, keep="last")
    write(table.sort_values(keys), name)


def _of_curves(curves: dict[str, np.ndarray]) -> dict[str, float]:
    found = {"q_replay": np.nanmean(curves["q_replay"])}
    if "coverage" in curves:
        found["visited_100_times"] = (curves["coverage"] >= 100).sum()
    return found


def condense(folder: str) -> None:
    """Adds the store's runs to the table of runs, and their means to that of curves."""
    store = Store.existing(folder)
    runs = store.table().query("status in ('finished', 'diverged')")
    runs = runs.assign(task=runs.apply(task_of, axis=1), setting=runs.apply(setting_of, axis=1))
    runs = runs.drop_duplicates([*KEYS, "seed"]).reset_index(drop=True)
    curves = store.curves(runs["run_id"])
    runs = runs.join(pd.DataFrame([_of_curves(curves[run_id]) for run_id in runs["run_id"]]))
    columns = [*KEYS, "seed", "env_steps", *MEASURES]
    _merge(runs.reindex(columns=columns), "bayesian-runs.csv", [*KEYS, "seed"])

    # A store that only adds seeds to a setting leaves its curve as it is.
    whole = runs.groupby(KEYS)["seed"].transform("min") == 0
    drawn = runs[whole].query("setting in @DRAWN and status == 'finished' and seed < @DRAWN_SEEDS")
    rows = []
    for run in drawn.itertuples():
        own = pd.DataFrame({x: curves[run.run_id][x] for x in ("step", "return", "exploration")})
        points = own.groupby(own.index * POINTS // len(own)).mean()
        rows.append(points.assign(task=run.task, setting=run.setting))
    if rows:
        keys = ["task", "setting", "step"]
        _merge(pd.concat(rows).groupby(keys).mean().reset_index(), "bayesian-curves.csv", keys)
