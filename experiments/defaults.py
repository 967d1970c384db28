"""Do the agents' default settings learn? Exits with 1 if any misses its bar.

The score is the mean return over the last tenth of a run, exploration included, with a 95%
interval over five seeds. Needs scikit-learn and the extra `gymnax`.

Usage: python experiments/defaults.py MNIST_FOLDER STORE
"""

import sys

import pandas as pd
from sklearn.datasets import load_digits

import leadline
from leadline.analysis.intervals import mean_interval

EXPLORERS = ("prior-dqn", "bayesian-dqn")
RANDOM_PLAY = {"agent.epsilon_end": 1, "agent.learning_starts": 10**9}


def main(mnist: str, store: str) -> int:
    digits = load_digits(as_frame=True).frame
    # Each task's environment, settings, steps, agents, and the bar for their mean score.
    tasks = {
        "MNIST": ("mnist", {"env.path": mnist}, 100_000, ("bayesian-dqn", "dqn"), 0.8),
        "scikit-learn's digits": (digits, {"env.label": "target"}, 30_000, EXPLORERS, 0.8),
        "Breakout-MinAtar": ("gymnax:Breakout-MinAtar", {}, 100_000, ("dqn",), 2),
        "CartPole-v1": ("gymnasium:CartPole-v1", {}, 100_000, EXPLORERS, 195),
        "FrozenLake-v1": ("gymnasium:FrozenLake-v1", {}, 100_000, EXPLORERS, 0.3),
        "Acrobot-v1": ("gymnasium:Acrobot-v1", {}, 50_000, EXPLORERS, -200),
    }

    def scores(agent: str, env: object, settings: dict, steps: int) -> pd.Series:
        results = leadline.run(agent, env, settings=settings, steps=steps, seeds=5, out=store)
        return results.table()["final_return"]

    print("task,agent,steps,score,low,high,random_play,bar,passed")
    verdicts = []
    for task, (env, settings, steps, agents, bar) in tasks.items():
        random = scores("dqn", env, settings | RANDOM_PLAY, 10_000).mean()
        for agent in agents:
            seeds = scores(agent, env, settings, steps)
            low, high = mean_interval(seeds)
            verdicts.append(seeds.notna().all() and seeds.mean() >= bar and low > random)
            numbers = ",".join(f"{x:.4g}" for x in (seeds.mean(), low, high, random, bar))
            print(f"{task},{agent},{steps},{numbers},{verdicts[-1]}", flush=True)
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
