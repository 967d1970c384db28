"""Stable-Baselines3's DQN, on one thread. Needs stable-baselines3, and for a task rl_zoo3's files.

Usage: python sb3_dqn.py sb3|sbx STEPS
           Steps per second on CartPole, with `dqn`'s default sizes.
       python sb3_dqn.py ID RETURN SEED SECONDS
           Trains with RL Zoo's settings until `--until-return`'s rule would stop it, or for so many
           seconds. It goes on past the Zoo's budget. Prints the steps, and whether it got there.
"""

import ast
import importlib
import importlib.util
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
import torch
from stable_baselines3 import DQN

CHECKS = set(np.cumsum(np.repeat(2000 * 2 ** np.arange(6), 10)).tolist())


def speed(library: str, steps: int) -> None:
    sizes = {"batch_size": 64, "train_freq": 4, "policy_kwargs": {"net_arch": [64, 64]}}
    kind = importlib.import_module("sbx").DQN if library == "sbx" else DQN
    model = kind("MlpPolicy", "CartPole-v1", learning_starts=500, seed=0, device="cpu", **sizes)
    model.learn(1000)  # It compiles, and fills replay.
    started = time.perf_counter()
    model.learn(steps, reset_num_timesteps=False)
    print(steps / (time.perf_counter() - started))


def earns(model: DQN, env: gymnasium.Env, wanted: float, episodes: int) -> bool:
    returns = []
    for count in range(1, episodes + 1):
        (obs, _), total, over = env.reset(), 0.0, False
        while not over:
            obs, reward, *ends, _ = env.step(model.predict(obs, deterministic=True)[0].item())
            total, over = total + reward, any(ends)
        returns.append(total)
        if count % 3 == 0 and np.mean(returns) + 3 * np.std(returns, ddof=1) / count**0.5 < wanted:
            return False
    return np.mean(returns) >= wanted


def solve(name: str, wanted: float, seed: int, longest: float) -> None:
    import yaml

    begun, solved = time.perf_counter(), False
    zoo = Path(importlib.util.find_spec("rl_zoo3").origin).parent
    settings = yaml.safe_load((zoo / "hyperparams" / "dqn.yml").read_text())[name]
    widths = ast.literal_eval(settings.pop("policy_kwargs").partition("=")[2].rstrip(")"))
    settings["exploration_fraction"] *= settings.pop("n_timesteps") / max(CHECKS)
    model = DQN(env=name, policy_kwargs={"net_arch": widths}, seed=seed, device="cpu", **settings)
    env = gymnasium.make(name)
    env.reset(seed=10_000 + seed)

    def goes_on(*_: object) -> bool:
        nonlocal solved
        if model.num_timesteps in CHECKS:
            solved = all(earns(model, env, wanted, episodes) for episodes in (10, 100))
        return not solved and time.perf_counter() - begun < longest

    model.learn(max(CHECKS), goes_on)
    print(model.num_timesteps, int(solved))


if __name__ == "__main__":
    torch.set_num_threads(1)
    if len(sys.argv) == 3:
        speed(sys.argv[1], int(sys.argv[2]))
    else:
        solve(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4]))
