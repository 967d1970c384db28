"""The runs behind docs/bayesian-dqn-study.md: the thesis's whole study, and two more agents.

Those are `dqn` as the preset has it, and Bayesian DQN with `settling`, each with five seeds.

Usage: python experiments/bayesian_runs.py MNIST_FOLDER STORE
"""

import sys

import leadline
from leadline.studies.reproductions import study_for

MORE = ["dqn", {"name": "bayesian-dqn", "forgetting": 0.9, "settling": 5}]

if __name__ == "__main__":
    digits, store = sys.argv[1:]
    study, _ = study_for("bayesian-dqn", "", digits)
    study["part"].append({"agent": MORE})
    print(leadline.sweep(study, out=store))
