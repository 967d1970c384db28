"""Whether a table's first row names its columns, and naming them where it does not."""

import enum
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from leadline.errors import InputError
from leadline.tables.cells import holds_no_number, name_key

NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
_AMOUNT = re.compile(rf"[-($€£¥₹ ]*{NUMBER.pattern}[$€£¥₹%) ]*|(?i:[-+]?inf(inity)?)")
_ROWS_COMPARED = 500
_FEWEST_ROWS_FOR_A_RANGE = 5


class FirstRow(enum.Enum):
    NAMES = enum.auto()
    EITHER = enum.auto()
    DATA = enum.auto()


def classify(first: pd.Series, below: pd.DataFrame) -> FirstRow:
    """Compares each cell of the first row with some of those below it.

    A word above numbers makes a header. Numbers above numbers, beside words that recur in their
    own columns, make data. Much is left open: `country,2019,2020` and `smoker,married` are headers.
    """
    below = below.head(_ROWS_COMPARED)
    if _has_a_word_above_numbers(first, below):
        return FirstRow.NAMES
    numbers, recurring, novel, unique = [], 0, 0, 0
    for position, cell, values in _filled_columns(first, below):
        if _mostly_numbers(values):
            numbers.append(position)
        elif _shape(cell) in map(_shape, values):
            recurring += 1
        elif 2 * len(set(values)) > len(values):
            unique += 1
        else:
            novel += 1
    counted = _counts_up(first[numbers])
    if counted and any(_stands_apart(int(first[i]), below[i]) for i in numbers):
        return FirstRow.NAMES
    named = first[first != ""].tolist()
    # pandas numbers the columns of an array from 0.
    if all(map(NUMBER.fullmatch, named)) and named != [str(i) for i in range(len(named))]:
        return FirstRow.DATA
    if numbers and recurring and not (novel or unique or counted):
        return FirstRow.DATA
    return FirstRow.EITHER if len(numbers) + recurring > novel else FirstRow.NAMES


def _filled_columns(first: pd.Series, below: pd.DataFrame) -> Iterator[tuple[Any, str, list[str]]]:
    for position, cell in first[~holds_no_number(first)].items():
        if values := below[position][~holds_no_number(below[position])].tolist():
            yield position, cell, values


def _mostly_numbers(values: list[str]) -> bool:
    return 2 * sum(bool(_AMOUNT.fullmatch(value)) for value in values) > len(values)


def _has_a_word_above_numbers(first: pd.Series, below: pd.DataFrame) -> bool:
    """A word that recurs, as `auto` may among learning rates, is a value."""
    return any(
        not _AMOUNT.fullmatch(cell) and cell not in values and _mostly_numbers(values)
        for _, cell, values in _filled_columns(first, below)
    )


def _shape(text: str) -> str:
    """What dates, or codes such as A-17, have in common."""
    return re.sub(r"\d+", "0", text)


def _counts_up(cells: pd.Series) -> bool:
    whole = len(cells) > 1 and cells.str.fullmatch("[0-9]{1,9}").all()
    return whole and all(int(b) == int(a) + 1 for a, b in itertools.pairwise(cells))


def _stands_apart(number: int, cells: pd.Series) -> bool:
    """Whether it is far outside a column's range, or is whole where no other value is."""
    values = pd.to_numeric(cells.astype(object), errors="coerce").dropna()
    if len(values) < _FEWEST_ROWS_FOR_A_RANGE:
        return False
    low, high = values.min(), values.max()
    return bool((values % 1 != 0).all() or not 2 * low - high <= number <= 2 * high - low)


def no_header(first: pd.Series, option: str) -> str:
    """What to tell someone whose first row looks like data."""
    cells = [cell[:20] for cell in first if cell]
    shown = ", ".join(cells[:6]) + (", ..." if len(cells) > 6 else "")
    return (
        f"It seems to have no header: row {first.name} ({' '.join(shown.split())}) looks like "
        f"data. Add a header, or name every column in order with {option}. If that row is the "
        "header, give its own names there."
    )


def same_names(found: Iterable[str], given: Iterable[str]) -> bool:
    return {name_key(name) for name in found if name} == set(map(name_key, given))


def with_names(source: str, grid: pd.DataFrame, names: Sequence[str], option: str) -> pd.DataFrame:
    """All the rows of a file that has no header, but for its titles, under the names given."""
    used = grid.columns[grid.ne("").any()]
    # Empty columns may be named or not.
    columns = used if len(used) == len(names) else grid.columns[: used[-1] + 1]
    if len(columns) != len(names):
        raise InputError(
            f"{source} has {len(columns)} columns, but {option} gives {len(names)} names. "
            "Give one for each, in order."
        )
    grid = grid[columns]
    if len(names) > 2:
        titles = grid.iloc[:, 1:].eq("").all(axis=1) & ~grid.iloc[:, 0].str.contains(r"^[-+.\d]")
        grid = grid[~titles.astype(bool).cummin()]
    if len(grid) and _has_a_word_above_numbers(grid.iloc[0], grid.iloc[1:_ROWS_COMPARED]):
        raise InputError(
            f"{source} seems to have a header of its own, in row {grid.index[0]}. "
            f"Leave out {option}, or delete that row."
        )
    return grid.set_axis(list(names), axis=1)
