"""A small shop whose best offer is known, for the tests of bandits.

Its bandits all have one shape, so that they share their compiled code.
"""

import numpy as np
import pandas as pd

import leadline

OFFERS = ["none", "voucher", "bundle"]


def customers(rows, seed=0):
    rng = np.random.default_rng(seed)
    regions = rng.choice(["north", "south"], rows)
    return pd.DataFrame({"age": rng.integers(20, 60, rows), "region": regions})


def expected(contexts):
    """Vouchers pay in the north, and bundles pay more with age."""
    north = (contexts["region"] == "north").to_numpy()
    return np.column_stack([np.full(len(north), 30), 10 + 50 * north, contexts["age"]])


def log_of(rows, seed=0):
    """Offers made uniformly at random, with noise of 5."""
    rng, contexts = np.random.default_rng([seed, 1]), customers(rows, seed)
    taken = rng.integers(3, size=rows)
    paid = rng.normal(expected(contexts)[np.arange(rows), taken], 5)
    return contexts.assign(action=np.array(OFFERS)[taken], reward=paid, probability=1 / 3)


def taught(log, seed=0, **options):
    bandit = leadline.Bandit(OFFERS, seed=seed, **options)
    bandit.learn(log.drop(columns=["action", "reward", "probability"]), log.action, log.reward)
    return bandit
