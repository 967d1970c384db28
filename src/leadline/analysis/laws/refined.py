"""The refined law P = (1 − (1 − ψⁿ)^(c·K^g)) × sigmoid((n₀ − n) / w), fitted to counts."""

import contextlib
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from leadline.analysis.laws import likelihood
from leadline.analysis.laws.law import (
    BEST_OF_K,
    REFINED,
    Fit,
    discovery_probability,
    fit_groups,
    fitted_cells,
    quality,
)
from leadline.analysis.laws.likelihood import (
    INDEPENDENT,
    WITH_CEILING,
    WITHOUT_CEILING,
    Cells,
    best_point,
    bounds,
    natural,
    probability,
)
from leadline.analysis.laws.uncertainty import Region, scatter
from leadline.analysis.stats.intervals import Interval, span

EACH_SIZE, LARGEST_SIZES = "each size in turn", "the largest sizes"
# The field and the symbol of each parameter, in the order of a point.
PARAMETERS = {"psi": "ψ", "worth": "c", "cooperation": "g", "ceiling": "n₀", "ceiling_width": "w"}
LEAST_CELLS, LEAST_LEVELS = 8, 3
CEILING_TEST_LEVEL = 0.01
# A ceiling that fails the test is still suspected if it gains more than chance does half the time.
SUSPICION_LEVEL = 0.5
# A factor that is still above this at the hardest cell only bends the curve: it is no ceiling.
CEILING_IN_RANGE = 0.75


@dataclass(frozen=True)
class HeldOut:
    """One law's error on cells that it did not see. `deviance` is binomial, and per cell."""

    test: str
    law: str
    ensemble_sizes: tuple[int, ...]
    cells: int
    mse: float
    deviance: float


