"""How much more an estimate varies than it would with independent cells that obey the law."""

import numpy as np
from scipy import special

from leadline.analysis.laws import likelihood
from leadline.analysis.laws.likelihood import Cells
from leadline.analysis.runs.cells import seed_residuals
from leadline.analysis.stats.intervals import Z, student_factor
from leadline.analysis.stats.seeds import variance_inflation

MISFIT_LEVEL = 0.001


def seed_inflation(point: np.ndarray, cells: Cells, direction: np.ndarray) -> float:
    """From sharing seeds, for an estimate that moves as the score does along `direction`."""
    if cells.by_seed is None:
        return 1.0
    per_discovery, spreads = cell_errors(point, cells, direction)
    return variance_inflation(per_discovery[:, None] * seed_residuals(cells.by_seed), spreads)


def cell_errors(point: np.ndarray, cells: Cells, direction: np.ndarray) -> np.ndarray:
    """For each cell, how far a discovery moves such an estimate, and the standard error it adds."""
    found, missed = likelihood.slopes(point, cells)
    per_discovery, chance = direction @ (found - missed), _chance(point, cells)
    spreads = np.abs(per_discovery) * np.sqrt(cells.runs * chance * (1 - chance))
    return np.array([per_discovery, spreads])


def misfit_inflation(point: np.ndarray, cells: Cells) -> float:
    """From the cells' scatter about the law, with Student's allowance for estimating that."""
    allowance = (student_factor(np.array(_freedom(point, cells) + 1)) / Z) ** 2
    return float(max(scatter(point, cells) * allowance, 1))


def misfits(point: np.ndarray, cells: Cells) -> bool:
    """Whether the cells plainly scatter about the law by more than sampling explains.

    The estimate then depends on which cells were run, and no resampling of seeds shows that.
    """
    freedom = _freedom(point, cells)
    return bool(special.chdtrc(freedom, freedom * scatter(point, cells)) < MISFIT_LEVEL)


def scatter(point: np.ndarray, cells: Cells) -> float:
    """The counts' variance about the law, as a multiple of the binomial's.

    Unlike Pearson's dispersion, this ratio of sums is not swayed by one freak discovery.
    """
    chance = _chance(point, cells)
    squares = ((cells.discoveries - cells.runs * chance) ** 2).sum()
    ratio = squares / (cells.runs * chance * (1 - chance)).sum()
    return float(ratio * _informative_cells(point, cells) / _freedom(point, cells))


def _chance(point: np.ndarray, cells: Cells) -> np.ndarray:
    return likelihood.probability(point, cells).clip(1e-12, 1 - 1e-12)


def _informative_cells(point: np.ndarray, cells: Cells) -> float:
    """Kish's effective number of cells, when each is weighted by its variance."""
    chance = _chance(point, cells)
    variance = cells.runs * chance * (1 - chance)
    return float(variance.sum() ** 2 / (variance**2).sum())


def _freedom(point: np.ndarray, cells: Cells) -> float:
    return max(_informative_cells(point, cells) - len(point), 1)
