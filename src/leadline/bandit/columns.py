"""Which columns a bandit reads, and whether each holds numbers, dates or text."""

import dataclasses
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Shaped

from leadline.bandit.dates import seconds
from leadline.bandit.inputs import MAX_NUMBER, Column, Inputs
from leadline.errors import InputError
from leadline.tables import cells
from leadline.tables.cells import name_key
from leadline.tables.table import Table

MAX_COLUMNS = 1000
Kind = Literal["number", "date", "text"]
Note = Callable[[str], None]

_ROWS_JUDGED = 2000
_OTHER_DATE = re.compile(
    r"(\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d{4}[/.]\d\d?[/.]\d\d?"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9}\.? \d\d?, \d{4})\b.*"
)
_NOT_A_NUMBER = "is not a number. If the column holds categories, name it in a new bandit's `text`"


class Contexts(NamedTuple):
    """Contexts once read: numbers and dates with NaN for gaps, and words with None."""

    numbers: Float[np.ndarray, "row column"]
    words: Shaped[np.ndarray, "row column"]

    def at(self, rows: Any) -> "Contexts":
        return Contexts(self.numbers[rows], self.words[rows])


@dataclasses.dataclass(frozen=True)
class Columns:
    """A column's kind is settled by the first values learnt from it, unless `text` names it."""

    kinds: dict[str, Kind]
    text: tuple[str, ...] = ()

    @functools.cached_property
    def numeric(self) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind != "text"]

    @functools.cached_property
    def verbal(self) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind == "text"]

    def including(self, rows: Inputs, note: Note) -> "Columns":
        """With any new columns of these rows that hold a value."""
        new = self._others(rows)
        if not new:
            return self
        if (count := len(self.kinds) + len(new)) > MAX_COLUMNS:
            raise InputError(
                f"That makes {count:,} columns of context, over the limit of {MAX_COLUMNS:,}. "
                "Keep fewer."
            )
        if not self.kinds and not rows.sparse:
            for name in self.text:
                rows.find(name)
        kinds, text = dict(self.kinds), set(map(name_key, self.text))
        for name in new:
            kind = "text" if name_key(name) in text else _kind(rows.columns[name], name, note)
            if kind and self.kinds:
                note(f"Column {name!r} is new. Earlier rows count as having a gap there.")
            kinds |= {name: kind} if kind else {}
        return Columns(kinds, self.text) if kinds != self.kinds else self

    def read(self, rows: Inputs, note: Note) -> Contexts:
        found = {name: self._column(rows, name, note) for name in self.kinds}
        for name in self._others(rows) if self.kinds else ():
            note(f"Column {name!r} is passed over, since no value in it has been learnt from.")
        numbers = np.empty((len(rows), len(self.numeric)))
        for position, name in enumerate(self.numeric):
            column, what = found[name], f"column {name!r}"
            if self.kinds[name] == "date":
                numbers[:, position] = _seconds(rows, column, what)
            else:
                numbers[:, position] = rows.numbers(column, what, _NOT_A_NUMBER)
        for position in np.flatnonzero((np.abs(numbers) > MAX_NUMBER).any(axis=0)).tolist():
            name = self.numeric[position]
            rows.refuse_huge(numbers[:, position], found[name], f"column {name!r}")
        words = np.empty((len(rows), len(self.verbal)), object)
        for position, name in enumerate(self.verbal):
            reason = "is not a single value. For several rows, give a DataFrame"
            words[:, position] = rows.read(found[name], cells.word, f"column {name!r}", reason)
        return Contexts(numbers, words)

    def _others(self, rows: Inputs) -> list[str]:
        others = [name for name in rows.columns if name not in self.kinds]
        matched = {rows.match(name) for name in self.kinds} if others else ()
        return [name for name in others if name not in matched]

    def _column(self, rows: Inputs, name: str, note: Note) -> Column:
        if (found := rows.match(name)) is not None:
            return rows.columns[found]
        if not rows.sparse and len(rows):
            raise InputError(
                f"{rows.source or 'The table'} has no column {name!r}, which the bandit has learnt "
                "from. Add it, even if it is empty."
            )
        note(f"A row has no {name!r}, which counts as a gap.")
        return [None] * len(rows)


def _seconds(rows: Inputs, column: Column, what: str) -> Any:
    if isinstance(column, pd.Series) and column.dtype.kind == "M":
        local = column.dt.tz_localize(None).to_numpy("datetime64[s]")
        return np.where(np.isnat(local), np.nan, local.astype(np.int64))
    return rows.read(column, seconds, what, "is not a date such as 2025-03-31 14:00")


def _kind(column: Column, name: str, note: Note) -> Kind | None:
    """None if it holds only gaps."""
    column = pd.Series(column, dtype=object) if isinstance(column, list) else column
    filled = column[column.notna()]
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "text"
    if column.dtype.kind in "biufmM":
        return None if filled.empty else "date" if column.dtype.kind == "M" else "number"
    filled = filled[~cells.holds_no_number(filled.map(str).astype(cells.TEXT).str.strip())]
    sample = filled.iloc[:: len(filled) // _ROWS_JUDGED + 1].tolist()
    if not sample:
        return None
    if 2 * _count_read(sample, seconds) > len(sample):
        return "date"
    texts = [value for value in sample if isinstance(value, str)]
    if 2 * sum(bool(_OTHER_DATE.fullmatch(text)) for text in texts) > len(sample):
        note(f"Column {name!r} is read as text. To have dates read, write them as 2025-03-31.")
    if not texts:
        return "number" if _count_read(sample, cells.number) else "text"
    frame = pd.DataFrame({"cells": pd.Series(sample, dtype=object)})
    return "number" if Table.from_frame(frame).is_numeric("cells") else "text"


def _count_read(sample: Sequence[Any], reader: Callable[[Any], float]) -> int:
    def reads(value: Any) -> bool:
        try:
            reader(value)
        except ValueError:
            return False
        return True

    return sum(map(reads, sample))
