"""What a log shows about how it was made: its time, its units, its hindsight and its gaps.

Most tests rest on one fact. If the probabilities are right, then `(action == a) / probability` has
a mean of at most 1 among any rows that were told apart before the decision.
"""

import contextlib
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from leadline.analysis.stats.off_policy import Labels
from leadline.bandit.actions import Actions, Mask
from leadline.bandit.columns import kind_of, seconds_in
from leadline.bandit.history import Outcomes
from leadline.bandit.inputs import Column, Inputs
from leadline.envs.bandits.encoder import MAX_CATEGORIES
from leadline.errors import InputError
from leadline.tables.roles import PERSON, TIME, named

# The fewest rows or units from which anything is concluded, and the chance of a false alarm.
FEWEST, _LEVEL = 20, 0.001
_BINS = 16


class Units(NamedTuple):
    """Rows of a unit share a `column`, or else their context.

    `sticking` runs from 0, if each row's action was drawn afresh, to 1, if one draw served a unit.
    """

    labels: Labels
    column: str = ""
    sticking: float = 0


def came_afterwards(column: Column, rows: Outcomes) -> str:
    """Why a column must have been filled in after the decision, if it must."""
    codes, actions = _codes(column), len(np.unique(rows.actions))
    if not codes.any() or rows.rows < actions + FEWEST:
        return ""
    by_rule = (rows.probabilities == 1).all()
    if not by_rule and _joint([codes, rows.actions], rows.rows).max() < actions:
        return "each action has one value in it"
    marked, paid = (x != np.bincount(x).argmax() for x in (codes, _codes(rows.rewards)))
    # Where only one action ever pays, a column may well say for whom.
    for one, other in ((marked, paid), (paid, marked)) if len(set(rows.actions[paid])) > 1 else ():
        # Every row of one is a row of the other, which chance could not have done.
        if other.mean() <= 0.5 and other[one].all() and other.mean() ** one.sum() < 1e-9:
            return "it gives away which rows were rewarded"
    numbers = pd.DataFrame({"column": pd.Series(column).array, "reward": rows.rewards})
    copies = abs(numbers.corr(min_periods=FEWEST, numeric_only=True)["reward"].get("column", 0))
    return "it restates the reward" if copies > 0.995 else ""


def time_of(rows: Inputs, ignored: list[str], name: str | None) -> tuple[str, np.ndarray | None]:
    """The column that orders the decisions, and its values.

    By default it has a usual name, or holds dates, or counts the rows. Of several, one in the log's
    own order comes first, and then a usual name, and then the latest date.
    """
    if name is not None:
        return (name := rows.find(name), _times(rows, name)) if name else ("", None)
    found = {}
    for one, column in rows.columns.items():
        kind, usual = kind_of(column, one), bool(named([one], TIME))
        with contextlib.suppress(InputError):
            if usual or kind == "date" or (kind == "number" and one not in ignored):
                steps = np.diff(times := _times(rows, one))
                ordered = (steps >= 0).all() or (steps <= 0).all()
                counts = ordered and (steps % 1 == 0).all() and steps.all()
                if (usual or kind == "date" or counts) and np.isnan(times).mean() < 0.1:
                    rank = steps.any(), kind == "date" or usual, ordered, usual, np.nanmean(times)
                    found[rank] = one, times
    return found[max(found)] if found else ("", None)


def _times(rows: Inputs, name: str) -> np.ndarray:
    """Text such as `2025-W03` or `Week 3` is ordered by the numbers in it."""

    def by_digits(text: Any) -> float:
        return float("".join(part.zfill(2) for part in re.findall(r"\d+", str(text))))

    column, what = rows.columns[name], f"column {name!r}"
    if (kind := kind_of(column, name)) == "date":
        return np.asarray(seconds_in(rows, column, what, utc=True), float)
    if kind == "number":
        return np.asarray(rows.numbers(column, what), float)
    return np.asarray(rows.read(column, by_digits, what, "is not a time"), float)


def units_of(others: Inputs, context: Sequence[str], rows: Outcomes, name: str | None) -> Units:
    """By default: what the actions were drawn for, or else an ID, or else a repeated context."""
    if name:
        labels = _codes(others.columns[name := others.find(name)], apart=True)
        return Units(labels, name, _sticking(labels, rows))
    if name == "":
        return Units(np.arange(rows.rows))
    columns = {n: _codes(others.columns[n]) for n in context}
    codes = {n: _codes(column, apart=True) for n, column in others.columns.items()}
    codes[""] = _joint(list(columns.values()), rows.rows)
    fewest = max(FEWEST, 3 * len(np.unique(rows.actions)))
    found = [Units(x, n, _sticking(x, rows)) for n, x in codes.items() if x.max() + 1 >= fewest]

    def identifies(labels: Labels, name: str, sticking: float) -> bool:
        many = labels.max() >= MAX_CATEGORIES
        if not name:  # Contexts recur by chance as often as they do with each column shuffled.
            shuffled = list(map(np.random.default_rng(0).permutation, columns.values()))
            recur = _pairs(labels) > 2 * _pairs(_joint(shuffled, rows.rows)) + FEWEST
            return sticking > 0 or (many and recur)
        # Numbers identify someone if they settle another column, as an exact income does an age.
        first, second = _neighbours(labels)
        varied = (x for n, x in columns.items() if n != name and 3 * _pairs(x) < rows.rows**2)
        settles = len(first) >= FEWEST and any(np.mean(x[first] == x[second]) > 0.9 for x in varied)
        is_id = many and (settles or kind_of(others.columns[name], name) == "text")
        return len(first) > 0 and bool(is_id or named([name], PERSON))

    drawn, alone = [units for units in found if units.sticking > 0.85], Units(np.arange(rows.rows))
    found = drawn or [units for units in found if identifies(*units)] or [alone]
    return min(found, key=lambda u: (not named([u.column], PERSON), u.labels.max(), u.column))


