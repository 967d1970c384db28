"""How often the 95% interval of `assess` holds the truth, over simulated logs of four kinds.

python benchmarks/bandit_intervals.py [--logs 200] [--fixed] [--out FILE.csv] [KIND...]

The policy is the default, and the truth is what a bandit that learnt from the whole log earns on
fresh rows. With --fixed, the policy always takes the first action. Each log adds a line to the
file, and the logs that are there already are not run again.
"""

import argparse
import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from bandit_problems import customers, offers

import leadline

FRESH = 2000
RESULTS = Path(__file__).parents[1] / "experiments" / "results" / "bandit-intervals.csv"
FIELDS = ["kind", "policy", "seed", "truth", "low", "high", "gain", "gain_low", "gain_high"]


class Case(NamedTuple):
    """A uniformly random log, some fresh contexts, and each action's expected reward in those."""

    log: pd.DataFrame
    fresh: pd.DataFrame
    expected: np.ndarray


def logged(contexts: pd.DataFrame, taken: np.ndarray, rewards: np.ndarray) -> pd.DataFrame:
    paid = rewards[np.arange(len(taken)), taken].astype(float)
    return contexts.assign(action=taken, reward=paid, probability=1 / rewards.shape[1])


def independent(rng: np.random.Generator) -> Case:
    """1,000 customers and five offers."""
    contexts, rewards, expected = offers(rng.integers(2**32), 1000 + FRESH)
    log = logged(contexts[:1000], rng.integers(5, size=1000), rewards)
    return Case(log, contexts[1000:], expected[1000:])


def repeat_customers(rng: np.random.Generator) -> Case:
    """150 customers with eight rows each, no ID, and one draw of the action for all their rows."""
    people, who = customers(rng, 150 + FRESH), rng.permutation(np.arange(1200) // 8)
    expected = 50 + np.outer(people["region"] == "north", rng.normal(0, 4, 3))
    rewards = rng.normal(expected[who] + rng.normal(0, 10, (150, 1))[who], 5)
    log = logged(people.iloc[who].reset_index(drop=True), rng.integers(3, size=150)[who], rewards)
    return Case(log, people[150:], expected[150:])


def drifting(rng: np.random.Generator) -> Case:
    """2,400 rows in eight weeks. Each week, one banner at random clicks at 30% and two at 10%."""
    days = np.sort(rng.integers(56, size=2400))
    rates = 0.1 + 0.2 * np.eye(3)[rng.integers(3, size=8)][days // 7]
    contexts = customers(rng, 2400).assign(
        day=pd.Timestamp("2025-01-06") + pd.to_timedelta(days, "D")
    )
    log = logged(contexts, rng.integers(3, size=2400), rng.random(rates.shape) < rates)
    return Case(log, contexts, rates)


def rare_clicks(rng: np.random.Generator) -> Case:
    """3,000 rows and ten actions that click at 0.2% to 0.8%."""
    rates = np.tile(rng.uniform(0.002, 0.008, 10), (3000, 1))
    contexts = customers(rng, 3000)
    log = logged(contexts, rng.integers(10, size=3000), rng.random(rates.shape) < rates)
    return Case(log, contexts, rates)


KINDS = {kind.__name__: kind for kind in (independent, repeat_customers, drifting, rare_clicks)}


def outcome(kind: str, seed: int, fixed: bool) -> list[float]:
    """The true value and its interval, and the same for the gain. A refusal has no intervals."""
    log, fresh, expected = KINDS[kind](np.random.default_rng(seed))
    if fixed:
        truth = expected[:, 0].mean()
    elif kind == "drifting":  # No week tells of the next, where every policy earns the same.
        truth = expected.mean()
    else:
        bandit = leadline.Bandit(range(expected.shape[1]), seed=seed)
        bandit.learn(log[fresh.columns], log["action"], log["reward"])
        truth = (bandit.probabilities(fresh) * expected).sum(axis=1).mean()
    try:
        found = leadline.assess(log, policy=0 if fixed else None, seed=seed)
        value, gain = found.doubly_robust[1:], found.gain[1:]
    except leadline.InputError:
        value = gain = np.nan, np.nan
    return [truth, *value, truth - expected.mean(), *gain]


def summary(results: pd.DataFrame) -> pd.DataFrame:
    """A refusal counts as a miss."""
    scored = results[["kind", "policy"]].assign(
        value_held=results.truth.between(results.low, results.high),
        gain_held=results.gain.between(results.gain_low, results.gain_high),
        refused=results.low.isna(),
        width=results.high - results.low,
        gain_width=results.gain_high - results.gain_low,
    )
    groups = scored.groupby(["kind", "policy"], sort=False)
    return groups.mean().assign(logs=groups.size()).round(4)


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the coverage of the bandit's intervals.")
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    parser.add_argument("--logs", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0, help="Tuning used 1,000 and up.")
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--out", type=Path, default=RESULTS)
    given = parser.parse_args()
    logging.getLogger("leadline").setLevel(logging.ERROR)
    if not given.out.exists():
        given.out.write_text(",".join(FIELDS) + "\n")
    done = set(pd.read_csv(given.out)[FIELDS[:3]].itertuples(index=False, name=None))
    policy = "fixed" if given.fixed else "default"
    for seed in range(given.first_seed, given.first_seed + given.logs):
        for kind in (kind for kind in given.kinds if (kind, policy, seed) not in done):
            numbers = (f"{x:.5g}" for x in outcome(kind, seed, given.fixed))
            with given.out.open("a") as file:
                print(kind, policy, seed, *numbers, sep=",", file=file)
    print(summary(pd.read_csv(given.out)).to_string())


if __name__ == "__main__":
    main()
