"""How well each law predicts ensemble sizes to which it was not fitted."""

import contextlib
from dataclasses import dataclass

import numpy as np
from scipy import special

from leadline.analysis.laws.identification import Unidentified, estimate
from leadline.analysis.laws.law import BEST_OF_K, REFINED
from leadline.analysis.laws.likelihood import INDEPENDENT, Cells, probability
from leadline.analysis.laws.maximum import best_point

EACH_SIZE, LARGEST_SIZES = "each size in turn", "the largest sizes"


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
    """Leaves out each ensemble size in turn, and then the largest third of them together.

    The whole fit is repeated each time, the test for a ceiling included. Sizes without which the
    refined law cannot be fitted are scored for neither law.
    """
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
