"""The runs behind docs/bayesian-dqn-study.md: the thesis's whole study, and two more settings.

Usage: python experiments/bayesian_runs.py MNIST_FOLDER STORE
"""

import sys

import leadline
from leadline.studies.reproductions import study_for

# Against these and the study's own three factors, we judge `settling`.
MORE = [
    {"name": "bayesian-dqn", "forgetting": 0.1},
    {"name": "bayesian-dqn", "forgetting": 0.9, "settling": 5},
]

if __name__ == "__main__":
    digits, store = sys.argv[1:]
    study, _ = study_for("bayesian-dqn", "", digits)
    study["part"] += [{"agent": MORE}, {"agent": "dqn"}]
    print(leadline.sweep(study, out=store))
