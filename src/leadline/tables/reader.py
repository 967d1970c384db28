"""The one way in for a table on disk."""

import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from leadline.errors import InputError
from leadline.tables import limits
from leadline.tables.delimited import split_cells
from leadline.tables.table import Table


def read_table(path: str | os.PathLike[str]) -> Table:
    """Reads CSV, TSV or Parquet. The content decides which, not the file's name."""
    source = os.fspath(path)
    content = _read_bytes(source)
    if content.startswith(b"PAR1"):
        return _read_parquet(source, content)
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise _not_text(source) from None
    if "\0" in text:
        raise _not_text(source)
    cells, delimiter = split_cells(source, text)
    return Table(source, cells, delimiter)


def _not_text(source: str) -> InputError:
    return InputError(
        f'{source} is neither UTF-8 text nor Parquet. In a spreadsheet, save it as "CSV UTF-8".'
    )


def _read_bytes(source: str) -> bytes:
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's raises on an unknown user)
    try:
        limits.check_bytes(source, path.stat().st_size)
        with path.open("rb") as file:
            # A pipe has no size to check beforehand.
            content = file.read(limits.MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the table {source!r}: {error.strerror}.") from None
    limits.check_bytes(source, len(content))
    return content


def _read_parquet(source: str, content: bytes) -> Table:
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        limits.check_cells(source, file.metadata.num_rows, file.metadata.num_columns)
        frame = file.read().to_pandas()
    except (pa.ArrowException, OSError):
        raise InputError(f"{source} is a damaged or incomplete Parquet file.") from None
    return Table.from_frame(frame, source)
