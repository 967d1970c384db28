"""Matrices whose width is part of their Numba type, so that a whole row loads as one `Vector`.

The kernel is thereby compiled for each network's widths: loops along a row disappear, and
addresses need no multiplication.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, models, register_model, unbox

from leadline.kernel.vector import LANES, Vector, intrinsic, lower_builtin, type_callable

_CACHE_LINE = 16  # In floats.


class Matrix:
    """The first columns of a contiguous float32 array. Leading axes hold one matrix after another.

    Compiled code reads and writes `matrix[row, column]`, and calls the functions below.
    """

    def __init__(self, array: np.ndarray, columns: int | None = None) -> None:
        assert array.dtype == np.float32
        assert array.flags.c_contiguous
        self.array, self.address, self.height = array, array.ctypes.data, array.shape[-2]
        self._numba_type_ = _MatrixType(columns or array.shape[-1], array.shape[-1])


Mat = Any  # A `Matrix` in compiled code, as Python's type checker sees it.


class _MatrixType(types.Type):
    def __init__(self, columns: int, stride: int) -> None:
        self.columns, self.stride = columns, stride
        super().__init__(f"Matrix{columns}of{stride}")


@register_model(_MatrixType)
class _MatrixModel(models.StructModel):
    def __init__(self, manager: Any, kind: _MatrixType) -> None:
        fields = [("data", types.CPointer(types.float32)), ("height", types.intp)]
        super().__init__(manager, kind, fields)


@unbox(_MatrixType)
def _unbox(kind: _MatrixType, matrix: Any, c: Any) -> NativeValue:
    def read(name: str) -> Any:
        number = c.pyapi.object_getattr_string(matrix, name)
        value = c.pyapi.long_as_longlong(number)
        c.pyapi.decref(number)
        return value

    native = cgutils.create_struct_proxy(kind)(c.context, c.builder)
    native.data, native.height = (
        c.builder.inttoptr(read("address"), native.data.type),
        read("height"),
    )
    return NativeValue(native._getvalue())


def _address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    """A pointer to `matrix[row, column]`, given those three."""
    row, column = (context.cast(builder, values[i], kinds[i], types.intp) for i in (1, 2))
    offset = builder.add(builder.mul(row, row.type(kinds[0].stride)), column)
    return builder.gep(builder.extract_value(values[0], 0), [offset], inbounds=True)


def _entry(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    (kind, index), (matrix, at) = signature.args[:2], values[:2]
    return _address(context, builder, (kind, *index), (matrix, *cgutils.unpack_tuple(builder, at)))


@type_callable(operator.getitem)
def _type_get(context: Any) -> Any:
    return lambda matrix, index: types.float32 if isinstance(matrix, _MatrixType) else None


@lower_builtin(operator.getitem, _MatrixType, types.BaseTuple)
def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_entry(context, builder, signature, values))


@type_callable(operator.setitem)
def _type_set(context: Any) -> Any:
    return lambda matrix, index, value: types.void if isinstance(matrix, _MatrixType) else None


@lower_builtin(operator.setitem, _MatrixType, types.BaseTuple, types.Number)
def _set(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    number = context.cast(builder, values[2], signature.args[2], types.float32)
    builder.store(number, _entry(context, builder, signature, values))
    return context.get_dummy_value()


@intrinsic
def width(typing: Any, matrix: Any) -> Any:
    return types.intp(matrix), lambda context, *_: context.get_constant(types.intp, matrix.columns)


@intrinsic
def height(typing: Any, matrix: Any) -> Any:
    return types.intp(matrix), lambda _, builder, __, values: builder.extract_value(values[0], 1)


@intrinsic
def from_row(typing: Any, matrix: Any, row: Any) -> Any:
    """A matrix of the same shape, which starts so many rows further on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zero = context.get_constant(types.intp, 0)
        start = _address(context, builder, (matrix, row, types.intp), (*values, zero))
        return builder.insert_value(values[0], start, 0)

    return matrix(matrix, row), emit


def _registers(context: Any, builder: Any, kinds: Any, values: Any, vector: Vector) -> list[Any]:
    """Pointers to a vector's registers, from `matrix[row, column]` on."""
    start = _address(context, builder, kinds, values)
    return [
        builder.bitcast(cgutils.gep_inbounds(builder, start, 2 * LANES * i), floats.as_pointer())
        for i, floats in enumerate(vector.registers)
    ]


def loader(groups: int | None) -> Any:
    """A function `load(matrix, row, column)` that reads so many groups, or a row's worth."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = _registers(context, builder, signature.args, values, signature.return_type)
        return cgutils.pack_struct(builder, [builder.load(at, align=4) for at in pointers])

    @intrinsic
    def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
        return Vector(groups or matrix.columns // LANES)(matrix, row, types.intp), emit

    return load


load = loader(None)


@intrinsic
def prefetch(typing: Any, matrix: Any, row: Any) -> Any:
    """Starts bringing a row into the cache, with the columns beyond the matrix's width."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for column in range(0, matrix.stride, _CACHE_LINE):
            at = (*values, context.get_constant(types.intp, column))
            address = _address(context, builder, (matrix, row, types.intp), at)
            builder.call(hint, [builder.bitcast(address, kind.args[0]), word(0), word(2), word(1)])

    return types.void(matrix, row), emit


@intrinsic
def narrowed(typing: Any, matrix: Any, like: Any) -> Any:
    """The first columns of `matrix`, as many as `like` has."""
    kind = _MatrixType(like.columns, matrix.stride)
    return kind(matrix, like), lambda context, builder, signature, values: values[0]


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointers = _registers(context, builder, signature.args, values, vector)
        for at, register in zip(pointers, cgutils.unpack_tuple(builder, values[3]), strict=True):
            builder.store(register, at, align=4)

    return types.void(matrix, row, types.intp, vector), emit
