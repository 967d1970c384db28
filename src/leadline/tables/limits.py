"""How large a table may be. A table is held in memory whole."""

from leadline.errors import InputError

MAX_BYTES = 256_000_000
MAX_CELLS = 50_000_000


def check_bytes(source: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{source} is larger than the limit of {MAX_BYTES // 10**6} MB. "
            "Keep fewer rows or columns."
        )


def check_cells(source: str, rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{source} has {rows:,} rows of {columns:,} columns, which is over the limit of "
            f"{MAX_CELLS:,} cells. Keep fewer rows or columns."
        )
