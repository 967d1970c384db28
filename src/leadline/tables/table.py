"""A table's columns by name, with every bad value traced to its row and column."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from leadline.errors import InputError, unknown
from leadline.tables import cells as spelling
from leadline.tables.cells import TEXT, name_key
from leadline.tables.header import same_names

# Text in at most this share of a column of numbers is a slip; more of it is a set of choices.
_STRAY_SHARE = 0.2
_TWO_READINGS = (
    "could have a decimal mark or a thousands separator. Save the table with commas between "
    "cells, decimal points and no thousands separators"
)
# As a number, it would lose its leading zeros or its last digits.
_CODE = r"0\d+|\d{16,}"
_NO_NAME = re.compile(r"(Unnamed: \d+)?")


class Table:
    """Columns are judged when they are asked for, so a fault in an unused one does no harm."""

    def __init__(
        self, source: str, cells: pd.DataFrame, delimiter: str = ",", doubt: str = ""
    ) -> None:
        """`cells` holds numbers or trimmed text, and is indexed by the row numbers to report.

        `doubt` says, where it is so, that the row taken for the header may be data. Unnamed columns
        before the first name are set aside as `leading`.
        """
        if not len(cells):
            raise InputError(f"{source} has no rows of data.")
        self.source, self.doubt = source, doubt
        self.rows: np.ndarray = cells.index.to_numpy()
        try:
            self._cells, self.leading = _named_columns(source, cells)
        except InputError as error:
            raise InputError(f"{source}: {doubt}" if doubt else str(error)) from None
        text = {name: c for name, c in self._cells.items() if c.dtype == TEXT}
        self._values, self._unsure = spelling.read_numbers(text, delimiter)
        for name in self._cells.keys() - text.keys():
            self._values[name] = self._cells[name].to_numpy(float, na_value=np.nan)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, source: str = "The table") -> Self:
        """An index becomes a column, unless it only counts. Rows count from 1."""
        levels = ["" if name is None else name for name in frame.index.names]
        if levels != [""] or not isinstance(frame.index, pd.RangeIndex):
            index = frame.index.to_frame(index=False).set_axis(levels, axis=1)
            index = index.loc[:, [name not in frame for name in levels]].sort_index(axis=1)
            frame = pd.concat([index, frame.reset_index(drop=True)], axis=1)
        columns = {i: _as_cells(column).array for i, (_, column) in enumerate(frame.items())}
        cells = pd.DataFrame(columns, index=range(1, len(frame) + 1))
        filled = (cells.notna() & (cells != "")).loc[:, frame.columns != ""]
        cells = cells[filled.any(axis=1).astype(bool)]
        return cls(source, cells.set_axis([str(name).strip() for name in frame], axis=1))

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        """A table of one row, which may be all empty cells."""
        columns = {str(name).strip(): _as_cells(pd.Series([row[name]])) for name in dict(row)}
        return cls("The row", pd.DataFrame(columns, index=[0]).set_axis([1]))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def columns(self) -> list[str]:
        return list(self._cells)

    def already_named(self, columns: Sequence[str], option: str) -> Self:
        """This table, if any `columns` that were given only repeat its own names."""
        if columns and not same_names(self.columns, columns):
            raise InputError(f"{self.source} names its own columns. Leave out {option}.")
        return self

    def has(self, name: str) -> bool:
        return bool(self._matches(name))

    def find(self, name: str) -> str:
        """The column that a name stands for, whatever its case, spaces, hyphens and underscores."""
        matches = self._matches(name)
        if not matches and self.doubt:
            raise InputError(f"{self.source} has no column {name!r}. {self.doubt}")
        if not matches:
            raise InputError(f"{self.source}: {unknown('column', name, self._cells)}")
        if len(matches) > 1:
            raise InputError(
                f"{self.source}: {name!r} could be column {matches[0]!r} or {matches[1]!r}. "
                "Spell it exactly, or rename one."
            )
        return matches[0]

    def is_numeric(self, name: str) -> bool:
        """Whether a column holds numbers, but for gaps and a stray value or few. IDs are text."""
        name = self.find(name)
        cells = self._cells[name]
        codes = cells.dtype.kind != "f" and cells.astype(TEXT).str.fullmatch(_CODE).any()
        if codes or spelling.names_ids(name):
            return False
        numbers = np.count_nonzero(~np.isnan(self._values[name]))
        others = np.count_nonzero(self._not_numbers(name))
        return bool(numbers > others and others <= max(1, _STRAY_SHARE * (numbers + others)))

    def column(self, name: str) -> pd.Series:
        """Numbers (integers if all are whole) or text, with empty cells missing."""
        name = self.find(name)
        if not self.is_numeric(name):
            return pd.Series(self.texts(name, allow_empty=True), name=name)
        values = self._checked_numbers(name)
        return pd.Series(values.astype(np.int64) if _is_whole(values).all() else values, name=name)

    def verbatim(self, name: str) -> pd.Series:
        """The cells as they were typed, but trimmed."""
        return self._cells[self.find(name)].astype(TEXT).fillna("").reset_index(drop=True)

    def as_given(self, name: str) -> pd.Series:
        """Text as it was typed, or the numbers of a column that was stored as numbers."""
        return self._cells[self.find(name)]

    def setting(self, name: str) -> pd.Series:
        """Like `column`, but lists of widths such as 64,64 and 128,128 stay text."""
        cells = self.verbatim(name)
        filled = cells[cells != ""]
        if filled.str.fullmatch(r"\d+(,\d+)*").all() and filled.str.contains(",").any():
            unreadable = self._not_numbers(self.find(name)).any()
            if unreadable or spelling.name_key(name).endswith("hiddensizes"):
                return cells.astype(object).where(cells != "", None)
        return self.column(name) if self.is_numeric(name) else pd.Series(self.choices(name))

    def choices(self, name: str) -> np.ndarray:
        """A setting's values as text, in which a number has one spelling: 0.10 is '0.1'."""
        values = self._values[self.find(name)]
        spelt = np.array(list(map(spelling.spell, values.tolist())), object)
        return np.where(np.abs(values) < 2**53, spelt, self.texts(name, allow_empty=True))

    def numbers(self, name: str, whole: bool = False, allow_empty: bool = False) -> np.ndarray:
        """Finite float64, or int64 if `whole`. With empty cells allowed, floats with NaN."""
        name = self.find(name)
        values = self._checked_numbers(name)
        empty = np.isnan(values)
        self.refuse(name, np.isinf(values), "is not a finite number")
        if not allow_empty:
            self.refuse(name, empty, "is not a number")
        if whole:
            self.refuse(name, ~empty & ~_is_whole(values), "is not a whole number")
        return values.astype(np.int64 if whole and not allow_empty else float)

    def texts(self, name: str, allow_empty: bool = False) -> np.ndarray:
        """Names as they were typed, with None for empty cells if allowed."""
        cells = self.verbatim(name)
        if self._cells[self.find(name)].dtype.kind == "f":
            cells = cells.str.removesuffix(".0")
        texts = spelling.words(cells).to_numpy(object, na_value=None)
        if not allow_empty:
            self.refuse(name, pd.isna(texts), "stands for a missing value")
        return texts

    def refuse(self, name: str, bad: np.ndarray, reason: str) -> None:
        """Raises for the first of the `bad` rows, if any. `reason` reads on from the value."""
        if not bad.any():
            return
        name, at, count = self.find(name), int(np.argmax(bad)), np.count_nonzero(bad)
        cell = self._cells[name].iloc[at]
        empty = pd.isna(cell) or cell == ""
        fault = "the cell is empty" if empty else f"{str(cell)[:60]!r} {reason}"
        more = f" That goes for {count:,} rows in all." if count > 1 else ""
        raise InputError(f"{self.source}, row {self.rows[at]}, column {name!r}: {fault}.{more}")

    def _matches(self, name: str) -> list[str]:
        if name in self._cells:
            return [name]
        return [column for column in self._cells if name_key(column) == name_key(name)]

    def _not_numbers(self, name: str) -> np.ndarray:
        cells, unread = self._cells[name], np.isnan(self._values[name])
        if cells.dtype != TEXT or not unread.any():
            return np.zeros_like(unread)
        return unread & ~spelling.holds_no_number(cells)

    def _checked_numbers(self, name: str) -> np.ndarray:
        self.refuse(name, self._not_numbers(name), "is not a number")
        if name in self._unsure:
            self.refuse(name, self._unsure[name], _TWO_READINGS)
        return self._values[name]


