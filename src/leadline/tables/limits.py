"""How large a table may be. A table is held in memory whole."""

from leadline.errors import InputError

MAX_BYTES = 256_000_000
MAX_CELLS = 50_000_000


def check_cells(source: str, rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{source} has {rows:,} rows of {columns:,} columns, which is over the limit of "
            f"{MAX_CELLS:,} cells. Keep fewer rows or columns."
        )
