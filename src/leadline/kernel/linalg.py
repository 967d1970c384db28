"""Matrix products and transposes, on matrices whose widths are multiples of `LANES`."""

import functools
import math
from collections.abc import Callable
from typing import Any

from numba.extending import overload

from leadline.kernel.matrix import Mat, loader, store, width
from leadline.kernel.vector import AVX_512, LANES, OPTIONS, filled, inlined, paired, transposed

# Rows of a product that are computed together. Every buffer's height is a multiple of it.
TILE_ROWS = 4

# A tile's sums should fill most of the registers: 16 of one group, or AVX-512's 32 of two.
_WIDEST_STRIP = 12 if AVX_512 else 3

_load_1 = loader(1)


@functools.cache
def _strip(groups: int, flip: bool) -> Callable[..., None]:
    load = loader(groups)

    @inlined
    def strip(out: Mat, left: Mat, right: Mat, rows: int, inner: int, column: int) -> None:
        for i in range(0, rows, TILE_ROWS):
            like = load(right, 0, column)
            a = b = c = d = filled(paired(like), 0.0)
            for k in range(inner):
                row = paired(load(right, k, column))
                a += (left[k, i] if flip else left[i, k]) * row
                b += (left[k, i + 1] if flip else left[i + 1, k]) * row
                c += (left[k, i + 2] if flip else left[i + 2, k]) * row
                d += (left[k, i + 3] if flip else left[i + 3, k]) * row
            store(out, i, column, filled(like, a))
            store(out, i + 1, column, filled(like, b))
            store(out, i + 2, column, filled(like, c))
            store(out, i + 3, column, filled(like, d))

    return strip


def _product(flip: bool) -> Any:
    def product(out: Mat, left: Mat, right: Mat, rows: int, inner: int) -> None:
        raise NotImplementedError("Only compiled code can call this.")

    options: Any = {"forceinline": True, **OPTIONS}

    @overload(product, jit_options=options, strict=False)
    def choose(out: Any, left: Any, right: Any, rows: Any, inner: Any) -> Callable[..., None]:
        # As few strips as will do, of nearly equal widths.
        groups = out.columns // LANES
        size = math.ceil(groups / math.ceil(groups / _WIDEST_STRIP))
        narrow_ones = -groups % size
        smaller = size - bool(narrow_ones)
        split = LANES * (groups - narrow_ones * smaller)
        wide, narrow = _strip(size, flip), _strip(smaller, flip)

        def in_strips(out: Mat, left: Mat, right: Mat, rows: int, inner: int) -> None:
            for column in range(0, split, size * LANES):
                wide(out, left, right, rows, inner, column)
            for column in range(split, width(out), smaller * LANES):
                narrow(out, left, right, rows, inner, column)

        return in_strips

    return product


# `out[:rows] = left[:rows, :inner] @ right[:inner]`, and the same with `left.T` for `left`.
multiply, multiply_flipped = _product(flip=False), _product(flip=True)


@inlined
def transpose(out: Mat, matrix: Mat) -> None:
    """Fills `out` with the transpose of the top of `matrix`."""
    for i in range(0, width(out), LANES):
        for j in range(0, width(matrix), LANES):
            columns = transposed(
                (
                    _load_1(matrix, i, j),
                    _load_1(matrix, i + 1, j),
                    _load_1(matrix, i + 2, j),
                    _load_1(matrix, i + 3, j),
                    _load_1(matrix, i + 4, j),
                    _load_1(matrix, i + 5, j),
                    _load_1(matrix, i + 6, j),
                    _load_1(matrix, i + 7, j),
                )
            )
            for k in range(LANES):
                store(out, j + k, i, columns[k])
