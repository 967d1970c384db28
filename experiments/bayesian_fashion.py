"""The Bayesian thesis's image bandit on 60,000 images: Fashion-MNIST, which is clothing.

Usage: python experiments/bayesian_fashion.py IDX_FOLDER STORE
"""

import sys

from bayesian_tables import write

import leadline

if __name__ == "__main__":
    folder, store = sys.argv[1:]
    study = {"preset": "bayesian-study", "agent": ["bayesian-dqn", "dqn"]}
    runs = leadline.sweep(study | {"env": [{"name": "mnist", "path": folder}]}, out=store).table()
    columns = ["agent", "seed", "env_steps", "score", "final_accuracy"]
    write(
        runs[columns].assign(data="Fashion-MNIST (Xiao et al. 2017; MIT)"), "bayesian-fashion.csv"
    )
