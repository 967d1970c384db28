"""The bandit's processor time and memory on the offers problem, beside other bandits.

pip install vowpalwabbit mabwiser
OPENBLAS_NUM_THREADS=1 python benchmarks/bandit_speed.py [--peers] [--decisions 1000000]
"""

import argparse
import logging
import os
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import psutil
from bandit_peers import PEERS, Leadline
from bandit_problems import Problem, offers

ROWS = 100_000
_BATCH = 1000


def seconds(function: Callable[..., Any], *arguments: Any) -> float:
    started = time.process_time()
    function(*arguments)
    return time.process_time() - started


def one_decision(player: Any, problem: Problem) -> float:
    """The median, in milliseconds. Leadline is given a dictionary, and a peer ready features."""
    if isinstance(player, Leadline):
        times = [seconds(player.bandit.decide, r) for r in problem[0][:1000].to_dict("records")]
    else:
        times = [seconds(player.decide, slice(row, row + 1)) for row in range(1000)]
    return 1000 * float(np.median(times))


def speeds(name: str, player: Any, problem: Problem) -> None:
    actions, everything = np.random.default_rng(0).integers(5, size=ROWS), slice(None)
    learning = seconds(player.learn, everything, actions, problem.rewards[np.arange(ROWS), actions])
    times = one_decision(player, problem), seconds(player.decide, everything), learning
    print(f"{name:20}", *(f"{value:18.2f}" for value in times), flush=True)


def long_run(problem: Problem, decisions: int) -> None:
    """Decides and learns in batches, going round the problem's rows."""
    player = Leadline(problem, 0)
    print(f"{'Decisions':>12} {'One decision, ms':>18} {'Memory, MB':>12}")
    for made in range(_BATCH, decisions + 1, _BATCH):
        start = (made - _BATCH) % ROWS
        rows = slice(start, start + _BATCH)
        actions = player.decide(rows)
        player.learn(rows, actions, problem.rewards[rows][np.arange(_BATCH), actions])
        if made in (10_000, 100_000, 300_000, decisions):
            memory = psutil.Process().memory_info().rss / 1e6
            print(f"{made:12,} {one_decision(player, problem):18.2f} {memory:12.0f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the bandit's speed and memory.")
    parser.add_argument("--peers", action="store_true", help="Add Vowpal Wabbit and MABWiser.")
    parser.add_argument("--decisions", type=int, default=1_000_000, help="In the long run.")
    given = parser.parse_args()
    os.environ.setdefault("PJRT_NPROC", "1")
    logging.getLogger("leadline").setLevel(logging.ERROR)
    problem = offers(0, ROWS)
    long_run(problem, given.decisions)
    jax.clear_caches()
    heads = "One decision, ms", "Decide 100,000, s", "Learn 100,000, s"
    print(f"\n{'':20}", *(f"{head:>18}" for head in heads))
    speeds("Leadline", Leadline(problem, 0), problem)  # It includes compiling.
    for name in ("VW SquareCB", "MABWiser LinUCB") if given.peers else ():
        speeds(name, PEERS[name](problem, 0), problem)


if __name__ == "__main__":
    main()
