"""The scaling law P = 1 − (1 − ψⁿ)^K, fitted to discovery counts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize

from leadline.analysis.laws import likelihood
from leadline.analysis.laws.likelihood import INDEPENDENT, Cells
from leadline.analysis.laws.maximum import best_point, bounds, refit
from leadline.analysis.runs.cells import CELL, GROUP, summed_counts
from leadline.analysis.runs.groups import row_groups
from leadline.analysis.stats.intervals import RESAMPLES, Interval, Z, expanded_percentiles

BEST_OF_K, REFINED = LAWS = ("best-of-k", "refined")


@dataclass(frozen=True)
class Fit:
    """The law fitted to one group. What the counts leave undefined is None, and `note` says why.

    `group` names what sets the group apart from the agent's others. `r2` and `mse` compare cell
    proportions, and `dispersion` is Pearson's χ² over `cells` less the fitted parameters.
    """

    agent: str
    group: str
    psi: float | None = None
    psi_interval: Interval | None = None
    r2: float | None = None
    dispersion: float | None = None
    mse: float | None = None
    cells: int = 0
    note: str = ""
    env: str = ""
    law: str = BEST_OF_K

    def probability(self, hardness: ArrayLike, ensemble_size: ArrayLike) -> np.ndarray:
        """The fitted chance of discovery, or NaN if the law could not be fitted."""
        psi = np.nan if self.psi is None else self.psi
        return np.asarray(discovery_probability(psi, hardness, ensemble_size))


AnyFit = TypeVar("AnyFit", bound=Fit)


def discovery_probability(psi: ArrayLike, hardness: ArrayLike, members: ArrayLike) -> np.ndarray:
    """Chance that any of several independent members finds the goal.

    Computes `1 - (1 - psi**hardness) ** members`, for `0 <= psi <= 1`.
    """
    # The direct form rounds to zero at great depth.
    with np.errstate(divide="ignore"):
        return -np.expm1(np.multiply(members, np.log1p(-np.float_power(psi, hardness))))


def hardness_at(fit: Fit, probability: float, members: np.ndarray) -> np.ndarray:
    """The hardness at which a fitted law falls to `probability`. NaN if it starts below that."""
    least, most = np.full(len(members), 1e-9), np.full(len(members), 1e15)
    reaches = fit.probability(least, members) > probability
    for _ in range(48):
        middle = np.sqrt(least * most)
        above = fit.probability(middle, members) > probability
        least, most = np.where(above, middle, least), np.where(above, most, middle)
    return np.where(reaches, most, np.nan)


def fit_law(counts: pd.DataFrame) -> list[Fit]:
    """Fits ψ to each group by binomial maximum likelihood, on its cells with K of 2 or more.

    `counts` needs `ensemble_size`, `hardness`, `discoveries` and `runs`, and may have `agent`,
    `env` and `group`. The interval resamples cells, and is never narrower than the
    likelihood-ratio interval, which takes over when there are too few cells to resample.
    """
    return fit_groups(counts, fit_cells)


def fit_groups(counts: pd.DataFrame, fit: Callable[[Cells], AnyFit]) -> list[AnyFit]:
    # A search over settings leaves thousands of one-cell groups, with few distinct counts.
    known: dict[bytes, AnyFit] = {}
    fits = []
    for (agent, env, group), cells in groups_of(counts):
        key = np.array(cells).tobytes()
        if key not in known:
            known[key] = fit(cells)
        fits.append(replace(known[key], agent=agent, env=env, group=group))
    return fits


def groups_of(counts: pd.DataFrame) -> Iterator[tuple[tuple[str, str, str], Cells]]:
    """Each group's names and its cells, in an order that does not depend on the rows'."""
    table = summed_counts(counts)
    names = table[GROUP].to_numpy()
    values = table[[*CELL, "discoveries", "runs"]].to_numpy(dtype=float)
    for rows in row_groups(table, GROUP):
        yield tuple(names[rows[0]]), Cells(*values[rows][np.lexsort(values[rows].T)].T)


def fit_cells(cells: Cells) -> Fit:
    cells, notes = fitted_cells(cells)
    count = len(cells.runs)
    if count == 0:
        return Fit("", "", note=" ".join([*notes, "No run has a verdict to fit."]))
    point = best_point(cells, INDEPENDENT)
    low, high = likelihood_interval(point, cells)
    if cells.discoveries.sum() in (0, cells.runs.sum()):
        notes.append(
            "Every run discovered, so ψ has only a lower bound. Add harder cells."
            if cells.discoveries.any()
            else "No run discovered, so ψ has only an upper bound. Add easier cells."
        )
        return Fit("", "", psi_interval=(low, high), cells=count, note=" ".join(notes))

    if count == 1:
        notes.append("One cell gives ψ but cannot test the law.")
    else:
        resampled = expanded_percentiles(resampled_psi(point, cells), count)
        low, high = min(low, resampled[0]), max(high, resampled[1])
    psi = likelihood.natural(point).item()
    return Fit("", "", psi, (low, high), **quality(point, cells), note=" ".join(notes))


def likelihood_interval(point: np.ndarray, cells: Cells) -> Interval:
    """The values of ψ that a likelihood-ratio test does not reject."""
    threshold = likelihood.log_likelihood(point, cells) - Z**2 / 2

    def margin(log_decay: float) -> float:
        return likelihood.log_likelihood(np.array([log_decay]), cells) - threshold

    least, most = bounds(cells, INDEPENDENT)[:, 0]
    low = optimize.brentq(margin, point[0], most) if margin(most) < 0 else np.inf
    high = optimize.brentq(margin, least, point[0]) if margin(least) < 0 else -np.inf
    return tuple(likelihood.natural(np.array([[low], [high]]))[:, 0].tolist())


def resampled_psi(point: np.ndarray, cells: Cells) -> np.ndarray:
    """Which cells a resample takes depends only on their number, so two groups can be paired."""
    count = len(cells.runs)
    weights = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    resamples = cells._replace(discoveries=weights * cells.discoveries, runs=weights * cells.runs)
    return likelihood.natural(refit(point, resamples))[:, 0]


def quality(point: np.ndarray, cells: Cells) -> dict[str, Any]:
    """The fields of a `Fit` that say how well a law describes the cells."""
    observed, predicted = cells.discoveries / cells.runs, likelihood.probability(point, cells)
    count, parameters = len(cells.runs), len(point)
    errors = (observed - predicted) ** 2
    pearson = errors * cells.runs / np.maximum(predicted * (1 - predicted), 1e-15)
    return {
        "r2": float(1 - errors.mean() / observed.var()) if np.ptp(observed) > 0 else None,
        "dispersion": float(pearson.sum() / (count - parameters)) if count > parameters else None,
        "mse": float(errors.mean()),
        "cells": count,
    }


def fitted_cells(cells: Cells) -> tuple[Cells, list[str]]:
    """The cells to which a law is fitted, and what should be said of the others."""
    notes = []
    used = cells.runs > 0
    if (used & (cells.hardness == 0)).any():
        used &= cells.hardness > 0
        notes.append("Cells of hardness 0 say nothing of ψ and are left out.")
    if (used & (cells.members > 1)).any():
        used &= cells.members > 1
    elif used.any():
        notes.append("Fitted on K = 1, since no larger ensemble was run.")
    return cells.where(used), notes
