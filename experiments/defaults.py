"""Do the agents' default settings learn? Exits with 1 if any misses its bar.

The score is the mean return over the last tenth of a run, exploration included, with a 95%
interval over five seeds. Needs scikit-learn and the extra `gymnax`.

Usage: python experiments/defaults.py MNIST_FOLDER STORE
"""

import sys

import pandas as pd
from sklearn.datasets import load_digits

import leadline
from leadline.analysis.stats.intervals import mean_interval

RANDOM_PLAY = {"agent.epsilon_end": 1, "agent.learning_starts": 10**9}


def explorers(prior_steps: int, bayesian_steps: int) -> dict[str, int]:
    return {"prior-dqn": prior_steps, "bayesian-dqn": bayesian_steps}


def main(mnist: str, store: str) -> int:
    digits = load_digits(as_frame=True).frame
    # Each task's environment, settings, steps for each agent, and the bar for their mean score.
    tasks = {
        "MNIST": ("mnist", {"env.path": mnist}, {"bayesian-dqn": 100_000, "dqn": 100_000}, 0.8),
        "scikit-learn's digits": (digits, {"env.label": "target"}, explorers(30_000, 30_000), 0.8),
        "Breakout-MinAtar": ("gymnax:Breakout-MinAtar", {}, {"dqn": 100_000}, 2),
        "CartPole-v1": ("gymnasium:CartPole-v1", {}, explorers(30_000, 100_000), 195),
        "FrozenLake-v1": ("gymnasium:FrozenLake-v1", {}, explorers(30_000, 100_000), 0.3),
        "Acrobot-v1": ("gymnasium:Acrobot-v1", {}, explorers(50_000, 50_000), -200),
    }

    def scores(agent: str, env: object, settings: dict, steps: int) -> pd.Series:
        options = {"preset": "plain" if agent == "dqn" else None, "seeds": 5, "out": store}
        results = leadline.run(agent, env, settings=settings, steps=steps, **options)
        return results.table()["final_return"]

    print("task,agent,steps,score,low,high,random_play,bar,passed")
    verdicts = []
    for task, (env, settings, budgets, bar) in tasks.items():
        random = scores("dqn", env, settings | RANDOM_PLAY, 10_000).mean()
        for agent, steps in budgets.items():
            seeds = scores(agent, env, settings, steps)
            low, high = mean_interval(seeds)
            verdicts.append(seeds.notna().all() and seeds.mean() >= bar and low > random)
            numbers = ",".join(f"{x:.4g}" for x in (seeds.mean(), low, high, random, bar))
            print(f"{task},{agent},{steps},{numbers},{verdicts[-1]}", flush=True)
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
