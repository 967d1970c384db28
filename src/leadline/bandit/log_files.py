"""Reading contexts and logs from files, for the commands."""

import contextlib
from collections.abc import Iterable

import pandas as pd

from leadline.bandit.inputs import from_file
from leadline.errors import InputError
from leadline.tables.table import Table


def frame_of(table: Table, names: Iterable[str], text: Iterable[str] = ()) -> pd.DataFrame:
    """These columns, indexed so that an error names the file and its row.

    Only the table knows its decimal mark, so it reads the numbers, except in `text` columns.
    """
    words = {table.find(name) for name in text if table.has(name)}
    columns = {
        name: table.column(name).array
        if name not in words and table.is_numeric(name)
        else table.verbatim(name).array
        for name in map(table.find, names)
    }
    return from_file(pd.DataFrame(columns, table.rows), table.source)


def plain_copy(table: Table) -> pd.DataFrame:
    """Every cell as it was typed, but for decimal commas and dashes among numbers."""
    columns = {}
    for name in table.columns:
        cells = table.verbatim(name)
        if cells.str.contains(",|^-+$").any() and table.is_numeric(name):
            with contextlib.suppress(InputError):
                cells = table.column(name)
        columns[name] = cells.array
    return pd.DataFrame(columns, table.rows)
