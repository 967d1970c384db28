"""Which columns a bandit reads, and whether each holds numbers, dates, text or tags."""

import dataclasses
import datetime
import functools
import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Shaped

from leadline.bandit import dates
from leadline.bandit.inputs import MAX_NUMBER, SEPARATOR, Column, Inputs
from leadline.errors import InputError
from leadline.tables import cells
from leadline.tables.cells import name_key
from leadline.tables.table import Table

MAX_COLUMNS = 1000
Kind = Literal["number", "date", "text", "tags"]

_ROWS_JUDGED = 2000
_PRINTED_LIST = re.compile(r"\[(.*)\]")
_NOT_A_DATE = (
    "is not a date, or nothing in the column shows whether its day or its month comes first. "
    "Write it as 2025-03-31"
)
_NOT_A_NUMBER = "is not a number. If the column holds categories, name it in a new bandit's `text`"


class Contexts(NamedTuple):
    """Contexts once read: numbers and dates with NaN for gaps, and words with None.

    A list of tags is one word, with bars between them.
    """

    numbers: Float[np.ndarray, "row column"]
    words: Shaped[np.ndarray, "row column"]

    @staticmethod
    def none(rows: int = 0) -> "Contexts":
        return Contexts(np.empty((rows, 0)), np.empty((rows, 0), object))

    def at(self, rows: Any) -> "Contexts":
        return Contexts(self.numbers[rows], self.words[rows])

    def widened(self, columns: "Columns") -> "Contexts":
        """With gaps in the columns that came later."""
        numbers = np.full((len(self.numbers), len(columns.numeric)), np.nan)
        words = np.full((len(self.words), len(columns.verbal)), None)
        for wide, narrow in zip((numbers, words), self, strict=True):
            wide[:, : narrow.shape[1]] = narrow
        return Contexts(numbers, words)


@dataclasses.dataclass(frozen=True)
class Columns:
    """A column's kind is settled by the first values learnt from it, unless `text` names it.

    `day_first` is what a column's dates have shown. A bandit from format 1 spells words `loose`ly.
    """

    kinds: dict[str, Kind]
    text: tuple[str, ...] = ()
    day_first: dict[str, bool | None] = dataclasses.field(default_factory=dict)
    loose: bool = False

    @functools.cached_property
    def numeric(self) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind in ("number", "date")]

    @functools.cached_property
    def verbal(self) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind in ("text", "tags")]

    def including(self, rows: Inputs) -> "Columns":
        """With any new columns of these rows that hold a value."""
        matched = set(map(rows.match, self.kinds))
        if not (new := [name for name in rows.columns if name not in matched]):
            return self
        if (count := len(self.kinds) + len(new)) > MAX_COLUMNS:
            raise InputError(
                f"That makes {count:,} columns of context, over the limit of {MAX_COLUMNS:,}. "
                "Keep fewer."
            )
        if not self.kinds and not rows.keys:
            for name in self.text:
                rows.find(name)
        kinds, orders, text = dict(self.kinds), dict(self.day_first), set(map(name_key, self.text))
        for name in new:
            kind = "text" if name_key(name) in text else kind_of(rows.columns[name], name)
            kinds |= {name: kind} if kind else {}
            orders |= {name: dates.shows_day_first(rows.columns[name])} if kind == "date" else {}
        return dataclasses.replace(self, kinds=kinds, day_first=orders)

    def read(self, rows: Inputs) -> Contexts:
        found = {name: _column(rows, name) for name in self.kinds}
        numbers = np.empty((len(rows), len(self.numeric)))
        for position, name in enumerate(self.numeric):
            column, what = found[name], f"column {name!r}"
            if self.kinds[name] == "date":
                numbers[:, position] = seconds_in(rows, column, what, self.day_first.get(name))
            else:
                numbers[:, position] = rows.numbers(column, what, _NOT_A_NUMBER)
        for at in np.flatnonzero((np.abs(numbers) > MAX_NUMBER).any(axis=0)).tolist():
            rows.refuse_huge(numbers[:, at], found[name := self.numeric[at]], f"column {name!r}")
        words = np.empty((len(rows), len(self.verbal)), object)
        for position, name in enumerate(self.verbal):
            reader = _tags if self.kinds[name] == "tags" else self._word
            reason = "is not a single value. For several rows, give a DataFrame"
            words[:, position] = rows.read(found[name], reader, f"column {name!r}", reason)
        return Contexts(numbers, words)

    def absent_keys(self, rows: Inputs) -> set[str]:
        """Those that dictionaries leave out, as gaps. Beside an unknown key, one is a slip."""
        absent: set[str] = set()
        for keys in (keys for keys in rows.keys if not keys >= self.kinds.keys()):
            given, known = ({name_key(n): n for n in names} for names in (keys, self.kinds))
            absent.update(lacking := [name for key, name in known.items() if key not in given])
            if lacking and (strange := sorted(n for key, n in given.items() if key not in known)):
                raise InputError(
                    f"{rows.row_name(rows.keys[keys])} has the unknown key {strange[0]!r} and "
                    f"lacks {lacking[0]!r}. Correct the key, or give the other as None for a gap."
                )
        return absent

    def _word(self, value: Any) -> str | None:
        word = cells.word(value)
        return word and cells.loose_spelling(word) if self.loose else word