def _is_whole(values: np.ndarray) -> np.ndarray:
    return (values == np.floor(values)) & (np.abs(values) <= 2**53)


def _as_cells(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "iuf":
        return column
    return spelling.tidy_column(column.astype(object).map(_text, na_action="ignore").astype(TEXT))


def _text(value: Any) -> str:
    """A list is written with bars between its items."""
    return "|".join(map(str, value)) if isinstance(value, list | np.ndarray) else str(value)


def _numbers_rows(column: pd.Series) -> bool:
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    return bool(numbers[0] >= 0 and (np.diff(numbers) > 0).all() and _is_whole(numbers).all())


def _named_columns(source: str, cells: pd.DataFrame) -> tuple[dict[str, pd.Series], list]:
    """And the unnamed ones before them. Later ones may only be empty, or number the rows."""
    named: dict[str, pd.Series] = {}
    leading = []
    for position, (name, column) in enumerate(cells.items(), start=1):
        if name in named:
            raise InputError(f"{source} has two columns named {name!r}. Rename one.")
        if not _NO_NAME.fullmatch(name):
            named[name] = column.reset_index(drop=True)
            continue
        values = column[column.notna() & (column != "")]
        if len(values) and not named:
            leading.append(column.rename(name))
        elif len(values) and not _numbers_rows(column):
            raise InputError(
                f"{source}, row {values.index[0]}, column {position}: {str(values.iloc[0])[:60]!r} "
                "has no header above it. Name the column, or put quotes around values that "
                "contain the delimiter."
            )
    if not named:
        raise InputError(f"{source} has no named columns. Add a header row.")
    return named, leading
