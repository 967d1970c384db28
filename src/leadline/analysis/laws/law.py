"""The scaling law P = 1 − (1 − ψⁿ)^K, fitted to discovery counts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from leadline.analysis.laws.counts import checked_counts
from leadline.analysis.laws.likelihood import (
    Cells,
    best_psi,
    likelihood_interval,
    resampled_interval,
)
from leadline.analysis.runs.cells import CELL, GROUP
from leadline.analysis.runs.groups import row_groups
from leadline.analysis.stats.intervals import Interval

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
    table = checked_counts(counts)
    names = table[GROUP].to_numpy()
    values = table[[*CELL, "discoveries", "runs"]].to_numpy(dtype=float)
    for rows in row_groups(table, GROUP):
        yield tuple(names[rows[0]]), Cells(*values[rows][np.lexsort(values[rows].T)].T)


def residuals(counts: pd.DataFrame, fits: list[AnyFit]) -> pd.DataFrame:
    """Each cell that has runs and a fit, with its `observed` and `predicted` proportion.

    `residual` is the first minus the second. K = 1 is included, whether or not it was fitted.
    """
    known = {(fit.agent, fit.env, fit.group): fit for fit in fits if fit.psi is not None}
    cells = checked_counts(counts).merge(pd.DataFrame(list(known), columns=GROUP), on=GROUP)
    cells = cells[cells["runs"] > 0].reset_index(drop=True)
    observed, predicted = cells["discoveries"] / cells["runs"], np.empty(len(cells))
    for rows in row_groups(cells, GROUP):
        own = cells.iloc[rows]
        fit = known[tuple(own[GROUP].iloc[0])]
        predicted[rows] = fit.probability(own["hardness"], own["ensemble_size"])
    return cells.assign(observed=observed, predicted=predicted, residual=observed - predicted)


def fit_cells(cells: Cells) -> Fit:
    cells, notes = fitted_cells(cells)
    count = len(cells.runs)
    if count == 0:
        return Fit("", "", note=" ".join([*notes, "No run has a verdict to fit."]))
    low, high = likelihood_interval(cells)
    if cells.discoveries.sum() in (0, cells.runs.sum()):
        notes.append(
            "Every run discovered, so ψ has only a lower bound. Add harder cells."
            if cells.discoveries.any()
            else "No run discovered, so ψ has only an upper bound. Add easier cells."
        )
        return Fit("", "", psi_interval=(low, high), cells=count, note=" ".join(notes))

    psi = best_psi(cells)
    if count == 1:
        notes.append("One cell gives ψ but cannot test the law.")
    else:
        resampled = resampled_interval(cells)
        low, high = min(low, resampled[0]), max(high, resampled[1])
    predicted = discovery_probability(psi, cells.hardness, cells.members)
    return Fit("", "", psi, (low, high), **quality(cells, predicted, 1), note=" ".join(notes))


def quality(cells: Cells, predicted: np.ndarray, parameters: int) -> dict[str, Any]:
    """The fields of a `Fit` that say how well so many parameters describe the cells."""
    observed, count = cells.discoveries / cells.runs, len(cells.runs)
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
