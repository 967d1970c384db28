"""The runs behind docs/bayesian-dqn-study.md. Each stage adds its runs to the committed table.

thesis    The thesis's whole study, `dqn` as the preset has it, and Bayesian DQN with `settling`.
scout     `scout-dqn`, one setting at a time.
more      Every setting of the table, up to so many seeds.
held-out  The settings that the table shows to be best, on other seeds.

The last three skip the runs that the table has.
"""

import argparse
from typing import Any

import pandas as pd
from bayesian_held_out import choices
from bayesian_tables import FIRST_HELD_OUT, KEYS, TASKS, condense, read, values_of

import leadline
from leadline.config.presets import find_preset
from leadline.studies.reproductions import study_for

MORE = ["dqn", {"name": "bayesian-dqn", "forgetting": 0.9, "settling": 5}]
SCOUT = [
    "appetite=1",
    "appetite=0.1",
    "appetite=10",
    "appetite=1 search_boost=1",
    "appetite=1 exploration_fraction=0.1",
]


def part(env: dict[str, Any], agent: str, setting: str, seed: int) -> dict[str, Any]:
    """One run. `scout-dqn` takes only the task and the budget from the thesis's preset."""
    run = {"agent": [{"name": agent} | values_of(setting)], "first_seed": seed}
    if agent != "scout-dqn":
        return run | {"env": [env], "preset": "bayesian-study"}
    preset = find_preset("bayesian-study", env["name"] == "deep-sea")
    return run | {"env": [env | preset.env], "steps": preset.budget.steps}


def wanted(stage: str, runs: pd.DataFrame, seeds: int) -> pd.DataFrame:
    if stage == "scout":
        settings = pd.MultiIndex.from_product([TASKS, ["scout-dqn"], SCOUT], names=KEYS).to_frame()
    else:
        settings = choices(runs) if stage == "held-out" else runs
    first = FIRST_HELD_OUT * (stage == "held-out")
    numbers = pd.DataFrame({"seed": range(first, first + seeds)})
    every = numbers.merge(settings[KEYS].drop_duplicates(), how="cross")
    return every.merge(runs, how="left").query("env_steps.isna()")[[*KEYS, "seed"]]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("stage", choices=["thesis", "scout", "more", "held-out"])
    parser.add_argument("digits", metavar="MNIST_FOLDER")
    parser.add_argument("store", metavar="STORE")
    parser.add_argument("--seeds", type=int, default=10, help="of the last three stages")
    parser.add_argument("--only", help="a pandas query on task, agent, setting and seed")
    parser.add_argument("--workers", type=int)
    given = parser.parse_args()
    study, _ = study_for("bayesian-dqn", "", given.digits)
    if given.stage == "thesis":
        study["part"].append({"agent": MORE})
    else:
        envs = dict(zip(TASKS, study["env"], strict=True))
        todo = wanted(given.stage, read("bayesian-runs.csv"), given.seeds)
        todo = todo.query(given.only) if given.only else todo
        if todo.empty:
            parser.exit(0, "The table has all of these runs.\n")
        study = {"part": [part(envs[task], *rest) for task, *rest in todo.to_numpy().tolist()]}
    print(leadline.sweep(study, out=given.store, workers=given.workers))
    condense(given.store)


if __name__ == "__main__":
    main()
