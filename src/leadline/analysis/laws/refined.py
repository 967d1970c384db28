"""The refined law P = (1 − (1 − ψⁿ)^(c·K^g)) × sigmoid((n₀ − n) / w), fitted to counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from leadline.analysis.laws import refined_estimate, refined_likelihood as likelihood
from leadline.analysis.laws.held_out import HeldOut, held_out_scores
from leadline.analysis.laws.law import (
    REFINED,
    Fit,
    discovery_probability,
    fit_groups,
    fitted_cells,
    quality,
)
from leadline.analysis.laws.likelihood import Cells
from leadline.analysis.stats.intervals import TAIL, Interval

# The field and the symbol of each parameter, in the order of a point.
PARAMETERS = {"psi": "ψ", "worth": "c", "cooperation": "g", "ceiling": "n₀", "ceiling_width": "w"}


@dataclass(frozen=True)
class RefinedFit(Fit):
    """K members act like `worth × K**cooperation` independent ones.

    At the hardness `ceiling` even the largest ensemble discovers only half the time. It and
    `ceiling_width` are None if the counts show no ceiling. `held_out` scores both laws.
    """

    law: str = REFINED
    worth: float | None = None
    worth_interval: Interval | None = None
    cooperation: float | None = None
    cooperation_interval: Interval | None = None
    ceiling: float | None = None
    ceiling_interval: Interval | None = None
    ceiling_width: float | None = None
    ceiling_width_interval: Interval | None = None
    held_out: tuple[HeldOut, ...] = ()

    def probability(self, hardness: ArrayLike, ensemble_size: ArrayLike) -> np.ndarray:
        psi, c, g, n0, w = np.array([getattr(self, name) for name in PARAMETERS], dtype=float)
        chance = discovery_probability(psi, hardness, c * np.float_power(ensemble_size, g))
        limit = 1 if self.ceiling is None else special.expit(np.subtract(n0, hardness) / w)
        return np.asarray(chance * limit)


def fit_refined(counts: pd.DataFrame) -> list[RefinedFit]:
    """Fits each group by binomial maximum likelihood, on the cells that `fit_law` uses."""
    return fit_groups(counts, _fit)


def intervals(point: np.ndarray, cells: Cells) -> np.ndarray:
    """The low and the high ends, for each of `PARAMETERS` that the point has."""
    return np.quantile(_natural(refined_estimate.draws(point, cells)), [TAIL, 1 - TAIL], axis=0)


def cautions(point: np.ndarray, cells: Cells) -> list[str]:
    """What a reader should know before relying on the estimate."""
    notes = []
    if len(point) == likelihood.WITHOUT_CEILING:
        notes.append("These counts show no depth ceiling, though one may lie beyond them.")
    elif not refined_estimate.meets_ceiling(point, cells):
        notes.append(
            "No ensemble that was run is large enough to meet the ceiling. It is inferred from "
            "how discovery falls, and larger ensembles may pass it."
        )
    stuck = np.isclose(point, likelihood.bounds(cells, len(point))).any(axis=0)
    if names := [symbol for symbol, at in zip(PARAMETERS.values(), stuck, strict=False) if at]:
        notes.append(f"The fit ended at the bound of {' and '.join(names)}, so trust it less.")
    return notes


def _fit(cells: Cells) -> RefinedFit:
    cells, notes = fitted_cells(cells)
    try:
        point = refined_estimate.estimate(cells)
    except refined_estimate.Unidentified as reason:
        return RefinedFit("", "", cells=len(cells.runs), note=str(reason))
    fields: dict[str, Any] = {}
    for name, value, low, high in zip(
        PARAMETERS, _natural(point), *intervals(point, cells), strict=False
    ):
        fields[name] = float(value)
        fields[f"{name}_interval"] = float(min(low, value)), float(max(high, value))
    predicted = likelihood.probability(point, cells.hardness, cells.members)
    return RefinedFit(
        "",
        "",
        **fields,
        **quality(cells, predicted, len(point)),
        note=" ".join(notes + cautions(point, cells)),
        held_out=held_out_scores(cells),
    )


def _natural(points: np.ndarray) -> np.ndarray:
    """The values of `PARAMETERS`."""
    values = points.copy()
    values[..., 0] = np.exp(-np.exp(points[..., 0]))
    values[..., 1::3] = np.exp(points[..., 1::3])
    return values
