"""How a bandit follows a change in its rewards, and how well its own log can be assessed.

python benchmarks/bandit_change.py [--seeds 10] [--batch 100]
"""

import argparse
import logging

import numpy as np
import pandas as pd
from bandit_problems import customers

import leadline

DECISIONS = 6000
# Each action's chance of a click before and after, and whether a random policy made the first log.
CHANGES = {
    "rise, own log": ((0.05, 0.15), (0.30, 0.15), False),
    "rise, random log": ((0.05, 0.15), (0.30, 0.15), True),
    "rise among five": ((0.05, 0.15, 0.1, 0.1, 0.05), (0.30, 0.15, 0.1, 0.1, 0.05), True),
    "fall, own log": ((0.15, 0.30), (0.15, 0.05), False),
}


def served(
    bandit: leadline.Bandit, rates: tuple, batch: int, rng: np.random.Generator
) -> pd.DataFrame:
    days = []
    for _ in range(DECISIONS // batch):
        rows = customers(rng, batch)
        choices = bandit.decide(rows)
        clicks = 1.0 * (rng.random(batch) < np.array(rates)[choices["action"]])
        bandit.learn(rows, choices["action"], clicks)
        days.append(rows.join(choices).assign(reward=clicks))
    return pd.concat(days, ignore_index=True)


def shares(before: tuple, after: tuple, random: bool, batch: int, seed: int) -> np.ndarray:
    """The first action's share of each thousand decisions after the change."""
    rng, bandit = np.random.default_rng(seed), leadline.Bandit(range(len(before)), seed=seed)
    if random:
        taken = rng.integers(len(before), size=DECISIONS)
        bandit.learn(
            customers(rng, DECISIONS), taken, rng.random(DECISIONS) < np.array(before)[taken]
        )
    else:
        served(bandit, before, batch, rng)
    return (
        (served(bandit, after, batch, rng)["action"] == 0).to_numpy().reshape(-1, 1000).mean(axis=1)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure how the bandit follows a change.")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0, help="Tuning used 100 and up.")
    parser.add_argument("--batch", type=int, default=100)
    given = parser.parse_args()
    logging.getLogger("leadline").setLevel(logging.ERROR)
    print(
        "The better action's mean share of each thousand decisions; seeds where it ends with most"
    )
    for name, change in CHANGES.items():
        seeds = range(given.first_seed, given.first_seed + given.seeds)
        found = np.array([shares(*change, given.batch, seed) for seed in seeds])
        print(
            f"{name:18}",
            *(f"{x:5.0%}" for x in found.mean(axis=0)),
            (found[:, -1] > 0.5).sum(),
            flush=True,
        )


if __name__ == "__main__":
    main()
