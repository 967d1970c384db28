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
from numba.extending import models, register_model

LANES = 8

FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)

Vec = Any  # A `Vector` as Python's type checker sees it.
njit: Any = numba.njit
intrinsic: Callable[[Any], Any] = numba.extending.intrinsic
lower_builtin: Any = numba.extending.lower_builtin
type_callable: Any = numba.extending.type_callable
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
        super().__init__(manager, vector, ir.ArrayType(FLOATS, vector.registers))


def _unpack(context: Any, builder: Any, kind: Any, value: Any, registers: int) -> list[Any]:
    """So many registers: a vector's, repeated as need be, or a number's in every lane."""
    if isinstance(kind, Vector):
        return [builder.extract_value(value, i % kind.registers) for i in range(registers)]
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(FLOATS(ir.Undefined), number, ir.IntType(32)(0))
    return [_shuffle(builder, first, first, [0] * LANES)] * registers


def _shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(_INTEGERS, lanes))


def _result(a: Any, b: Any) -> Vector | None:
    """Two operands give a result as wide as the first that is a vector."""
    return next((kind for kind in (a, b) if isinstance(kind, Vector)), None)


def _emitter(instruction: Callable[..., Any]) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [
            _unpack(context, builder, kind, value, signature.return_type.registers)
            for kind, value in zip(signature.args, values, strict=True)
        ]
        pairs = zip(*operands, strict=True)
        return cgutils.pack_array(builder, [instruction(builder, *pair) for pair in pairs])

    return emit


def _lanewise(instruction: Callable[..., Any]) -> Any:
    """A function of a vector and a vector or a number, from an instruction on registers."""

    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        return a(a, b), _emitter(instruction)

    return apply


def _operator(symbols: tuple[Any, ...], name: str) -> None:
    # "contract" lets a product and a sum fuse. It permits no other change to the arithmetic.
    emit = _emitter(lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"]))
    for symbol in symbols:
        type_callable(symbol)(lambda context: _result)
        for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            lower_builtin(symbol, *operands)(emit)


_operator((operator.add, operator.iadd), "fadd")
_operator((operator.sub, operator.isub), "fsub")
_operator((operator.mul, operator.imul), "fmul")
_operator((operator.truediv,), "fdiv")


def _call(builder: Any, name: str, register: Any) -> Any:
    signature = ir.FunctionType(FLOATS, [FLOATS])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v8f32")
    return builder.call(function, [register])


# Adding this to a float32 rounds it to an integer, which lands in the sum's low bits.
ROUNDER = 1.5 * 2**23
_ROUNDER_BITS, _LARGEST_POWER = 0x4B400000, 30


def _times_power_of_two(builder: Any, value: Any, rounded: Any) -> Any:
    bits = builder.bitcast(rounded, _INTEGERS)
    for beyond, limit in ((">", _LARGEST_POWER), ("<", -_LARGEST_POWER)):
        edge = _INTEGERS([_ROUNDER_BITS + limit] * LANES)
        bits = builder.select(builder.icmp_signed(beyond, bits, edge), edge, bits)
    exponent = builder.shl(bits, _INTEGERS([23] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(value, _INTEGERS), exponent), FLOATS)


# Each of these keeps a NaN in its first argument.
maximum = _lanewise(lambda ll, a, b: ll.select(ll.fcmp_ordered(">", b, a), b, a))
zero_if_smaller = _lanewise(
    lambda ll, a, b: ll.select(ll.fcmp_ordered("<", _call(ll, "fabs", a), b), FLOATS(None), a)
)
one_if_greater = _lanewise(lambda ll, a, b: ll.uitofp(ll.fcmp_ordered(">", a, b), FLOATS))
# `a * 2**n`, where b is `n + ROUNDER`, and n is clipped to ±30.
times_power_of_two = _lanewise(_times_power_of_two)
# A vector as wide as a, filled with b.
filled = _lanewise(lambda ll, a, b: b)


@intrinsic
def sqrt(typing: Any, vector: Any) -> Any:
    return vector(vector), _emitter(lambda ll, a: _call(ll, "sqrt", a))


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of all lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums, *others = cgutils.unpack_tuple(builder, values[0], vector.registers)
        for register in others:
            sums = builder.fadd(sums, register, flags=["contract"])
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
