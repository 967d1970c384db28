"""The rows that a caller gives, in any form, with every bad value traced to its row."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from leadline.errors import InputError, unknown
from leadline.tables import cells
from leadline.tables.cells import name_key

# Squares of larger numbers could overflow.
MAX_NUMBER = 1e100
SEPARATOR = "|"
_SOURCE = "leadline_source"

Column: TypeAlias = list | pd.Series


@dataclasses.dataclass(frozen=True)
class Inputs:
    """Columns by name. A lone row has no `index`, and holds lists, which are faster than Series.

    Dictionaries may leave keys out, so `keys` has each set of them with a row that has it. Rows
    from a file have its name as their `source`, and its row numbers as their index.
    """

    columns: dict[str, Column]
    index: pd.Index | None
    labelled: bool = False
    keys: dict[frozenset[str], int] = dataclasses.field(default_factory=dict)
    source: str = ""

    @classmethod
    def of(cls, given: Any, names: Sequence[str] = ()) -> Self:
        """An array's columns are taken for `names`, if there are any."""
        if isinstance(given, pd.Series):
            is_column = isinstance(given.name, str) and given.index.inferred_type == "integer"
            given = given.to_frame() if is_column else _by_name(given.items())
        if isinstance(given, Mapping):
            if len(given) > 1 and all(map(pd.api.types.is_list_like, given.values())):
                raise InputError("A dictionary is one row. For several rows, give a DataFrame.")
            columns = _by_name((name, [x]) for name, x in given.items())
            return cls(columns, None, keys={frozenset(columns): 0})
        if isinstance(given, pd.DataFrame):
            source = given.attrs.get(_SOURCE, "")
            return cls(_by_name(given.items()), given.index, labelled=True, source=source)
        if isinstance(given, list | tuple) and all(isinstance(row, Mapping) for row in given):
            # As objects, since a gap would turn a column of long IDs into floats.
            frame = pd.DataFrame(list(map(dict, given)), dtype=object)
            keys = {frozenset(map(str, row)): at for at, row in enumerate(given)}
            return cls(_by_name(frame.items()), pd.RangeIndex(len(given)), keys=keys)
        array = given if isinstance(given, np.ndarray) else np.array(given, object)
        if array.ndim not in (1, 2):
            raise InputError(
                "Give the contexts as a DataFrame, a dictionary, a list of dictionaries, or an "
                f"array of one or two axes, not as this {type(given).__name__}. {{}} is no context."
            )
        if names and array.shape[-1] != len(names):
            raise InputError(
                f"The array has {array.shape[-1]} columns, but the bandit has learnt from "
                f"{len(names)}: {', '.join(names[:20])}. Give those in order, or name them."
            )
        names = names or [str(position) for position in range(array.shape[-1])]
        if array.ndim == 1:
            return cls({name: [x] for name, x in zip(names, array, strict=True)}, None)
        frame = pd.DataFrame(array, columns=names)
        return cls(dict(frame.items()), frame.index)

    def __len__(self) -> int:
        return 1 if self.index is None else len(self.index)

    def match(self, name: str) -> str | None:
        """The column that a name stands for, whatever its case, spaces, hyphens and underscores."""
        if name in self.columns:
            return name
        return next((one for one in self.columns if name_key(one) == name_key(name)), None)

    def find(self, name: str) -> str:
        if (found := self.match(str(name))) is None:
            raise unknown("column", str(name), self.columns)
        return found

    def without(self, names: Sequence[str]) -> Self:
        hidden = {self.find(name) for name in names}
        kept = {name: column for name, column in self.columns.items() if name not in hidden}
        return dataclasses.replace(self, columns=kept)

    def frame(self) -> pd.DataFrame:
        return from_file(pd.DataFrame(self.columns, self.index), self.source)

    def beside(self, given: Any, what: str) -> Column:
        """Something with a value for each of these rows, or a single value for them all."""
        if isinstance(given, pd.DataFrame) and given.shape[1] == 1:
            given = given.iloc[:, 0]
        if not pd.api.types.is_list_like(given):
            given = [np.asarray(given)[()] if hasattr(given, "shape") else given] * len(self)
        elif not isinstance(given, pd.Series | list):
            given = np.asarray(given) if hasattr(given, "shape") else list(given)
            if isinstance(given, np.ndarray):
                flat = given.reshape(len(given)) if given.size == len(given) else list(given)
                given = pd.Series(flat, self.index) if len(given) == len(self) > 1 else list(flat)
        self.check_aligned(given, what)
        return given

    def check_aligned(self, given: Any, what: str) -> None:
        if len(given) != len(self):
            raise InputError(
                f"There are {len(self):,} row(s) of contexts but {len(given):,} of {what}. "
                "Give one for each row."
            )
        if not (self.labelled and isinstance(given, pd.Series | pd.DataFrame)):
            return
        # An index of 0, 1, 2... says nothing, unless the contexts have the same labels, shuffled.
        index, counting = given.index, pd.RangeIndex(len(given))
        if not index.equals(self.index) and (
            not index.equals(counting) or index.isin(self.index).all()
        ):
            raise InputError(
                f"The index of the {what} differs from that of the contexts. Join them first, or "
                "give an array to pair them by position."
            )

    def read(
        self, column: Column, reader: Callable[[Any], Any], what: str, reason: str
    ) -> list | np.ndarray:
        """`reader` of each value. The first that it raises `ValueError` for is refused."""
        codes, distinct = _distinct(column)
        read = []
        for position, value in enumerate(distinct):
            try:
                read.append(reader(value))
            except ValueError:
                bad = (np.arange(len(column)) if codes is None else codes) == position
                raise self._error(int(bad.argmax()), column, what, reason) from None
        return read if codes is None else np.array(read, object)[codes]

    def numbers(self, column: Column, what: str, reason: str = "is not a number") -> Any:
        """Floats, with NaN for gaps."""
        if isinstance(column, pd.Series) and column.dtype.kind in "biuf":
            return column.to_numpy(float, na_value=np.nan)
        return self.read(column, cells.number, what, reason)

    def finite(self, column: Column, what: str, advice: str = "") -> np.ndarray:
        numbers = np.asarray(self.numbers(column, what), float)
        self.refuse(np.isnan(numbers), column, what, "is not a number", advice)
        self.refuse_huge(numbers, column, what)
        return numbers

    def rewards(self, given: Any) -> np.ndarray:
        advice = "Leave out rewards that are still to come, and write 0 where none was paid."
        return self.finite(self.beside(given, "rewards"), "reward", advice)

    def probabilities(self, given: Any, advice: str = "") -> Any:
        return np.nan if given is None else self._within(given, "probability", 1, advice)

    def weights(self, given: Any) -> Any:
        return 1.0 if given is None else self._within(given, "weight", 1e12)

    def _within(self, given: Any, what: str, most: float, advice: str = "") -> np.ndarray:
        numbers = self.finite(column := self.beside(given, f"the {what}"), what, advice)
        bad = (numbers < 1e-12) | (numbers > most)
        self.refuse(bad, column, what, f"is not from 1e-12 to {most:g}")
        return numbers

    def refuse_huge(self, numbers: np.ndarray, column: Column, what: str) -> None:
        reason = f"is not a finite number within ±{MAX_NUMBER:g}"
        self.refuse(np.abs(numbers) > MAX_NUMBER, column, what, reason)

    def refuse(
        self, bad: np.ndarray, column: Column, what: str, reason: str, advice: str = ""
    ) -> None:
        """Raises for the first of the `bad` rows, if any. `reason` reads on from the value."""
        if bad.any():
            count = np.count_nonzero(bad)
            more = f" That goes for {count:,} rows in all." if count > 1 else ""
            error = self._error(int(bad.argmax()), column, what, reason)
            raise InputError(f"{error}{more} {advice}".rstrip())

    def row_name(self, position: int) -> str:
        if self.index is None:
            return "The row"
        label = self.index[position]
        return f"{self.source}, row {label}" if self.source else f"The row at index {label}"

    def _error(self, position: int, column: Column, what: str, reason: str) -> InputError:
        value = column.iloc[position] if isinstance(column, pd.Series) else column[position]
        empty = cells.is_gap(value) or (isinstance(value, str) and not value.strip())
        fault = "the value is missing" if empty else f"{str(value)[:60]!r} {reason}"
        return InputError(f"{self.row_name(position)}, {what}: {fault}.")


def from_file(frame: pd.DataFrame, source: str) -> pd.DataFrame:
    """Marks a frame whose index holds the row numbers of a file."""
    frame.attrs[_SOURCE] = source
    return frame


def _by_name(items: Any) -> dict[str, Any]:
    columns = {}
    for name, column in items:
        if (name := str(name).strip()) in columns:
            raise InputError(f"Two columns are named {name!r}. Rename one.")
        columns[name] = column
    return columns


def _distinct(column: Column) -> tuple[np.ndarray | None, Sequence]:
    """Codes and the values that they stand for, or None and the values as they are."""
    if isinstance(column, list):
        return None, column
    try:
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
    except TypeError:  # A cell holds a list.
        return None, column.tolist()
    return codes, distinct.tolist()
