"""Finding where an action's rewards changed, from the model's errors in their order of arrival."""

import numpy as np
from jaxtyping import Bool, Float

from leadline.bandit.columns import Columns
from leadline.bandit.history import Outcomes

# The negative log of the chance that noise alone would make the change.
_CERTAIN = 12
_SURPRISES = 15


def later_rows(new: Outcomes, columns: Columns) -> Bool[np.ndarray, " row"]:
    """A batch comes after the last. Its rows may be in any order, unless their dates show one."""
    later = np.arange(new.rows) == 0
    for name, values in zip(columns.numeric, new.contexts.numbers.T, strict=True):
        if columns.kinds[name] == "date" and ((steps := np.diff(values)) >= 0).all():
            later[1:] |= steps > 0
    return later


def with_surprise(surprises: tuple[float, ...], rows: Outcomes, new: int) -> tuple[float, ...]:
    """Adds the standard score of the `new` last rows' errors."""
    errors = rows.weights * rows.errors
    score = (errors[-new:] - errors.mean()).sum() / (np.sqrt(new) * errors.std() or 1)
    return (*(surprises or (0.0,) * _SURPRISES)[1:], float(score))


def changes(
    rows: Outcomes, actions: int, surprises: tuple[float, ...]
) -> tuple[Float[np.ndarray, " action"], Bool[np.ndarray, " row"]]:
    """The evidence that each action has risen, and the rows from before a certain change."""
    rise, outdated = np.zeros(actions), np.zeros(rows.rows, bool)
    if _arrive_by_outcome(rows.rewards):
        return rise, outdated
    # Good and bad days make all batches differ, and a change does not. The median of a squared
    # difference of two standard scores is 0.91, and seldom twice that among so many.
    dispersion = max(np.median(np.diff(surprises) ** 2) / 1.8, 1)
    errors, periods = rows.weights * rows.errors, rows.later.cumsum()
    taken = np.split(np.argsort(rows.actions, kind="stable"), np.bincount(rows.actions).cumsum())
    for at in (at for at in taken if len(at) > 1):
        evidence, shifts = _evidence(errors[at], 1 + (dispersion - 1) * len(at) / rows.rows)
        evidence *= np.diff(periods[at]) > 0
        rise[rows.actions[at[0]]] = (evidence * (shifts > 0)).max()
        if evidence[best := evidence.argmax()] > _CERTAIN:
            outdated |= _before_shift(rows, errors, periods < periods[at[best + 1]], shifts[best])
            outdated[at[: best + 1]] = True
    return rise, outdated


def _evidence(errors: np.ndarray, dispersion: float) -> tuple[np.ndarray, np.ndarray]:
    """For a change after each row but the last: its evidence, and how far the mean moved.

    The evidence is the exponent of Bennett's inequality, which a few rare rewards cannot fool.
    """
    errors, before = errors - errors.mean(), np.arange(1, len(errors))
    excess, sizes = -errors.cumsum()[:-1], before * (len(errors) - before) / len(errors)
    variance = dispersion * errors.var() * sizes + 1e-12
    upward = (excess > 0) == (2 * before > len(errors))
    jump = np.where(upward, errors.max(), -errors.min()) + 1e-6
    ratio = jump * np.abs(excess) / variance
    return variance / jump**2 * ((1 + ratio) * np.log1p(ratio) - ratio), excess / sizes


def _before_shift(
    rows: Outcomes, errors: np.ndarray, earlier: np.ndarray, shift: float
) -> np.ndarray:
    """The `earlier` rows of each action that seems to have moved by `shift` too, and not by 0."""
    sums, counts = (
        np.array([np.bincount(rows.actions, values * side) for side in (earlier, ~earlier)])
        for values in (errors, 1)
    )
    means = sums / np.maximum(counts, 1)
    moved = ((means[1] - means[0]) / shift > 0.5) & (counts[1] * shift**2 > errors.var())
    return earlier & moved[rows.actions]


def _arrive_by_outcome(rewards: np.ndarray) -> bool:
    """Whether rare rewards come in a run, as when clicks are given at once and zeros overnight."""
    paid = rewards > rewards.min()
    if not 0 < (share := paid.mean()) < 0.5:
        return False
    runs = np.diff(np.flatnonzero(~paid), prepend=-1, append=len(paid)) - 1
    return bool(min(share ** runs[-1], len(paid) * share ** runs.max()) < 1e-4)
