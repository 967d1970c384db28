"""Matrix products and transposes, on matrices whose widths are multiples of `LANES`."""

from collections.abc import Callable
from typing import Any

from numba.extending import overload

from leadline.kernel.matrix import Mat, loader, store, width
from leadline.kernel.vector import LANES, OPTIONS, filled, inlined, transposed

# Rows of a product that are computed together. Every buffer's height is a multiple of it.
TILE_ROWS = 4

_load_1, _load_2, _load_3 = loader(1), loader(2), loader(3)


def _strip(load: Callable[..., object], flip: bool) -> Callable[..., None]:
    @inlined
    def strip(out: Mat, left: Mat, right: Mat, rows: int, inner: int, column: int) -> None:
        # Four rows of three registers keep twelve sums in flight, and just fit AVX2's sixteen.
        for i in range(0, rows, TILE_ROWS):
            a = b = c = d = filled(load(right, 0, column), 0.0)
            for k in range(inner):
                row = load(right, k, column)
                a += (left[k, i] if flip else left[i, k]) * row
                b += (left[k, i + 1] if flip else left[i + 1, k]) * row
                c += (left[k, i + 2] if flip else left[i + 2, k]) * row
                d += (left[k, i + 3] if flip else left[i + 3, k]) * row
            store(out, i, column, a)
            store(out, i + 1, column, b)
            store(out, i + 2, column, c)
            store(out, i + 3, column, d)

    return strip


def _product(flip: bool) -> Any:
    strips = {n: _strip(load, flip) for n, load in enumerate((_load_1, _load_2, _load_3), 1)}

    def product(out: Mat, left: Mat, right: Mat, rows: int, inner: int) -> None:
        raise NotImplementedError("Only compiled code can call this.")

    options: Any = {"forceinline": True, **OPTIONS}

    @overload(product, jit_options=options, strict=False)
    def choose(out: Any, left: Any, right: Any, rows: Any, inner: Any) -> Callable[..., None]:
        # As many strips of three registers as leave an even number, and then strips of two.
        registers = out.columns // LANES
        split = max(0, LANES * (registers - 2 * (-registers % 3)))
        wide = strips[3 if split else min(registers, 2)]
        narrow = strips[min(registers, 2)] if split < out.columns else wide

        def in_strips(out: Mat, left: Mat, right: Mat, rows: int, inner: int) -> None:
            for column in range(0, split, 3 * LANES):
                wide(out, left, right, rows, inner, column)
            for column in range(split, width(out), 2 * LANES):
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
