"""Matrix products and transposes, on matrices whose widths are multiples of `LANES`."""

from collections.abc import Callable

import numpy as np

from leadline.kernel.vector import (
    LANES,
    compiled,
    inlined,
    load,
    loader,
    store,
    transposed,
    zeros_like,
)

# Rows of a product that are computed together. Every buffer's height is a multiple of it.
TILE_ROWS = 4


def _strip(registers: int) -> Callable[..., None]:
    load_wide = loader(registers)

    @inlined
    def strip(
        out: np.ndarray, left: np.ndarray, right: np.ndarray, rows: int, inner: int, column: int
    ) -> None:
        # Four rows of three registers keep twelve sums in flight, and just fit AVX2's sixteen.
        for i in range(0, rows, TILE_ROWS):
            a = b = c = d = zeros_like(load_wide(right, 0, column))
            for k in range(inner):
                row = load_wide(right, k, column)
                a += left[i, k] * row
                b += left[i + 1, k] * row
                c += left[i + 2, k] * row
                d += left[i + 3, k] * row
            store(out, i, column, a)
            store(out, i + 1, column, b)
            store(out, i + 2, column, c)
            store(out, i + 3, column, d)

    return strip


_strip_of_1, _strip_of_2, _strip_of_3 = _strip(1), _strip(2), _strip(3)


@compiled
def multiply(out: np.ndarray, left: np.ndarray, right: np.ndarray, rows: int, inner: int) -> None:
    """`out[:rows] = left[:rows, :inner] @ right[:inner]`, over the width of `out`."""
    column = 0
    while column < out.shape[1]:
        registers = (out.shape[1] - column) // LANES
        if registers == 1:
            _strip_of_1(out, left, right, rows, inner, column)
            column += LANES
        elif registers == 2 or registers == 4:
            _strip_of_2(out, left, right, rows, inner, column)
            column += 2 * LANES
        else:
            _strip_of_3(out, left, right, rows, inner, column)
            column += 3 * LANES


@inlined
def transpose(out: np.ndarray, matrix: np.ndarray) -> None:
    """Fills `out` with the transpose of the top left of `matrix`."""
    for i in range(0, out.shape[1], LANES):
        for j in range(0, out.shape[0], LANES):
            columns = transposed(
                (
                    load(matrix, i, j),
                    load(matrix, i + 1, j),
                    load(matrix, i + 2, j),
                    load(matrix, i + 3, j),
                    load(matrix, i + 4, j),
                    load(matrix, i + 5, j),
                    load(matrix, i + 6, j),
                    load(matrix, i + 7, j),
                )
            )
            for k in range(LANES):
                store(out, j + k, i, columns[k])
