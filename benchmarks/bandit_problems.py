"""The problems on which bandits are compared. Each is a stream of contexts, none seen twice."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

DECISIONS = 5000


class Problem(NamedTuple):
    """`rewards` is what each action would pay in each row, and `expected` is its mean."""

    contexts: pd.DataFrame
    rewards: np.ndarray
    expected: np.ndarray

    def regret(self, actions: np.ndarray) -> float:
        taken = self.expected[np.arange(len(actions)), actions]
        return float((self.expected.max(axis=1) - taken).sum())


def labelled(table: pd.DataFrame, label: object, seed: int) -> Problem:
    """The right label pays 1 and any other nothing, so regret counts mistakes."""
    labels, classes = pd.factorize(table[label], sort=True)
    rows = np.random.default_rng(seed).permutation(len(table))[:DECISIONS]
    contexts = table.drop(columns=label).iloc[rows].reset_index(drop=True).rename(columns=str)
    rewards = np.eye(len(classes))[labels[rows]]
    return Problem(contexts, rewards, rewards)


def customers(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "age": rng.integers(18, 80, rows),
            "income": rng.normal(40_000, 10_000, rows).round(),
            "visits": rng.poisson(4, rows),
            "region": rng.choice(["north", "south", "east", "west"], rows),
            "channel": rng.choice(["shop", "web", "app"], rows),
        }
    )


def offers(seed: int, rows: int = DECISIONS, prices: tuple = (20, 50, 100, 200, 300)) -> Problem:
    """Each price is paid with a chance that is logistic in the customer. The seed draws how."""
    rng = np.random.default_rng(seed)
    slopes = rng.normal(0, 0.5, (10, len(prices)))
    contexts = customers(rng, rows)
    chances = special.expit(special.logit(15 / np.array(prices)) + standardised(contexts) @ slopes)
    return Problem(contexts, prices * (rng.random(chances.shape) < chances), prices * chances)


def clicks(seed: int, rates: tuple = (0.02, 0.03, 0.04, 0.06)) -> Problem:
    """Rare rewards, and contexts that say nothing about them."""
    rng = np.random.default_rng(seed)
    chances = np.tile(rng.permutation(rates), (DECISIONS, 1))
    return Problem(customers(rng, DECISIONS), 1.0 * (rng.random(chances.shape) < chances), chances)


def linear(seed: int, rows: int = DECISIONS) -> Problem:
    """LinUCB's own model: rewards that are linear in the customer, with normal noise."""
    rng = np.random.default_rng(seed)
    slopes = rng.normal(0, 0.3, (10, 5))
    contexts = customers(rng, rows)
    means = standardised(contexts) @ slopes
    return Problem(contexts, rng.normal(means), means)


def standardised(contexts: pd.DataFrame) -> np.ndarray:
    """Numbers with a mean of 0 and a deviation of 1, and text one-hot."""
    numbers = contexts.select_dtypes("number")
    scores = ((numbers - numbers.mean()) / numbers.std()).fillna(0)
    text = contexts.drop(columns=numbers.columns)
    return np.hstack([scores, pd.get_dummies(text)] if text.shape[1] else [scores]).astype(float)


def _mlbench(folder: Path, name: str) -> pd.DataFrame:
    import rdata

    with warnings.catch_warnings(action="ignore"):
        return rdata.read_rda(folder / f"{name}.rda")[name]


def _digits() -> pd.DataFrame:
    from sklearn.datasets import load_digits

    return load_digits(as_frame=True).frame


def _cancer() -> pd.DataFrame:
    from sklearn.datasets import load_breast_cancer

    return load_breast_cancer(as_frame=True).frame


def load(name: str, uci: Path, mlbench: Path) -> Callable[[int], Problem]:
    """The problem for each seed. `uci` and `mlbench` are the folders that hold the data."""
    if simulated := {"offers": offers, "clicks": clicks, "linear": linear}.get(name):
        return simulated
    read, label = {
        "mushrooms": (lambda: pd.read_csv(uci / "mushrooms.csv.gz"), "type"),
        "adult": (
            lambda: pd.read_csv(uci / "adult-no-header.csv.gz", header=None, skipinitialspace=True),
            14,
        ),
        "shuttle": (lambda: _mlbench(mlbench, "Shuttle"), "Class"),
        "satellite": (lambda: _mlbench(mlbench, "Satellite"), "classes"),
        "letters": (lambda: _mlbench(mlbench, "LetterRecognition"), "lettr"),
        "dna": (lambda: _mlbench(mlbench, "DNA"), "Class"),
        "vehicles": (lambda: _mlbench(mlbench, "Vehicle"), "Class"),
        "diabetes": (lambda: _mlbench(mlbench, "PimaIndiansDiabetes"), "diabetes"),
        "digits": (_digits, "target"),
        "cancer": (_cancer, "target"),
    }[name]
    table = read()
    return lambda seed: labelled(table, label, seed)