def held_out_scores(cells: Cells) -> tuple[HeldOut, ...]:
    """Leaves out each size in turn, then the largest third, and each time repeats the whole fit."""
    sizes = np.unique(cells.members)
    tests = {EACH_SIZE: list(sizes[:, None]), LARGEST_SIZES: [sizes[-max(1, len(sizes) // 3) :]]}
    scores = []
    for test, folds in tests.items():
        predicted = {law: np.full(len(cells.runs), np.nan) for law in (BEST_OF_K, REFINED)}
        for hidden in (np.isin(cells.members, fold) for fold in folds):
            seen, unseen = cells.where(~hidden), cells.where(hidden)
            with contextlib.suppress(Unidentified):
                predicted[REFINED][hidden] = probability(estimate(seen), unseen)
                predicted[BEST_OF_K][hidden] = probability(best_point(seen, INDEPENDENT), unseen)
        if (known := np.isfinite(predicted[REFINED])).any():
            scores += [
                _score(test, law, cells.where(known), p[known]) for law, p in predicted.items()
            ]
    return tuple(scores)


def _score(test: str, law: str, cells: Cells, predicted: np.ndarray) -> HeldOut:
    observed, chance = cells.discoveries / cells.runs, predicted.clip(1e-15, 1 - 1e-15)
    divergence = special.rel_entr(observed, chance) + special.rel_entr(1 - observed, 1 - chance)
    return HeldOut(
        test,
        law,
        ensemble_sizes=tuple(int(size) for size in np.unique(cells.members)),
        cells=len(observed),
        mse=float(np.mean((observed - predicted) ** 2)),
        deviance=float(np.mean(2 * cells.runs * divergence)),
    )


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
    elif not meets_ceiling(point, cells):
        notes.append(
            "No ensemble that was run is large enough to meet the ceiling. It is inferred from "
            "how discovery falls, and larger ensembles may pass it."
        )
    stuck = np.isclose(point, bounds(cells, len(point))).any(axis=0)
    if names := [symbol for symbol, at in zip(PARAMETERS.values(), stuck, strict=False) if at]:
        notes.append(
            f"The fit ended at the bound of {' and '.join(names)}, which the cells do not fix."
        )
    return notes


def _fit(cells: Cells) -> RefinedFit:
    cells, notes = fitted_cells(cells)
    try:
        points = candidates(cells)
    except Unidentified as reason:
        return RefinedFit("", "", cells=len(cells.runs), note=str(reason))
    point = points[0]
    fields: dict[str, Any] = {}
    for index, name in zip(range(len(point)), PARAMETERS, strict=False):
        fields[name] = float(natural(point)[index])
        fields[f"{name}_interval"] = parameter_interval(points, cells, index)
    fields |= quality(point, cells) | {"note": " ".join(notes + cautions(point, cells))}
    return RefinedFit("", "", **fields, held_out=held_out_scores(cells))


class Unidentified(Exception):
    """The cells cannot fix the law's parameters. The message says what they lack."""


def estimate(cells: Cells) -> np.ndarray:
    """The most likely point. It has a ceiling only if an F test finds one within the cells."""
    return candidates(cells)[0]


def candidates(cells: Cells) -> list[np.ndarray]:
    """The `estimate`, and then the best point with a ceiling, if one is suspected but not shown.

    A ceiling that goes unseen bends the other parameters, so intervals must allow for it.
    """
    _check_design(cells)
    plain, capped = (best_point(cells, n) for n in (WITHOUT_CEILING, WITH_CEILING))
    gain = likelihood.log_likelihood(capped, cells) - likelihood.log_likelihood(plain, cells)
    # The deviance falls by twice the gain, for two more parameters.
    f_ratio = max(gain, 0) / max(scatter(capped, cells), 1)
    p_value = special.fdtrc(2, len(cells.runs) - WITH_CEILING, f_ratio)
    in_range = likelihood.limit(capped, cells.hardness).min() < CEILING_IN_RANGE
    if in_range and p_value < CEILING_TEST_LEVEL:
        return [capped]
    _, information = likelihood.score_and_information(plain, cells)
    # Beyond this, the standard error of −log ψ is more than a factor of e.
    if np.linalg.inv(information + 1e-6 * np.eye(WITHOUT_CEILING))[0, 0] > 1:
        raise Unidentified(
            "These cells do not show the refined law how discovery falls with hardness. Give "
            "each ensemble size both easier and harder cells."
        )
    return [plain, capped] if in_range and p_value < SUSPICION_LEVEL else [plain]


def meets_ceiling(point: np.ndarray, cells: Cells) -> bool:
    """Whether, in some cell beyond the ceiling, the ensemble alone would almost surely discover."""
    alone = likelihood.probability(point[:WITHOUT_CEILING], cells)
    return bool(((alone > 0.9) & (likelihood.limit(point, cells.hardness) < 0.5)).any())


def _check_design(cells: Cells) -> None:
    count, sizes, depths = len(cells.runs), len(set(cells.members)), len(set(cells.hardness))
    if count < LEAST_CELLS or min(sizes, depths) < LEAST_LEVELS:
        raise Unidentified(
            f"The refined law needs {LEAST_CELLS} cells, over {LEAST_LEVELS} ensemble sizes above "
            f"1 and {LEAST_LEVELS} levels of hardness. This has {count}, over {sizes} and {depths}."
        )
    # Only where discovery is in doubt does a cell say where the curve lies, and not just its side.
    design = np.column_stack([np.ones(count), cells.hardness, np.log(cells.members)])
    doubtful = _in_doubt(cells)
    if doubtful.sum() <= WITHOUT_CEILING or np.linalg.matrix_rank(design[doubtful]) < 3:
        raise Unidentified(
            "The refined law needs four cells in which discovery is in doubt, at more than one "
            "ensemble size and hardness. Add seeds, or cells near the frontier."
        )


def _in_doubt(cells: Cells) -> np.ndarray:
    """Cells that are no harder than one with a discovery, nor easier than one with a failure."""
    found, failed = cells.discoveries > 0, cells.discoveries < cells.runs
    doubtful = np.zeros(len(found), dtype=bool)
    for size in np.unique(cells.members):
        hardest_found = cells.hardness[found & (cells.members <= size)].max(initial=-np.inf)
        easiest_failed = cells.hardness[failed & (cells.members >= size)].min(initial=np.inf)
        overlap = (easiest_failed <= cells.hardness) & (cells.hardness <= hardest_found)
        doubtful |= (cells.members == size) & overlap
    return doubtful
