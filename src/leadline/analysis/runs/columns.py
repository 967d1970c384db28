"""Checking the columns of a table that a user brings."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from leadline.errors import InputError, unknown


def require_columns(table: pd.DataFrame, names: Iterable[str]) -> None:
    for name in names:
        if name not in table:
            raise unknown("column", name, map(str, table.columns))


def refuse_rows(table: pd.DataFrame, column: str, bad: np.ndarray, wanted: str) -> None:
    """Raises for the first bad row, counting from 1 below the header."""
    if bad.any():
        row = int(np.argmax(bad))
        value = table[column].iloc[row]
        found = "is empty" if pd.isna(value) or value == "" else f"holds {value}"
        raise InputError(f"Data row {row + 1}, column {column!r} {found}. It must be {wanted}.")


def numbers(table: pd.DataFrame, column: str) -> np.ndarray:
    """The column as floats, with NaN for whatever is not a number."""
    return pd.to_numeric(table[column], errors="coerce").to_numpy(dtype=float, na_value=np.nan)


def blank(column: pd.Series) -> np.ndarray:
    return (column.isna() | column.astype(str).eq("")).to_numpy(dtype=bool)
