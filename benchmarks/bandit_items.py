"""How much of the gap from a random choice to the best a bandit closes among 400 priced items.

pip install vowpalwabbit
python benchmarks/bandit_items.py [--peers] [--seeds 5]
"""

import argparse
import logging
from collections.abc import Callable

import numpy as np
import pandas as pd
from bandit_problems import customers, standardised
from scipy import special

import leadline

ITEMS, ROWS, FRESH = 400, 8000, 500
# The chance of a sale, from the price and the customer's income, both as standard scores.
DEMANDS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "cheaper is better": lambda price, income: special.expit(-1.5 - price + 0 * income),
    "a middling price": lambda price, income: 0.4 * np.exp(-2 * (price - 0.3) ** 2 + 0 * income),
    "a price to suit income": lambda price, income: 0.4 * np.exp(-((price - income) ** 2)),
}


def leadline_choices(
    offered: object, rows: pd.DataFrame, taken: np.ndarray, sold: np.ndarray
) -> np.ndarray:
    """Each item's probability in the fresh rows."""
    bandit = leadline.Bandit(offered)
    bandit.learn(rows[:ROWS], taken, sold)
    return bandit.probabilities(rows[ROWS:]).to_numpy()


def vowpal_choices(
    options: str, items: pd.DataFrame, rows: pd.DataFrame, taken: np.ndarray, sold: np.ndarray
) -> np.ndarray:
    """Its greedy choice. With one action to an example, `mtr` makes the same update as with all."""
    import vowpalwabbit

    def text(row: np.ndarray) -> str:
        return " ".join(f"f{i}:{x:.5g}" for i, x in enumerate(row.tolist()) if x)

    model = vowpalwabbit.Workspace(f"--cb_explore_adf --cb_type mtr --epsilon 0 {options} --quiet")
    shared = [f"shared |c {text(row)}" for row in standardised(rows)]
    offers = [f"|a {text(row)}" for row in standardised(items)]
    for line, item, paid in zip(shared, taken, sold, strict=False):
        model.learn([line, f"0:{-paid}:1 {offers[item]}"])
    return np.array([model.predict([line, *offers]) for line in shared[ROWS:]])


def gaps_closed(demand: Callable, seed: int, peers: bool) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    kinds = rng.choice(["book", "toy", "tool", "food"], ITEMS)
    items = pd.DataFrame({"price": rng.uniform(5, 100, ITEMS).round(2), "kind": kinds})
    rows = customers(rng, ROWS + FRESH)
    prices, incomes = standardised(items)[:, 0], standardised(rows)[:, 1]
    chances, taken = demand(prices[None], incomes[:, None]), rng.integers(ITEMS, size=ROWS)
    log = rows, taken, 1.0 * (rng.random(ROWS) < chances[np.arange(ROWS), taken])
    choices = {"Leadline": leadline_choices(items, *log)}
    if peers:
        choices["Leadline, names only"] = leadline_choices(items.index, *log)
        for options in ("-q ca", "-q ca -q aa", "-q ca -q aa -l 0.05"):
            choices[f"VW {options}"] = vowpal_choices(options, items, *log)
    fresh = chances[ROWS:] - chances[ROWS:].mean()
    return {name: (p * fresh).sum() / fresh.max(axis=1).sum() for name, p in choices.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure what describing the actions gains.")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0, help="Tuning used 100 and up.")
    parser.add_argument("--peers", action="store_true", help="Add Vowpal Wabbit, and bare names.")
    given = parser.parse_args()
    logging.getLogger("leadline").setLevel(logging.ERROR)
    for name, demand in DEMANDS.items():
        seeds = range(given.first_seed, given.first_seed + given.seeds)
        closed = pd.DataFrame([gaps_closed(demand, seed, given.peers) for seed in seeds])
        print(name, closed.agg(["mean", "min"]).T.round(2), sep="\n", flush=True)


if __name__ == "__main__":
    main()
