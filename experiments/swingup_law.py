"""Does the scaling law hold away from DeepSea? Counts discoveries on cartpole swing-up.

Usage: python experiments/swingup_law.py STORE > experiments/results/swingup-counts.csv
"""

import sys

import leadline

STUDY = {
    "agent": "prior-dqn",
    "env": "cartpole-swingup",
    "seeds": 16,
    "steps": 4000,
    "until_discovery": True,
    "set": {
        "agent.prior_scale": 3.0,
        "agent.learning_rate": 1e-3,
        "agent.hidden_sizes": [64, 64],
        "agent.batch_size": 64,
        "agent.replay_capacity": 4000,
    },
    "grid": {"agent.ensemble_size": [2, 8], "env.hardness": [6, 12, 18]},
}

if __name__ == "__main__":
    runs = leadline.sweep(STUDY, out=sys.argv[1]).table()
    print("agent,ensemble_size,hardness,discoveries,runs")
    for cell, group in runs.groupby(["agent", "agent.ensemble_size", "env.hardness"]):
        print(*cell, group["discovery_step"].count(), len(group), sep=",")
