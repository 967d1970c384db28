"""Stable-Baselines3's DQN, on one thread. Needs stable-baselines3, and for a task rl_zoo3's files.

Usage: python sb3_dqn.py STEPS       Steps per second on CartPole, with `dqn`'s default sizes.
       python sb3_dqn.py ID RETURN SEED SECONDS
                                     Trains with RL Zoo's settings until its greedy mean return is
                                     that, or it has trained for so long. Prints the steps, whether
                                     it got there, and the seconds that evaluating took.
"""

import ast
import importlib.util
import sys
import time
from pathlib import Path

import gymnasium
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

CHECK_PERIOD, EPISODES = 5000, 20


def speed(steps: int) -> None:
    sizes = {"batch_size": 64, "train_freq": 4, "policy_kwargs": {"net_arch": [64, 64]}}
    model = DQN("MlpPolicy", "CartPole-v1", learning_starts=500, seed=0, device="cpu", **sizes)
    started = time.perf_counter()
    model.learn(steps)
    print(steps / (time.perf_counter() - started))


def solve(name: str, wanted: float, seed: int, longest: float) -> None:
    import yaml

    zoo = Path(importlib.util.find_spec("rl_zoo3").origin).parent
    settings = yaml.safe_load((zoo / "hyperparams" / "dqn.yml").read_text())[name]
    widths = ast.literal_eval(settings.pop("policy_kwargs").partition("=")[2].rstrip(")"))
    steps, checks = int(settings.pop("n_timesteps")), []
    model = DQN(env=name, policy_kwargs={"net_arch": widths}, seed=seed, device="cpu", **settings)
    env = Monitor(gymnasium.make(name))
    env.reset(seed=10_000)
    begun = time.perf_counter()

    def goes_on(*_: object) -> bool:
        if model.num_timesteps % CHECK_PERIOD:
            return True
        started = time.perf_counter()
        solved = evaluate_policy(model, env, EPISODES)[0] >= wanted
        checks.append((solved, time.perf_counter() - started))
        training = time.perf_counter() - begun - sum(seconds for _, seconds in checks)
        return not solved and training < longest

    model.learn(steps, goes_on)
    print(model.num_timesteps, int(checks[-1][0]), sum(seconds for _, seconds in checks))


if __name__ == "__main__":
    torch.set_num_threads(1)
    if len(sys.argv) == 2:
        speed(int(sys.argv[1]))
    else:
        solve(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4]))
