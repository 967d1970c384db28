"""How often the 95% intervals of `assess` and `predict` hold the truth, in simulation.

python benchmarks/bandit_intervals.py [--logs 100] [--rows 1000]
"""

import argparse
from collections.abc import Callable

import numpy as np
from bandit_problems import Problem, customers, linear, offers
from scipy import special

import leadline

FRESH_ROWS = 4000
ESTIMATES = ("doubly_robust", "self_normalised", "inverse_propensity")


def no_effect(seed: int, rows: int) -> Problem:
    """Whatever a policy seems to gain here is noise."""
    rng = np.random.default_rng(seed)
    return Problem(customers(rng, rows), rng.normal(size=(rows, 5)), np.zeros((rows, 5)))


def covered(make: Callable[..., Problem], lean: float, seed: int, rows: int) -> list[float]:
    """The logging policy leans by so much towards later actions for older customers.

    The truth is what a bandit that learnt from the whole log earns on fresh rows.
    """
    contexts, rewards, expected = make(seed, rows + FRESH_ROWS)
    ages = (contexts["age"].to_numpy()[:rows, None] - 48) / 30
    chances = special.softmax(lean * ages * np.linspace(-1, 1, 5), axis=1)
    draws = np.random.default_rng([seed, 1]).random((rows, 1))
    taken = np.arange(rows), (chances.cumsum(axis=1) > draws).argmax(axis=1)
    log = contexts[:rows].assign(action=taken[1], reward=rewards[taken], probability=chances[taken])

    found, bandit = leadline.assess(log, seed=seed), leadline.Bandit(range(5), seed=seed)
    bandit.learn(contexts[:rows], log["action"], log["reward"])
    fresh, expected = contexts[rows:], expected[rows:]
    truth = (bandit.probabilities(fresh) * expected).sum(axis=1).mean()
    mean, std = bandit.predict(fresh)
    hits = [getattr(found, name).low <= truth <= getattr(found, name).high for name in ESTIMATES]
    return [*hits, ((mean - expected).abs() <= 1.96 * std).to_numpy().mean()]


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the coverage of the bandit's intervals.")
    parser.add_argument("--logs", type=int, default=100)
    parser.add_argument("--rows", type=int, default=1000)
    given = parser.parse_args()
    print(f"{'':22}", *(f"{name:>19}" for name in (*ESTIMATES, "predict")))
    for name, make, lean in [
        ("offers, uniform log", offers, 0),
        ("linear, leaning log", linear, 1),
        ("no effect", no_effect, 0),
    ]:
        shares = np.mean([covered(make, lean, seed, given.rows) for seed in range(given.logs)], 0)
        print(f"{name:22}", *(f"{share:19.1%}" for share in shares), flush=True)


if __name__ == "__main__":
    main()
