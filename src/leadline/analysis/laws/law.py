"""The scaling law P = 1 − (1 − ψⁿ)^K, fitted to discovery counts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from leadline.analysis.laws import likelihood
from leadline.analysis.laws.groups import fitted_cells, groups_of
from leadline.analysis.laws.likelihood import INDEPENDENT, Cells
from leadline.analysis.laws.maximum import best_point
from leadline.analysis.laws.psi_interval import psi_bound, psi_interval
from leadline.analysis.runs.counting import Accounted
from leadline.analysis.stats.intervals import Interval

BEST_OF_K, REFINED = LAWS = ("best-of-k", "refined")


@dataclass(frozen=True)
class Fit(Accounted):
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
    `env`, `group` and the other columns of `cell_counts`.
    """
    return fit_groups(counts, fit_cells)


def fit_groups(counts: pd.DataFrame, fit: Callable[[Cells, bool], AnyFit]) -> list[AnyFit]:
    """`fit` takes a group's cells, and whether any of their runs diverged."""
    fits = []
    for (agent, env, group), cells, account in groups_of(counts):
        fitted = fit(cells, account.diverged > 0)
        note = " ".join([*account.remarks(), fitted.note]).strip()
        fits.append(replace(fitted, agent=agent, env=env, group=group, note=note, **vars(account)))
    return fits


def fit_cells(cells: Cells, diverged: bool = False) -> Fit:
    cells, notes = fitted_cells(cells)
    count = len(cells.runs)
    if count == 0:
        return Fit("", "", note=" ".join([*notes, "No run has a verdict to fit."]))
    if cells.discoveries.sum() in (0, cells.runs.sum()):
        remedy = "Stop the runs diverging first." if diverged else "Add easier cells."
        notes.append(
            "Every run discovered, so ψ has only a lower bound. Add harder cells."
            if cells.discoveries.any()
            else f"No run discovered, so ψ has only an upper bound. {remedy}"
        )
        return Fit("", "", psi_interval=psi_bound(cells), cells=count, note=" ".join(notes))
    if count == 1:
        notes.append("One cell gives ψ but cannot test the law.")
    point = best_point(cells, INDEPENDENT)
    psi, interval = likelihood.natural(point).item(), psi_interval(point, cells)
    return Fit("", "", psi, interval, **quality(point, cells), note=" ".join(notes))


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
