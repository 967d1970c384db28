"""SIMD arithmetic on float32 matrices, written out for sizes that are known beforehand.

It uses only LLVM's portable vector instructions.
"""

import hashlib
import math
from collections.abc import Iterator
from typing import NamedTuple

from llvmlite import ir

from leadline.native.ffi import INT, WORD, Handler, Value, cpu_features

FLOAT = ir.FloatType()


class Matrix(NamedTuple):
    """Its rows lie end to end, unless they begin every `stride` floats."""

    start: Value
    height: int
    width: int
    stride: int = 0

    @property
    def step(self) -> int:
        return self.stride or self.width


class Arithmetic(Handler):
    def __init__(self, *details: object) -> None:
        # Programs that are cached on disk find their handlers by this name.
        super().__init__(f"leadline_{hashlib.sha256(repr(details).encode()).hexdigest()}")

    def matrix(self, array: Value, index: Value | int, height: int, width: int) -> Matrix:
        """One of a stack."""
        return Matrix(self.at(array, index, height * width), height, width)

    def at(self, start: Value, offset: Value | int, stride: int = 1) -> Value:
        """The address that is `offset * stride` floats further on."""
        floats = self.mul(WORD(offset) if isinstance(offset, int) else offset, WORD(int(stride)))
        return self.gep(start, [floats], inbounds=True, source_etype=FLOAT)

    def read(self, address: Value, lanes: int) -> Value:
        return self.load(address, align=4, typ=ir.VectorType(FLOAT, lanes))

    def write(self, address: Value, vector: Value) -> None:
        self.store(vector, address, align=4)

    def row(self, matrix: Matrix, index: Value | int = 0) -> Value:
        return self.read(self.at(matrix.start, index, matrix.width), matrix.width)

    def set_row(self, matrix: Matrix, index: Value | int, vector: Value) -> None:
        self.write(self.at(matrix.start, index, matrix.width), vector)

    def clear(self, start: Value, floats: int) -> None:
        rest = ir.IntType(8)(0), WORD(4 * floats), ir.IntType(1)(0)
        self.external("llvm.memset.p0.i64", ir.VoidType(), start, *rest)

    def copy(self, out: Matrix, a: Matrix) -> None:
        with self.loop(a.height) as i:
            self.move(self.at(out.start, i, out.step), self.at(a.start, i, a.step), 4 * a.width)

    def relu(self, z: Value) -> Value:
        """NaN stays NaN."""
        return self.select(self.fcmp_ordered("<", z, z.type(None)), z.type(None), z)

    def _lanes(self, a: Value, b: Value, order: list[int]) -> Value:
        return self.shuffle_vector(a, b, ir.VectorType(INT, len(order))(order))

    def resized(self, vector: Value, lanes: int) -> Value:
        """Cut short, or padded with zeros."""
        order = [min(lane, vector.type.count) for lane in range(lanes)]
        return self._lanes(vector, vector.type(None), order)

    def padded(self, vector: Value) -> Value:
        """To a power of two. LLVM splits any other size into scalars wherever a loop carries it."""
        return self.resized(vector, 1 << (vector.type.count - 1).bit_length())

    def spread(self, single: Value, lanes: int) -> Value:
        """A vector of one lane, repeated."""
        return self._lanes(single, single, [0] * lanes)

    def mean(self, vector: Value) -> Value:
        """Of the lanes, as a vector of one."""
        lanes, single = vector.type.count, ir.VectorType(FLOAT, 1)
        total = self.external(f"llvm.vector.reduce.fadd.v{lanes}f32", FLOAT, FLOAT(0), vector)
        total.fastmath.add("reassoc")
        return self.fmul(self.bitcast(total, single), single([1 / lanes]))

    def multiply_add(self, a: Value, b: Value, c: Value) -> Value:
        return self.external(f"llvm.fmuladd.v{a.type.count}f32", a.type, a, b, c)

    def _tiles(self, total: int, size: int) -> Iterator[tuple[Value, int]]:
        """Each tile's start and size. The whole ones share a loop."""
        if whole := total - total % size:
            with self.loop(whole, size) as start:
                yield start, size
        if total > whole:
            yield WORD(whole), total - whole

    def product(
        self,
        out: Matrix,
        a: Matrix,
        b: Matrix,
        bias: Value = None,
        transposed: bool = False,
        add: bool = False,
    ) -> None:
        """Sets `out` to `a @ b + bias` or `a.T @ b`, or adds that. Tiles stay in registers."""
        lanes, floats = (16, 256) if "+avx512f" in cpu_features() else (8, 96)
        columns = min(out.width, 64 if out.height == 1 or lanes == 16 else 16)
        rows = floats // max(columns, lanes)
        rows = out.height if out.height <= rows else min(rows, 8)
        down, across = (1, a.step) if transposed else (a.step, 1)
        for left, width in self._tiles(out.width, columns):
            for top, height in self._tiles(out.height, rows):
                zeros = ir.VectorType(FLOAT, width)(None)
                first = zeros if bias is None else self.read(self.at(bias, left), width)
                sums = [self.variable(self.padded(first)) for _ in range(height)]
                with self.loop(b.height) as k:
                    b_row = self.read(self.at(self.at(b.start, left), k, b.step), width)
                    b_row = self.padded(b_row)
                    a_column = self.at(self.at(a.start, top, down), k, across)
                    for i, total in enumerate(sums):
                        factor = self.read(self.at(a_column, i, down), 1)
                        factor = self.spread(factor, b_row.type.count)
                        self.store(self.multiply_add(factor, b_row, self.load(total)), total)
                corner = self.at(self.at(out.start, left), top, out.step)
                for i, total in enumerate(sums):
                    place, row = self.at(corner, i, out.step), self.resized(self.load(total), width)
                    self.write(place, self.fadd(row, self.read(place, width)) if add else row)

    def transpose(self, start: Value, a: Matrix) -> Matrix:
        """Writes `a.T` at `start`, in blocks of up to 8 by 8."""
        height, width = math.gcd(a.height, 8), math.gcd(a.width, 8)
        with self.loop(a.height, height) as top, self.loop(a.width, width) as left:
            corner = self.at(self.at(a.start, left), top, a.width)
            parts = [self.read(self.at(corner, i, a.width), width) for i in range(height)]
            while len(parts) > 1:
                joined = list(range(2 * parts[0].type.count))
                pairs = zip(parts[::2], parts[1::2], strict=True)
                parts = [self._lanes(*pair, joined) for pair in pairs]
            corner = self.at(self.at(start, top), left, a.height)
            for j in range(width):
                column = self._lanes(parts[0], parts[0], list(range(j, height * width, width)))
                self.write(self.at(corner, j, a.height), column)
        return Matrix(start, a.width, a.height)
