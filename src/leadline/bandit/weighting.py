"""How much each row of someone else's log counts.

A log may have favoured an action when, or where, something that it does not record raised the
rewards. Weights of 1 / probability undo that, but add noise, so they must be cheap or needed.
"""

import numpy as np
from scipy import special

from leadline.bandit.history import Outcomes

# No row's inverse probability counts for more than this many times its action's mean.
_HEAVIEST = 20
_LEVEL = 0.001


def weights_of(rows: Outcomes) -> tuple[np.ndarray, np.ndarray]:
    """Without the probabilities and with them. An action's sum to its effective sample size."""

    def scaled(weights: np.ndarray) -> np.ndarray:
        return weights * _sums(rows, weights) / _sums(rows, weights**2)

    return scaled(rows.weights), scaled(rows.weights * _inverse_probabilities(rows))


def costs_little(plain: np.ndarray, corrected: np.ndarray) -> bool:
    return bool(corrected.sum() >= 0.7 * plain.sum())


def is_confounded(rows: Outcomes) -> bool:
    """Hausman's test: whether weighting would move the actions' mean errors by more than chance."""
    errors = rows.errors - _sums(rows, rows.weights * rows.errors) / _sums(rows, rows.weights)
    moves = rows.weights * (_inverse_probabilities(rows) - 1) * errors
    move, variance = np.bincount(rows.actions, moves), np.bincount(rows.actions, moves**2)
    squares = move[variance > 0] ** 2 / variance[variance > 0]
    return bool(special.chdtrc(len(squares), squares.sum()) < _LEVEL)


def _inverse_probabilities(rows: Outcomes) -> np.ndarray:
    """Over their mean for the action, which is also what a row without one gets."""
    inverse, stated = 1 / rows.probabilities, rows.weights * ~np.isnan(rows.probabilities)
    total = _sums(rows, stated * np.nan_to_num(inverse))
    relative = inverse * _sums(rows, stated) / np.where(total > 0, total, 1)
    return np.nan_to_num(relative, nan=1).clip(max=_HEAVIEST)


def _sums(rows: Outcomes, values: np.ndarray) -> np.ndarray:
    """For each row, the sum over the rows of its action."""
    return np.bincount(rows.actions, values)[rows.actions]
