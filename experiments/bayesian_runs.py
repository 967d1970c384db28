"""The runs behind docs/bayesian-dqn-study.md: the Bayesian thesis's study, at reduced budgets.

Usage: python experiments/bayesian_runs.py MNIST_FOLDER STORE [SECTION...]
"""

import sys
from typing import Any

import leadline
from leadline.studies.reproductions import study_for

Table = dict[str, Any]
SEA_10, SEA_20 = ({"name": "deep-sea", "size": size} for size in (10, 20))
LOW, *MIDDLE, HIGH = ({"name": "bayesian-dqn", "forgetting": x} for x in (0.01, 0.1, 0.5, 0.9))
SETTLING = HIGH | {"settling": 5}
FORGETTING = [LOW, *MIDDLE, HIGH, SETTLING]


def sections(digits: str) -> dict[str, list[Table]]:
    short = {"env": [SEA_10, "cartpole"], "steps": 200_000}
    bandit = {"env": {"name": "mnist", "path": digits}, "steps": 50_000}
    deep = {"env": SEA_20}
    settings, optimisation, grid = study_for("bayesian-dqn", "", None, None)[0]["part"]
    del settings["one_at_a_time"]["agent"]["forgetting"]
    return {
        "full": [{"agent": [LOW, "dqn"], "env": [SEA_10, SEA_20, "cartpole"], "seeds": 5}],
        "forgetting": [
            short | {"agent": FORGETTING, "seeds": 3},
            bandit | {"agent": FORGETTING},
            bandit | {"agent": [LOW, SETTLING], "seeds": 3},
            deep | {"agent": FORGETTING},
            deep | {"agent": [HIGH, SETTLING], "seeds": 5},
        ],
        "settings": [settings | budget for budget in (short, bandit, deep)],
        "grid": [grid | budget | {"engine": "auto"} for budget in (short, bandit, deep)],
        "optimisation": [optimisation | budget for budget in (short, bandit)],
    }


if __name__ == "__main__":
    digits, store, *names = sys.argv[1:]
    parts = [
        part for name, own in sections(digits).items() if name in names or not names for part in own
    ]
    study = {"preset": "bayesian-study", "engine": "jax", "seeds": 2, "part": parts}
    print(leadline.sweep(study, out=store))
