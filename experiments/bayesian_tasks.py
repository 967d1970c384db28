"""Both agents with the Bayesian thesis's settings, on its tasks that need no data.

A DeepSea run is solved if its return over the last tenth is above 0.5.

Usage: python experiments/bayesian_tasks.py STORE
"""

import sys
from typing import Any

import numpy as np
import pandas as pd

import leadline
from leadline.analysis.intervals import mean_interval

SEAS = [{"name": "deep-sea", "size": size} for size in (10, 20)]
STUDY = {
    "preset": "bayesian-study",
    "seeds": 5,
    "part": [
        {"agent": ["bayesian-dqn", "dqn"], "env": ["cartpole", *SEAS]},
        {"agent": "bayesian-dqn", "env": SEAS[1], "set": {"agent.forgetting": 0.9}},
    ],
}


def summarise(runs: pd.DataFrame) -> pd.Series:
    low, high = mean_interval(runs["final_return"])
    means = [
        "score",
        "final_return",
        "states_visited",
        "visited_100_times",
        "last_cell_visits",
        "goals",
    ]
    return pd.Series(
        {
            **runs[means].mean(),
            "final_return_low": low,
            "final_return_high": high,
            "solved": (runs["final_return"] > 0.5).sum() if runs["env.size"].any() else None,
            "exploration_share": runs["mean_exploration"].mean(),
        }
    )


def main(results: Any) -> None:
    table, curves = results.table(), results.curves()
    coverage = [curves[run_id].get("coverage") for run_id in table["run_id"]]
    table["visited_100_times"] = [np.nan if c is None else (c >= 100).sum() for c in coverage]
    keys = [table[name] for name in ("env", "env.size", "agent", "agent.forgetting")]
    rows = {key: summarise(runs) for key, runs in table.groupby(keys, dropna=False)}
    summary = pd.DataFrame(rows).T.rename_axis([key.name for key in keys])
    print(summary.astype(float).to_csv(float_format="%.5g"), end="")


if __name__ == "__main__":
    main(leadline.sweep(STUDY, out=sys.argv[1]))
