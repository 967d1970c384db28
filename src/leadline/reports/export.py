"""Tables as CSV, so that text stays text in whatever opens them."""

import re
from typing import Any

import pandas as pd

# A spreadsheet runs text that starts with one of these, even after spaces.
FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+|%)?")


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """UTF-8 CSV, with an apostrophe before any text that a spreadsheet would run."""
    safe = frame.copy(deep=False)
    for position, (_, column) in enumerate(frame.items()):
        if not pd.api.types.is_numeric_dtype(column):
            safe.isetitem(position, pd.Series(map(_defused, column), column.index, dtype=object))
    header = [_defused(str(name)) for name in frame.columns]
    return safe.to_csv(index=False, header=header, lineterminator="\r\n").encode()


def _defused(value: Any) -> Any:
    runs = isinstance(value, str) and FORMULA.match(value) and not NUMBER.fullmatch(value)
    return "'" + value if runs else value
