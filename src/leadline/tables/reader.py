"""The one way in for a table on disk."""

import io
import os
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from leadline.errors import InputError
from leadline.tables import limits
from leadline.tables.delimited import read_delimited
from leadline.tables.table import Table


def read_table(
    path: str | os.PathLike[str], columns: Sequence[str] = (), option: str = "--columns A,B,C"
) -> Table:
    """Reads CSV, TSV or Parquet. The content decides which, not the file's name.

    `columns` names those of text that has no header. `option` is how the user gives them.
    """
    source = os.fspath(path)
    content = _read_bytes(source)
    if content.startswith(b"PAR1"):
        return _read_parquet(source, content).already_named(columns, option)
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise InputError(
            f'{source} is neither UTF-8 text nor Parquet. In a spreadsheet, save it as "CSV UTF-8".'
        )
    return read_delimited(source, text.rstrip("\x1a"), columns, option)


def _read_bytes(source: str) -> bytes:
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's raises on an unknown user)
    try:
        with path.open("rb") as file:
            content = file.read(limits.MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the table {source!r}: {error.strerror}.") from None
    if len(content) > limits.MAX_BYTES:
        raise InputError(
            f"{source} is larger than the limit of {limits.MAX_BYTES // 10**6} MB. "
            "Keep fewer rows or columns."
        )
    return content


def _read_parquet(source: str, content: bytes) -> Table:
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        limits.check_cells(source, file.metadata.num_rows, file.metadata.num_columns)
        frame = file.read().to_pandas(integer_object_nulls=True)
    except (pa.ArrowException, OSError):
        raise InputError(f"{source} is a damaged or incomplete Parquet file.") from None
    return Table.from_frame(frame, source)
