"""scout-dqn's defaults on other people's tasks, beside plain DQN and without each of its parts.

Each part's runs are merged into results/any-task.csv. Needs the extras `minigrid` and `gymnax`.

Usage: python experiments/any_task.py STORE PART...
"""

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

import leadline

TABLE = Path(__file__).with_name("results") / "any-task.csv"
VARIANTS = Path(__file__).with_name("any_task_envs.py")
KEPT = ["seed", "env_steps", "score", "final_return", "discovery_episode", "learnt", "seconds"]


def _gymnasium(name: str, steps: int = 100_000, **more: Any) -> dict[str, Any]:
    return {"env": f"gymnasium:{name}", "steps": steps} | more


def _variant(name: str) -> dict[str, Any]:
    return {"env": f"{VARIANTS}:{name}", "steps": 120_000}


def _sea(size: int, episodes: int, **more: Any) -> dict[str, Any]:
    return {"env": "deep-sea", "settings": {"env.size": size}, "episodes": episodes} | more


TASKS = {
    "CartPole": _gymnasium("CartPole-v1"),
    "MountainCar": _gymnasium("MountainCar-v0", 120_000),
    "Acrobot": _gymnasium("Acrobot-v1"),
    "Taxi": _gymnasium("Taxi-v4"),
    "FrozenLake 8x8": _gymnasium("FrozenLake8x8-v1"),
    "CliffWalking": _gymnasium("CliffWalking-v1", settings={"env.max_episode_steps": 200}),
    "Rewards x 1000": _variant("large_rewards"),
    "Rewards x 0.001": _variant("small_rewards"),
    "Rescaled observations": _variant("rescaled"),
    "Four noise features": _variant("noisy"),
    "DoorKey 8x8": _gymnasium("minigrid:MiniGrid-DoorKey-8x8-v0", 500_000, seeds=3),
    "DeepSea 50": _sea(50, 2000),
    "DeepSea 250": _sea(250, 20_000, seeds=10, until_discovery=True),
    "DeepSea 250, whole budget": _sea(250, 20_000, seeds=2, milestones=True),
    "DeepSea 500": _sea(500, 100_000, seeds=1, until_discovery=True),
    "Dense DeepSea 50": {"env": f"{VARIANTS}:dense_sea", "episodes": 3000},
    "Swing-up 5": {"env": "bsuite-swingup", "settings": {"env.hardness": 5}, "episodes": 300},
    "Freeway": {"env": "gymnax:Freeway-MinAtar", "steps": 50_000, "seeds": 1},
    "Breakout": {"env": "gymnax:Breakout-MinAtar", "steps": 50_000, "seeds": 1},
}
AGENTS = {
    "scout-dqn": {},
    "dqn": {"agent": "dqn"},
    "dqn, tuned": {"agent": "dqn", "preset": "tuned"},
}
WITHOUT = {
    "novelty": {"appetite": 0, "epsilon": 0.02},
    "the table": {"novelty_table": False},
    "the search boost": {"search_boost": 1},
    "n-step returns": {"n_step": 1},
    "standardised observations": {"normalise_observations": False},
    "scaled rewards": {"normalise_rewards": False},
    "LayerNorm": {"layer_norm": False},
    "the target's lag": {"target_rate": 1.0},
    "the falling rate": {"final_rate_share": 1.0},
}
_NAMES = list(TASKS)


def cases(part: str) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each task's name, the agent's, and what to run."""
    if part == "ablation":
        for index, (name, changes) in enumerate(WITHOUT.items()):
            settings = {f"agent.{key}": value for key, value in changes.items()}
            # The first three are parts of exploring, and the rest of learning.
            for task in ("DeepSea 50", "Swing-up 5" if index < 3 else "MountainCar"):
                own = TASKS[task].get("settings", {}) | settings
                yield task, f"without {name}", TASKS[task] | {"settings": own, "seeds": 2}
        return
    tasks, agents = {
        "classic": (_NAMES[:6], ["scout-dqn"]),
        "baselines": (_NAMES[:6], ["dqn", "dqn, tuned"]),
        "invariance": (_NAMES[6:10], ["scout-dqn"]),
        "doorkey": (["DoorKey 8x8"], ["scout-dqn"]),
        "sparse": (["DeepSea 50", "Swing-up 5", "Dense DeepSea 50"], ["scout-dqn", "dqn, tuned"]),
        "deep": (["DeepSea 250"], ["scout-dqn"]),
        "deepest": (["DeepSea 250, whole budget", "DeepSea 500"], ["scout-dqn"]),
        "minatar": (["Freeway", "Breakout"], ["scout-dqn", "dqn"]),
    }[part]
    for task, agent in itertools.product(tasks, agents):
        fewer = part == "sparse" or (part == "baselines" and task not in _NAMES[:2])
        yield task, agent, {"seeds": 2 if fewer else 5} | TASKS[task] | AGENTS[agent]


def main(store: str, *parts: str) -> None:
    for task, agent, request in (case for part in parts for case in cases(part)):
        request = {"agent": "scout-dqn"} | request
        runs = leadline.run(**request, out=store, progress=False).table().reindex(columns=KEPT)
        runs = runs.assign(task=task, agent=agent)[["task", "agent", *KEPT]]
        table = pd.concat([pd.read_csv(TABLE), runs]) if TABLE.exists() else runs
        table = table.drop_duplicates(["task", "agent", "seed"], keep="last")
        table.sort_values(["task", "agent", "seed"]).to_csv(TABLE, index=False, float_format="%.6g")
        print(f"{task}, {agent}: {runs['final_return'].mean():.4g}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
