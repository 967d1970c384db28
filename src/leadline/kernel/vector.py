"""SIMD vectors for Numba, with the arithmetic operators, so that the kernel reads as mathematics.

A `Vector` is one or more registers of eight floats. The instructions are LLVM's portable ones:
eight lanes are one register under AVX2 and AVX-512, and two under NEON. Registers stay separate
values because LLVM splits one wider vector into scalars wherever it crosses a branch.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numba.extending
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

LANES = 8

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)

Vec = Any  # A `Vector` as Python's type checker sees it.
njit: Any = numba.njit
intrinsic: Callable[[Any], Any] = numba.extending.intrinsic
Function = TypeVar("Function", bound=Callable[..., Any])

# Without Numba's runtime, arrays are not reference-counted, and none can be allocated.
OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def inlined(function: Function) -> Function:
    return njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS)(function)


def compiled(function: Function) -> Function:
    """For larger functions with several callers, which inlining would compile several times."""
    return njit(no_cpython_wrapper=True, **OPTIONS)(function)


class Vector(types.Type):
    def __init__(self, registers: int) -> None:
        self.registers = registers
        super().__init__(f"Vector({registers})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.ArrayType(_FLOATS, vector.registers))


def _unpack(context: Any, builder: Any, kind: Any, value: Any, registers: int) -> list[Any]:
    """The registers of a vector, or of a number repeated in every lane."""
    if isinstance(kind, Vector):
        return cgutils.unpack_tuple(builder, value, registers)
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(ir.Undefined), number, ir.IntType(32)(0))
    return [_shuffle(builder, first, first, [0] * LANES)] * registers


def _shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(_INTEGERS, lanes))


def _address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    """A pointer to the register at `matrix[row, column]`, the first three of the arguments."""
    matrix = context.make_array(kinds[0])(context, builder, values[0])
    index = [context.cast(builder, values[i], kinds[i], types.intp) for i in (1, 2)]
    pointer = cgutils.get_item_pointer(context, builder, kinds[0], matrix, index)
    return builder.bitcast(pointer, _FLOATS.as_pointer())


def _offset(builder: Any, pointer: Any, registers: int) -> Any:
    return builder.gep(pointer, [ir.IntType(32)(registers)])


def _emit_load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    start, count = (
        _address(context, builder, signature.args, values),
        signature.return_type.registers,
    )
    loaded = [builder.load(_offset(builder, start, i), align=4) for i in range(count)]
    return cgutils.pack_array(builder, loaded)


def loader(registers: int) -> Any:
    """A function `load(matrix, row, column)` that reads so many registers along the row."""

    @intrinsic
    def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
        return Vector(registers)(matrix, row, column), _emit_load

    return load


@intrinsic
def load_like(typing: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    """Reads as many registers as `vector` has."""
    return vector(matrix, row, column, vector), _emit_load


load = loader(1)
# Work on several registers at once shares its constants, and overlaps its chains of dependence.
load_3, load_4 = loader(3), loader(4)


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = _address(context, builder, signature.args, values)
        for i, register in enumerate(cgutils.unpack_tuple(builder, values[3], vector.registers)):
            builder.store(register, _offset(builder, start, i), align=4)

    return types.void(matrix, row, column, vector), emit


def _lanewise(instruction: Callable[..., Any]) -> Any:
    """A function of two vectors, or a vector and a number, from an instruction on registers."""

    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        result = a if isinstance(a, Vector) else b

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = [
                _unpack(context, builder, kind, value, result.registers)
                for kind, value in zip(signature.args, values, strict=True)
            ]
            pairs = zip(*operands, strict=True)
            return cgutils.pack_array(builder, [instruction(builder, *pair) for pair in pairs])

        return result(a, b), emit

    return apply


def _overload(symbols: tuple[Any, ...], instruction: str) -> None:
    # "contract" lets a product and a sum fuse. It permits no other change to the arithmetic.
    apply = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))

    def choose(a, b):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        # Numba needs this signature to equal the lambda's, annotations included.
        return (lambda a, b: apply(a, b)) if Vector in (type(a), type(b)) else None

    options: Any = {"forceinline": True, "_nrt": False}
    for symbol in symbols:
        overload(symbol, jit_options=options)(choose)


_overload((operator.add, operator.iadd), "fadd")
_overload((operator.sub, operator.isub), "fsub")
_overload((operator.mul, operator.imul), "fmul")
_overload((operator.truediv,), "fdiv")


def _call(builder: Any, name: str, register: Any) -> Any:
    signature = ir.FunctionType(_FLOATS, [_FLOATS])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v8f32")
    return builder.call(function, [register])


def _scale_by_low_bits(builder: Any, value: Any, exponent: Any) -> Any:
    shifted = builder.shl(builder.bitcast(exponent, _INTEGERS), _INTEGERS([23] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(value, _INTEGERS), shifted), _FLOATS)


# Each of these keeps a NaN in its first argument.
minimum = _lanewise(lambda ll, a, b: ll.select(ll.fcmp_ordered("<", b, a), b, a))
maximum = _lanewise(lambda ll, a, b: ll.select(ll.fcmp_ordered(">", b, a), b, a))
zero_if_smaller = _lanewise(
    lambda ll, a, b: ll.select(ll.fcmp_ordered("<", _call(ll, "fabs", a), b), _FLOATS(None), a)
)
one_if_greater = _lanewise(lambda ll, a, b: ll.uitofp(ll.fcmp_ordered(">", a, b), _FLOATS))
# `a * 2**n`, where the integer n is held in the low bits of b.
scale_by_low_bits = _lanewise(_scale_by_low_bits)
_fill = _lanewise(lambda ll, a, b: b)
_sqrt = _lanewise(lambda ll, a, b: _call(ll, "sqrt", a))


@inlined
def zeros_like(vector: Vec) -> Vec:
    return _fill(vector, 0.0)


@inlined
def sqrt(vector: Vec) -> Vec:
    return _sqrt(vector, vector)


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of one register's lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = builder.extract_value(values[0], 0)
        for distance in (4, 2, 1):
            partners = [lane ^ distance for lane in range(LANES)]
            sums = builder.fadd(sums, _shuffle(builder, sums, sums, partners))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(vector), emit


@intrinsic
def transposed(typing: Any, square: Any) -> Any:
    """The columns of eight one-register rows."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = [builder.extract_value(values[0], [row, 0]) for row in range(LANES)]
        # Swap the off-diagonal quarters of every block, for blocks of side 2, then 4, then 8.
        for half in (1, 2, 4):
            upper = [LANES + lane - half if lane & half else lane for lane in range(LANES)]
            lower = [LANES + lane if lane & half else lane + half for lane in range(LANES)]
            rows = [
                _shuffle(builder, rows[i & ~half], rows[i | half], lower if i & half else upper)
                for i in range(LANES)
            ]
        return cgutils.pack_array(builder, [cgutils.pack_array(builder, [row]) for row in rows])

    return square(square), emit
