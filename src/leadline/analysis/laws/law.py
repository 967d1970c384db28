"""The scaling law P = 1 − (1 − ψⁿ)^K, fitted to discovery counts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from leadline.analysis.laws import likelihood
from leadline.analysis.laws.likelihood import INDEPENDENT, Cells, best_point
from leadline.analysis.laws.uncertainty import psi_bound, psi_interval
from leadline.analysis.runs.cells import CELL, GROUP, seed_table, summed_counts
from leadline.analysis.runs.counting import Accounted
from leadline.analysis.runs.groups import row_groups
from leadline.analysis.stats.intervals import Interval

BEST_OF_K, REFINED = LAWS = ("best-of-k", "refined")


class Group(NamedTuple):
    names: tuple[str, str, str]
    cells: Cells
    account: Accounted


def groups_of(counts: pd.DataFrame) -> Iterator[Group]:
    """A group's cells come in an order that does not depend on the rows'."""
    table = summed_counts(counts)
    columns = {name: column.to_numpy() for name, column in table.items()}
    values = table[[*CELL, "discoveries", "runs"]].to_numpy(dtype=float)
    for rows in row_groups(table, GROUP):
        rows = rows[np.lexsort(values[rows].T)]
        part = {name: column[rows] for name, column in columns.items()}
        by_seed = seed_table(part["by_seed"]) if "by_seed" in part else None
        members, hardness, discoveries, runs = values[rows].T
        agent, env, group = (part[name][0] for name in GROUP)
        cells = Cells(members, hardness, discoveries, runs, by_seed)
        yield Group((agent, env, group), cells, Accounted.of(part))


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
    """Fits ψ to each group by binomial maximum likelihood, on its cells with K of 2 or more."""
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
