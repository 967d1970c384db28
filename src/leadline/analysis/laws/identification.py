"""Estimating the refined law: whether the cells fix it, its ceiling, and its uncertainty."""

import numpy as np
from scipy import special

from leadline.analysis.laws import likelihood
from leadline.analysis.laws.likelihood import WITH_CEILING, WITHOUT_CEILING, Cells
from leadline.analysis.laws.maximum import best_point, refit

LEAST_CELLS, LEAST_LEVELS = 8, 3
DRAWS = 1000
CEILING_TEST_LEVEL = 0.01
# A factor that is still above this at the hardest cell only bends the curve: it is no ceiling.
CEILING_IN_RANGE = 0.75


class Unidentified(Exception):
    """The cells cannot fix the law's parameters. The message says what they lack."""


def estimate(cells: Cells) -> np.ndarray:
    """The most likely point. It has a ceiling only if an F test finds one within the cells."""
    _check_design(cells)
    plain, capped = (best_point(cells, n) for n in (WITHOUT_CEILING, WITH_CEILING))
    gain = likelihood.log_likelihood(capped, cells) - likelihood.log_likelihood(plain, cells)
    # The deviance falls by twice the gain, for two more parameters.
    f_ratio = max(gain, 0) / _scatter(capped, cells)
    needed = special.fdtrc(2, len(cells.runs) - WITH_CEILING, f_ratio) < CEILING_TEST_LEVEL
    if needed and likelihood.limit(capped, cells.hardness).min() < CEILING_IN_RANGE:
        return capped
    _, information = likelihood.score_and_information(plain, cells)
    # Beyond this, the standard error of −log ψ is more than a factor of e.
    if np.linalg.inv(information + 1e-6 * np.eye(WITHOUT_CEILING))[0, 0] > 1:
        raise Unidentified(
            "These cells do not show the refined law how discovery falls with hardness. Give "
            "each ensemble size both easier and harder cells."
        )
    return plain


def meets_ceiling(point: np.ndarray, cells: Cells) -> bool:
    """Whether, in some cell beyond the ceiling, the ensemble alone would almost surely discover."""
    alone = likelihood.probability(point[:WITHOUT_CEILING], cells)
    return bool(((alone > 0.9) & (likelihood.limit(point, cells.hardness) < 0.5)).any())


def draws(point: np.ndarray, cells: Cells) -> np.ndarray:
    """Refits to counts simulated from the fit, with as much scatter as the real ones have."""
    rng = np.random.default_rng(0)
    chance = likelihood.probability(point, cells).clip(1e-12, 1 - 1e-12)
    # The scatter is itself estimated, so it varies between draws as it does for Student's t.
    freedom = max(_informative_cells(chance, cells) - len(point), 1)
    scatter = _scatter(point, cells, least=0) * freedom / rng.chisquare(freedom, (DRAWS, 1))
    # A beta-binomial count has 1 + (runs − 1) × correlation times the binomial variance.
    correlation = np.clip((scatter - 1) / np.maximum(cells.runs - 1, 1), 1e-9, 0.9)
    weight = 1 / correlation - 1
    found = rng.binomial(cells.runs.astype(int), rng.beta(chance * weight, (1 - chance) * weight))
    return refit(point, cells._replace(discoveries=found))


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


def _scatter(point: np.ndarray, cells: Cells, least: float = 1) -> float:
    """The counts' variance about the law, as a multiple of the binomial's.

    Unlike Pearson's dispersion, this ratio of sums is not swayed by one freak discovery.
    """
    chance = likelihood.probability(point, cells).clip(1e-12, 1 - 1e-12)
    squares = ((cells.discoveries - cells.runs * chance) ** 2).sum()
    count = _informative_cells(chance, cells)
    ratio = squares / (cells.runs * chance * (1 - chance)).sum()
    return max(least, ratio * count / max(count - len(point), 1))


def _informative_cells(chance: np.ndarray, cells: Cells) -> float:
    """Kish's effective number of cells, when each is weighted by its variance."""
    variance = cells.runs * chance * (1 - chance)
    return float(variance.sum() ** 2 / (variance**2).sum())
