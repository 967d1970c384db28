"""The runs behind docs/bayesian-dqn-study.md: a small part of the Bayesian thesis's study.

Usage: python experiments/bayesian_runs.py MNIST_FOLDER STORE
"""

import sys
from typing import Any

import leadline

SEA_10, SEA_20 = ({"name": "deep-sea", "size": size} for size in (10, 20))
LOW, *MIDDLE, HIGH = ({"name": "bayesian-dqn", "forgetting": x} for x in (0.01, 0.1, 0.5, 0.9))
SETTLING = HIGH | {"settling": 5}
BASELINES = [{"name": "dqn", "epsilon_fraction": 0.25, "epsilon_end": x} for x in (0.01, 0.25, 0.5)]
COMPARED = [LOW, *MIDDLE, HIGH, SETTLING, *BASELINES]


def study(digits: str) -> dict[str, Any]:
    mnist = {"name": "mnist", "path": digits}
    parts = [
        {"agent": [LOW, "dqn"], "env": [SEA_10, SEA_20, "cartpole"], "seeds": 5},
        {"agent": COMPARED, "env": [SEA_10, "cartpole"], "steps": 200_000, "seeds": 3},
        {"agent": COMPARED, "env": mnist, "steps": 50_000, "seeds": 2},
        {"agent": [LOW, SETTLING], "env": mnist, "steps": 50_000, "seeds": 3},
        {"agent": [HIGH, SETTLING], "env": SEA_20, "seeds": 5},
        {"agent": [*MIDDLE, BASELINES[0]], "env": SEA_20, "seeds": 2},
        {"agent": BASELINES, "env": SEA_20, "seeds": 1},
    ]
    return {"preset": "bayesian-study", "engine": "jax", "part": parts}


if __name__ == "__main__":
    print(leadline.sweep(study(sys.argv[1]), out=sys.argv[2]))
