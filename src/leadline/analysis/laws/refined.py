"""The refined law P = (1 − (1 − ψⁿ)^(c·K^g)) × sigmoid((n₀ − n) / w), fitted to counts."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from leadline.analysis.laws import identification, likelihood
from leadline.analysis.laws.groups import fitted_cells
from leadline.analysis.laws.held_out import HeldOut, held_out_scores
from leadline.analysis.laws.law import (
    REFINED,
    Fit,
    discovery_probability,
    fit_groups,
    quality,
)
from leadline.analysis.laws.likelihood import Cells, natural
from leadline.analysis.laws.maximum import bounds
from leadline.analysis.laws.profile import Region
from leadline.analysis.stats.intervals import Interval, span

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
    return fit_groups(counts, lambda cells, _: _fit(cells))


def parameter_interval(points: list[np.ndarray], cells: Cells, index: int) -> Interval:
    """For one of `PARAMETERS`, over all of the `candidates`."""
    regions = (Region(point, cells, itemgetter(index)) for point in points)
    return span(natural(region.ends())[:, index] for region in regions)


def cautions(point: np.ndarray, cells: Cells) -> list[str]:
    """What a reader should know before relying on the estimate."""
    notes = []
    if len(point) == likelihood.WITHOUT_CEILING:
        notes.append("These counts show no depth ceiling, though one may lie beyond them.")
    elif not identification.meets_ceiling(point, cells):
        notes.append(
            "No ensemble that was run is large enough to meet the ceiling. It is inferred from "
            "how discovery falls, and larger ensembles may pass it."
        )
    stuck = np.isclose(point, bounds(cells, len(point))).any(axis=0)
    if names := [symbol for symbol, at in zip(PARAMETERS.values(), stuck, strict=False) if at]:
        notes.append(f"The fit ended at the bound of {' and '.join(names)}, so trust it less.")
    return notes


def _fit(cells: Cells) -> RefinedFit:
    cells, notes = fitted_cells(cells)
    try:
        points = identification.candidates(cells)
    except identification.Unidentified as reason:
        return RefinedFit("", "", cells=len(cells.runs), note=str(reason))
    point = points[0]
    fields: dict[str, Any] = {}
    for index, name in zip(range(len(point)), PARAMETERS, strict=False):
        fields[name] = float(natural(point)[index])
        fields[f"{name}_interval"] = parameter_interval(points, cells, index)
    fields |= quality(point, cells) | {"note": " ".join(notes + cautions(point, cells))}
    return RefinedFit("", "", **fields, held_out=held_out_scores(cells))