def _column(rows: Inputs, name: str) -> Column:
    if (found := rows.match(name)) is None and not rows.keys and len(rows):
        raise InputError(
            f"{rows.source or 'The table'} has no column {name!r}, which the bandit has learnt "
            "from. Add it, even if it is empty."
        )
    return [None] * len(rows) if found is None else rows.columns[found]


def seconds_in(
    rows: Inputs, column: Column, what: str, day_first: bool | None = None, utc: bool = False
) -> Any:
    """`day_first` is for a column whose dates do not show it themselves."""
    if isinstance(column, pd.Series) and column.dtype.kind == "M":
        column = column if utc else column.dt.tz_localize(None)
        moments = column.to_numpy("datetime64[s]")
        return np.where(np.isnat(moments), np.nan, moments.astype(np.int64))
    shown = dates.shows_day_first(column)
    day_first = day_first if shown is None else shown
    return rows.read(column, lambda x: dates.seconds(x, day_first, utc), what, _NOT_A_DATE)


def kind_of(column: Column, name: str) -> Kind | None:
    """None if it holds only gaps."""
    column = pd.Series(column, dtype=object) if isinstance(column, list) else column
    filled = column[column.notna()]
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "text"
    if column.dtype.kind == "M" and len(filled):
        return "date"
    if column.dtype.kind not in "biufm":
        filled = filled[~cells.holds_no_number(filled.map(str).astype(cells.TEXT).str.strip())]
    sample = filled.iloc[:: len(filled) // _ROWS_JUDGED + 1].tolist()
    if not sample:
        return None
    if column.dtype.kind in "iuf":
        is_code = column.dtype.kind != "f" and filled.max() >= 10**15
        return "text" if is_code or cells.names_ids(name) else "number"
    if all(isinstance(value, bool | np.bool_ | datetime.timedelta) for value in sample):
        return "number"
    if 10 * sum(map(_is_list, sample)) > len(sample):
        return "tags"
    if not re.search(r"\d", str(sample)):
        return "text"
    if 2 * sum(map(dates.is_date, sample)) > len(sample):
        return "date"
    table = Table.from_frame(pd.DataFrame({f"a {name}": sample}))
    return "number" if table.is_numeric(f"a {name}") else "text"


def _is_list(value: Any) -> bool:
    if isinstance(value, str):
        return SEPARATOR in value or bool(_PRINTED_LIST.fullmatch(value))
    return pd.api.types.is_list_like(value)


def _tags(value: Any) -> str | None:
    """From a list, from `a|b`, or from a list as Python prints it."""
    if isinstance(value, str) and (printed := _PRINTED_LIST.fullmatch(value.strip())):
        value = [tag.strip(" '\"") for tag in printed[1].split(",")]
    elif isinstance(value, str):
        value = value.split(SEPARATOR)
    tags = list(value) if pd.api.types.is_list_like(value) else [value]
    if isinstance(value, Mapping) or any(pd.api.types.is_float(t) and t % 1 > 0 for t in tags):
        raise ValueError(value)
    return SEPARATOR.join(sorted(set(filter(None, map(cells.word, tags))))) or None
