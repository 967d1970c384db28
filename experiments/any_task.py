"""scout-dqn's defaults on many tasks, beside `dqn` and without each of its parts.

Run it again to resume. Each finished row is merged into results/any-task.csv. With no names it runs
every part, and otherwise the parts or tasks that are named.

Needs the extras `minigrid` and `gymnax`, and the packages box2d, mujoco, highway-env and envpool.

Usage: python experiments/any_task.py STORE [--seeds N] [--agent NAME] [PART or TASK]...
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

import leadline

TABLE = Path(__file__).with_name("results") / "any-task.csv"
ENVS = Path(__file__).with_name("any_task_envs.py")
KEPT = ["seed", "env_steps", "final_greedy_return", "final_return", "score"]
KEPT += ["discovery_episode", "episodes_to_learn"]

Request = dict[str, Any]


def _steps(env: str, steps: int, episodes: int = 50, **settings: Any) -> Request:
    """Judged by so many greedy episodes at the end. A setting's name has `__` for its dot."""
    settings = {name.replace("__", "."): x for name, x in settings.items()}
    budget = {"steps": steps, "eval_every": steps, "eval_episodes": episodes}
    return {"env": env, "settings": settings} | budget


def _gymnasium(name: str, steps: int = 100_000, **more: Any) -> Request:
    return _steps(f"gymnasium:{name}", steps, **more)


def _minigrid(name: str, steps: int) -> Request:
    return _gymnasium(f"minigrid:MiniGrid-{name}-v0", steps, episodes=20)


def _own(name: str, steps: int, options: Any = None, **more: Any) -> Request:
    return _steps(f"{ENVS}:{name}", steps, env__options=json.dumps(options or {}), **more)


def _sea(size: int, episodes: int) -> Request:
    settings = {"env.size": size}
    return {"env": "deep-sea", "settings": settings, "episodes": episodes, "milestones": True}


