"""Regret over up to 5,000 decisions, with rewards in batches of 10, beside other bandits.

pip install rdata scikit-learn vowpalwabbit mabwiser
python benchmarks/bandit_regret.py --uci FOLDER --mlbench FOLDER [--peers] [--scales] [PROBLEM...]

The first folder holds mushrooms.csv.gz and adult-no-header.csv.gz, from the UCI Machine Learning
Repository. The second is `data` in R's package mlbench, which Debian calls r-cran-mlbench.
"""

import argparse
import functools
import itertools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from bandit_peers import PEERS, Leadline, LinUCB
from bandit_problems import Problem, load

BATCH = 10
SCALES = {"× 0.001": (0.001, 0), "× 1,000": (1000, 0), "+ 100": (1, 100)}


def regret(
    make: Callable, problem: Problem, seed: int, scale: float = 1, shift: float = 0
) -> float:
    player: Any = make(problem, seed)
    chosen = []
    for start in range(0, len(problem.rewards), BATCH):
        rows = slice(start, start + BATCH)
        chosen.append(actions := player.decide(rows))
        paid = problem.rewards[rows][np.arange(len(actions)), actions]
        player.learn(rows, actions, scale * paid + shift)
    return problem.regret(np.concatenate(chosen))


def compare(name: str, streams: dict[int, Problem], peers: bool, scales: bool) -> float:
    """Prints a line for each bandit, and returns Leadline's regret over that of the best LinUCB."""

    def regrets(make: Callable, *change: float) -> np.ndarray:
        return np.array([regret(make, problem, seed, *change) for seed, problem in streams.items()])

    tunings = itertools.product((0.25, 0.5, 1, 2), (False, True))
    tuned = (regrets(functools.partial(LinUCB, bonus=b, centred=c)) for b, c in tunings)
    best = min(tuned, key=np.mean)

    def show(player: str, values: np.ndarray) -> float:
        ratio, each = values.mean() / best.mean(), " ".join(f"{x:.0f}" for x in values)
        print(f"{name:10} {player:20} {values.mean():9.1f} {ratio:6.2f}  {each}", flush=True)
        return ratio

    show("LinUCB, tuned", best)
    ratio = show("Leadline", regrets(Leadline))
    for label, change in SCALES.items() if scales else ():
        show(f"Leadline, {label}", regrets(Leadline, *change))
    for label, make in PEERS.items() if peers else ():
        show(label, regrets(make))
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare the regret of contextual bandits.")
    parser.add_argument("problems", nargs="*", default=["shuttle", "mushrooms", "adult", "offers"])
    parser.add_argument("--uci", type=Path, default=Path())
    parser.add_argument("--mlbench", type=Path, default=Path())
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0, help="Tuning used 100 and up.")
    parser.add_argument("--peers", action="store_true", help="Add Vowpal Wabbit and MABWiser.")
    parser.add_argument("--scales", action="store_true", help="Rescale and shift the rewards too.")
    given = parser.parse_args()
    logging.getLogger("leadline").setLevel(logging.ERROR)
    print(f"{'Problem':10} {'Bandit':20} {'Regret':>9} {'Ratio':>6}  Each seed")
    ratios = []
    for name in given.problems:
        problem = load(name, given.uci, given.mlbench)
        seeds = range(given.first_seed, given.first_seed + given.seeds)
        ratios.append(compare(name, {s: problem(s) for s in seeds}, given.peers, given.scales))
    print(f"Geometric mean of Leadline's ratios: {np.exp(np.log(ratios).mean()):.2f}")


if __name__ == "__main__":
    main()
