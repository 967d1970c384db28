"""How deep `hyper-agent` explores with its defaults. Prints one row per run.

Usage: python experiments/deep_exploration.py STUDY STORE [WORKERS]
"""

import sys

import leadline

BSUITE = {"episodes": 10_000, "until": "solved", "grid": {"env.size": range(10, 51, 2)}}
STUDIES = {
    "learning": {
        "seeds": 10,
        "episodes": 5000,
        "until": "learnt",
        "grid": {"env.size": [100, 50, 20]},
    },
    "depth": {
        "until": "learnt",
        "part": [
            {"episodes": 6000, "grid": {"env.size": [120, 140]}},
            {"episodes": 20_000, "set": {"env.size": 150, "agent.replay_capacity": 2_000_000}},
        ],
    },
    "bsuite": BSUITE | {"set": {"env.action_map": "bsuite"}},
    "bsuite-stochastic": BSUITE | {"set": {"env.action_map": "bsuite", "env.stochastic": True}},
}
COLUMNS = ["env.size", "seed", "status", "episodes_done", "discovery_episode"]
COLUMNS += ["episodes_to_learn", "episodes_to_solve", "seconds"]

if __name__ == "__main__":
    name, store, *workers = sys.argv[1:]
    results = leadline.sweep(
        {"agent": "hyper-agent", "env": "deep-sea", **STUDIES[name]},
        out=store,
        workers=int(workers[0]) if workers else None,
        checkpoint_seconds=60,
    )
    runs = results.table().reindex(columns=COLUMNS).sort_values(["env.size", "seed"])
    print(runs.to_csv(index=False, float_format="%.0f"), end="")
