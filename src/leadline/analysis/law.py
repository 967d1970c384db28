"""The scaling law P = 1 − (1 − ψⁿ)^K, fitted to discovery counts."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from leadline.analysis.cells import CELL, GROUP
from leadline.analysis.counts import checked_counts
from leadline.analysis.groups import row_groups
from leadline.analysis.intervals import Interval
from leadline.analysis.likelihood import Cells, best_psi, likelihood_interval, resampled_interval


@dataclass(frozen=True)
class Fit:
    """The law fitted to one group. What the counts leave undefined is None, and `note` says why.

    `group` names what sets the group apart from the agent's others. `r2` and `mse` compare cell
    proportions, and `dispersion` is Pearson's χ² over `cells` − 1.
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


def discovery_probability(psi: ArrayLike, hardness: ArrayLike, members: ArrayLike) -> np.ndarray:
    """Chance that any of several independent members finds the goal.

    Computes `1 - (1 - psi**hardness) ** members`, for `0 <= psi <= 1`.
    """
    # The direct form rounds to zero at great depth.
    with np.errstate(divide="ignore"):
        return -np.expm1(np.multiply(members, np.log1p(-np.float_power(psi, hardness))))


def hardness_at(psi: float, probability: float, members: ArrayLike) -> np.ndarray:
    """The hardness at which the law gives `probability`, for `0 < psi < 1`."""
    return np.log(-np.expm1(np.divide(np.log1p(-probability), members))) / np.log(psi)


def fit_law(counts: pd.DataFrame) -> list[Fit]:
    """Fits ψ to each group by binomial maximum likelihood, on its cells with K of 2 or more.

    `counts` needs `ensemble_size`, `hardness`, `discoveries` and `runs`, and may have `agent`,
    `env` and `group`. The interval resamples cells, and is never narrower than the
    likelihood-ratio interval, which takes over when there are too few cells to resample.
    """
    table = checked_counts(counts)
    names = table[GROUP].to_numpy()
    values = table[[*CELL, "discoveries", "runs"]].to_numpy(dtype=float)
    # A search over settings leaves thousands of one-cell groups, with few distinct counts.
    known: dict[bytes, Fit] = {}
    fits = []
    for rows in row_groups(table, GROUP):
        cells = values[rows][np.lexsort(values[rows].T)]
        if cells.tobytes() not in known:
            known[cells.tobytes()] = _fit(Cells(*cells.T))
        agent, env, group = names[rows[0]]
        fits.append(replace(known[cells.tobytes()], agent=agent, env=env, group=group))
    return fits


def residuals(counts: pd.DataFrame, fits: list[Fit]) -> pd.DataFrame:
    """Each cell that has runs and a fit, with its `observed` and `predicted` proportion.

    `residual` is the first minus the second. K = 1 is included, whether or not it was fitted.
    """
    rows = [(fit.agent, fit.env, fit.group, fit.psi) for fit in fits if fit.psi is not None]
    cells = checked_counts(counts).merge(pd.DataFrame(rows, columns=[*GROUP, "psi"]), on=GROUP)
    cells = cells[cells["runs"] > 0].reset_index(drop=True)
    observed = cells["discoveries"] / cells["runs"]
    psi = cells.pop("psi").astype(float)
    predicted = discovery_probability(psi, cells["hardness"], cells["ensemble_size"])
    return cells.assign(observed=observed, predicted=predicted, residual=observed - predicted)


def _fit(cells: Cells) -> Fit:
    cells, notes = _fitted_cells(cells)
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
    observed = cells.discoveries / cells.runs
    predicted = discovery_probability(psi, cells.hardness, cells.members)
    errors = (observed - predicted) ** 2
    dispersion = None
    if count == 1:
        notes.append("One cell gives ψ but cannot test the law.")
    else:
        resampled = resampled_interval(cells)
        low, high = min(low, resampled[0]), max(high, resampled[1])
        variance = np.maximum(predicted * (1 - predicted), 1e-15) / cells.runs
        dispersion = float((errors / variance).sum() / (count - 1))
    r2 = float(1 - errors.mean() / observed.var()) if np.ptp(observed) > 0 else None
    return Fit(
        "", "", psi, (low, high), r2, dispersion, float(errors.mean()), count, " ".join(notes)
    )


def _fitted_cells(cells: Cells) -> tuple[Cells, list[str]]:
    notes = []
    used = cells.runs > 0
    if (used & (cells.hardness == 0)).any():
        used &= cells.hardness > 0
        notes.append("Cells of hardness 0 say nothing of ψ and are left out.")
    if (used & (cells.members > 1)).any():
        used &= cells.members > 1
    elif used.any():
        notes.append("Fitted on K = 1, since no larger ensemble was run.")
    return Cells(*(column[used] for column in cells)), notes
