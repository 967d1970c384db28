"""Estimating the refined law: whether the cells fix it, and whether it has a ceiling."""

import numpy as np
from scipy import special

from leadline.analysis.laws import likelihood
from leadline.analysis.laws.excess import scatter
from leadline.analysis.laws.likelihood import WITH_CEILING, WITHOUT_CEILING, Cells
from leadline.analysis.laws.maximum import best_point

LEAST_CELLS, LEAST_LEVELS = 8, 3
CEILING_TEST_LEVEL = 0.01
# A ceiling that fails the test is still suspected if it gains more than chance does half the time.
SUSPICION_LEVEL = 0.5
# A factor that is still above this at the hardest cell only bends the curve: it is no ceiling.
CEILING_IN_RANGE = 0.75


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