PARTS = {
    "traps": {
        "Bad observation": _own("Signs", 20_000, {"bad": "observation"}, episodes=500),
        "Bad reward": _own("Signs", 20_000, {"bad": "reward"}, episodes=500),
        "Constant observation": _own("Arms", 10_000),
        "Ruinous arm": _own("Arms", 10_000, {"pays": [-10_000, 1, 0, 0]}),
        "Rare catastrophe": _own("Arms", 20_000, {"pays": [0.5, 1], "risk": 0.005}),
    },
    "targets": {
        "Pendulum": _gymnasium("Pendulum-v1", 20_000, episodes=100),
        "MountainCarContinuous": _gymnasium("MountainCarContinuous-v0", 50_000),
        # Its one greedy episode is cut after 10,000 steps.
        "Inventory": _own("Inventory", 100_000, episodes=1),
        "CartPole without velocities": _own("blind_cartpole", 100_000, agent__memory=True),
        "LunarLander": _gymnasium("LunarLander-v3", episodes=20),
        "LunarLanderContinuous": _gymnasium("LunarLanderContinuous-v3", episodes=20),
        "Hopper": _gymnasium("Hopper-v5", 200_000, episodes=10),
        "DoorKey-8x8": _minigrid("DoorKey-8x8", 200_000),
        "DeepSea 250": _sea(250, 30_000) | {"until": "learnt"},
        "KeyCorridorS3R2": _minigrid("KeyCorridorS3R2", 300_000),
        "KeyCorridorS3R3": _minigrid("KeyCorridorS3R3", 1_000_000),
    },
    "classic": {
        "CartPole": _gymnasium("CartPole-v1"),
        "MountainCar": _gymnasium("MountainCar-v0", 120_000),
        "Acrobot": _gymnasium("Acrobot-v1"),
        "Taxi": _gymnasium("Taxi-v4"),
        "FrozenLake 8x8": _gymnasium("FrozenLake8x8-v1", episodes=200),
        "CliffWalking": _gymnasium("CliffWalking-v1", env__max_episode_steps=200),
        "DeepSea 50": _sea(50, 2000),
        "DeepSea 100": _sea(100, 5000),
        "Swing-up 5": {"env": "bsuite-swingup", "settings": {"env.hardness": 5}, "episodes": 300},
        "Dense DeepSea 50": {"env": f"{ENVS}:dense_sea", "episodes": 3000},
        "Freeway": _steps("gymnax:Freeway-MinAtar", 50_000, 3),
    },
    "units": {
        "Rewards x 1000": _own("large_rewards", 120_000),
        "Rewards x 0.001": _own("small_rewards", 120_000),
        "Rescaled observations": _own("rescaled", 120_000),
        "Four noise features": _own("noisy", 120_000),
    },
    # No default was chosen with a result of these in view. Keep it so.
    "held-out": {
        "memory_len 10": _steps("bsuite:memory_len/9", 50_000, 200, agent__memory=True),
        "Ball in cup": _own("control", 50_000, {"task": "BallInCupCatch-v1"}, episodes=10),
        "Sparse swing-up": _own(
            "control", 100_000, {"task": "CartpoleSwingupSparse-v1"}, episodes=10
        ),
        "BipedalWalker": _gymnasium("BipedalWalker-v3", episodes=5),
        "LavaCrossingS9N1": _minigrid("LavaCrossingS9N1", 100_000),
        "UnlockPickup": _minigrid("UnlockPickup", 100_000),
        "MultiRoom-N4-S5": _minigrid("MultiRoom-N4-S5", 100_000),
        "Breakout": _steps("gymnax:Breakout-MinAtar", 50_000, 20),
        "Highway": _gymnasium("highway_env:highway-fast-v0", 3000, episodes=10),
    },
}
AGENTS = "scout-dqn", "dqn"
# `dqn` updates every state's weights at each step, which takes hours here, and would find nothing.
TOO_DEEP_FOR_DQN = "DeepSea 100", "DeepSea 250"
# Each part, the setting that takes it out, and a task on which it should matter.
WITHOUT = {
    "the brake": ("brake", False, "Inventory"),
    "recency": ("recency", 1, "LunarLanderContinuous"),
    "corrected returns": ("correct_returns", False, "Inventory"),
    "memory": ("memory", False, "CartPole without velocities"),
    "rehearsal": ("rehearse", False, "DeepSea 100"),
    "the table": ("novelty_table", False, "DeepSea 50"),
    "avoiding loops": ("avoid_loops", False, "DoorKey-8x8"),
    "novelty within an episode": ("episodic_novelty", False, "KeyCorridorS3R3"),
    "the embedding": ("embedding_size", 0, "DoorKey-8x8"),
    "the boost": ("search_boost", 1, "MountainCarContinuous"),
}


def cases() -> Iterator[tuple[str, str, str, Request]]:
    """Each row's part, task and agent, and what to run."""
    tasks = {task: request for part in PARTS.values() for task, request in part.items()}
    for part, requests in PARTS.items():
        for task, request in requests.items():
            for agent in AGENTS[:1] if task in TOO_DEEP_FOR_DQN else AGENTS:
                yield part, task, agent, request | {"agent": agent}
    for name, (setting, value, task) in WITHOUT.items():
        settings = tasks[task]["settings"] | {f"agent.{setting}": value}
        request = tasks[task] | {"agent": "scout-dqn", "settings": settings}
        yield "ablation", task, f"without {name}", request


def main(store: str, names: list[str], seeds: int | None, agent: str | None) -> None:
    for part, task, label, request in cases():
        chosen = not names or part in names or (task in names and part != "ablation")
        if not chosen or agent not in (None, label):
            continue
        count = seeds or (2 if part in ("held-out", "ablation") else 3)
        results = leadline.run(**request, seeds=count, out=store, workers=1, progress=False)
        runs = results.table().reindex(columns=KEPT).dropna(subset="env_steps")
        runs = runs.assign(task=task, agent=label)[["task", "agent", *KEPT]]
        table = pd.concat([pd.read_csv(TABLE), runs]) if TABLE.exists() else runs
        table = table.drop_duplicates(["task", "agent", "seed"], keep="last")
        table.sort_values(["task", "agent", "seed"]).to_csv(TABLE, index=False, float_format="%.6g")
        returns = runs["final_greedy_return"].astype(float).fillna(runs["final_return"])
        print(f"{task}, {label}: {', '.join(f'{x:.4g}' for x in returns)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("store")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--agent")
    main(**vars(parser.parse_intermixed_args()))