def check_probabilities(contexts: Inputs, rows: Outcomes, actions: Actions, units: Units) -> None:
    """Refuses a log in which some rows got an action more often than their probabilities say."""
    design_effect = 1 + units.sticking * 2 * _pairs(units.labels) / rows.rows
    tests = len(actions) * _BINS * (len(contexts.columns) + 1)
    limit = -special.ndtri(_LEVEL / tests) * np.sqrt(design_effect)
    if (excess := _excess(np.zeros(rows.rows, int), rows)).max() > limit:
        raise InputError(
            f"The action {actions.names[excess.argmax()]!r} was taken more often than its "
            "probabilities allow. Correct them. If rows were sampled or filtered, name a weight, "
            "and if one draw served many rows, a group."
        )
    excesses = {name: _excess(_bins(column), rows) for name, column in contexts.columns.items()}
    if suspects := [repr(name) for name, excess in excesses.items() if excess.max() > limit]:
        raise InputError(
            f"The action is better predicted by {', '.join(suspects)} than by the logged "
            "probability. Ignore such a column if it was filled in after the decision, and name it "
            "as the group if one draw served all its rows. Otherwise the probabilities are wrong."
        )


def possible(contexts: Inputs, rows: Outcomes, actions: int) -> Mask:
    """False where the probabilities of other actions leave no chance for this one."""
    chance, slack = np.ones((rows.rows, actions), bool), 1 - rows.probabilities
    # Not one exception is to be expected among all the rows that are as sure as this.
    certain = (slack < 0.002) & (slack * np.sort(slack).searchsorted(slack, "right") < 1)
    chance[certain] = np.eye(actions, dtype=bool)[rows.actions[certain]]
    for bins in map(_bins, [rows.probabilities, *contexts.columns.values()]):
        tried = np.zeros((_BINS, actions), int)
        np.add.at(tried, (bins[~certain], rows.actions[~certain]), 1)
        for label in np.flatnonzero((tried.sum(axis=1) >= FEWEST) & ~tried.all(axis=1)):
            at = ~certain & (bins == label)
            stated = pd.Series(rows.probabilities[at]).groupby(rows.actions[at]).agg(["min", "max"])
            if np.allclose(stated.sum(), 1, atol=0.001):
                chance[at] &= tried[label] > 0
    return chance


def _excess(bins: Labels, rows: Outcomes) -> np.ndarray:
    """For each action, the highest standard score of its mean's excess over 1 in any bin."""
    shape = bins.max() + 1, rows.actions.max() + 1
    weights, inverse = rows.weights, 1 / rows.probabilities

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(bins * shape[1] + rows.actions, values, np.prod(shape)).reshape(shape)

    # A twentieth is allowed for probabilities that were rounded.
    excess = total(weights * inverse) - 1.05 * np.bincount(bins, weights)[:, None]
    expected = total(weights**2 * inverse * (inverse - 1))
    observed = total(weights**2 * inverse * (inverse - 2)) + np.bincount(bins, weights**2)[:, None]
    return (excess / np.sqrt(np.maximum(expected, observed) + 1e-9)).max(axis=0)


def _sticking(labels: Labels, rows: Outcomes) -> float:
    first, second = _neighbours(labels)
    same, chance = rows.actions[first] == rows.actions[second], rows.probabilities[second]
    surprise = same / (chance := np.maximum(chance, 0.05)) - 1
    beyond_chance = surprise.sum() > 4 * np.sqrt(np.maximum(surprise**2, (1 - chance) * same).sum())
    return float(surprise.sum() / (1 / chance - 1).sum()) if beyond_chance else 0.0


def _neighbours(labels: Labels) -> tuple[Labels, Labels]:
    """Pairs of rows that have one label, each row with the next in a random order."""
    order = np.random.default_rng(0).permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    paired = np.diff(labels[order]) == 0
    return order[:-1][paired], order[1:][paired]


def _codes(column: Any, apart: bool = False) -> Labels:
    """A label for each value. If `apart`, each empty cell has one to itself."""
    series = pd.Series(column)
    series = series.map(str, na_action="ignore") if series.dtype == object else series
    codes, distinct = pd.factorize(series.mask(series.isin([""])), use_na_sentinel=apart)
    codes[codes < 0] = len(distinct) + np.arange((codes < 0).sum())
    return codes


def _bins(column: Any) -> Labels:
    """Quantiles of a column of many numbers or dates, and otherwise its commonest values."""
    codes, series = _codes(column), pd.Series(column)
    if codes.max() >= _BINS and series.dtype.kind in "iufM":
        return (series.rank(method="min", pct=True).fillna(2) * 6).to_numpy(int)
    return np.argsort(np.argsort(-np.bincount(codes)))[codes].clip(max=_BINS - 1)


def _joint(columns: Sequence[Labels], rows: int) -> Labels:
    labels = np.zeros(rows, np.int64)
    for column in columns:
        labels = pd.factorize(labels * rows + column)[0]
    return labels


def _pairs(labels: Labels) -> int:
    sizes = np.bincount(labels)
    return int(sizes @ (sizes - 1) // 2)
