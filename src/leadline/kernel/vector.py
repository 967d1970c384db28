"""SIMD vectors for Numba, with the arithmetic operators, so that the kernel reads as mathematics.

A `Vector` is some groups of eight floats, paired into registers of sixteen. The instructions are
LLVM's portable ones: sixteen lanes are one register under AVX-512, two under AVX2 and four under
NEON. Registers stay separate values because LLVM splits a vector of an odd size into scalars
wherever it crosses a branch.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numba
import numba.extending
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import models, register_model

LANES = 8
AVX_512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]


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
    def __init__(self, groups: int) -> None:
        self.groups = groups
        lanes = [2 * LANES] * (groups // 2) + [LANES] * (groups % 2)
        self.registers = [ir.VectorType(ir.FloatType(), count) for count in lanes]
        super().__init__(f"Vector({groups})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.LiteralStructType(vector.registers))


def _integers(lanes: list[int]) -> Any:
    return ir.VectorType(ir.IntType(32), len(lanes))(lanes)


def _shuffle(builder: Any, a: Any, b: Any, lanes: Iterable[int]) -> Any:
    return builder.shuffle_vector(a, b, _integers(list(lanes)))


def _groups(builder: Any, registers: list[Any]) -> list[Any]:
    return [
        _shuffle(builder, register, register, range(start, start + LANES))
        for register in registers
        for start in range(0, register.type.count, LANES)
    ]


def _unpack(context: Any, builder: Any, kind: Any, value: Any, like: Vector) -> list[Any]:
    """Registers like `like`'s: a vector's, cut or repeated as need be, or a number's throughout."""
    if not isinstance(kind, Vector):
        number = context.cast(builder, value, kind, types.float32)
        first = builder.insert_element(like.registers[0](ir.Undefined), number, ir.IntType(32)(0))
        return [_shuffle(builder, first, first, [0] * floats.count) for floats in like.registers]
    registers = cgutils.unpack_tuple(builder, value)
    if kind == like:
        return registers
    groups = itertools.cycle(_groups(builder, registers))
    return [_shuffle(builder, next(groups), next(groups), range(x.count)) for x in like.registers]


def _result(a: Any, b: Any) -> Vector | None:
    """Two operands give a result as wide as the first that is a vector."""
    return next((kind for kind in (a, b) if isinstance(kind, Vector)), None)


def _emitter(instruction: Callable[..., Any]) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [
            _unpack(context, builder, kind, value, signature.return_type)
            for kind, value in zip(signature.args, values, strict=True)
        ]
        pairs = zip(*operands, strict=True)
        return cgutils.pack_struct(builder, [instruction(builder, *pair) for pair in pairs])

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
    floats = register.type
    signature, name = ir.FunctionType(floats, [floats]), f"llvm.{name}.v{floats.count}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), [register])


def _bits(builder: Any, register: Any) -> Any:
    return builder.bitcast(register, ir.VectorType(ir.IntType(32), register.type.count))


# Adding this to a float32 rounds it to an integer, which lands in the sum's low bits.
ROUNDER = 1.5 * 2**23
_ROUNDER_BITS, _LARGEST_POWER = 0x4B400000, 30


def _times_power_of_two(builder: Any, value: Any, rounded: Any) -> Any:
    bits, lanes = _bits(builder, rounded), value.type.count
    for beyond, limit in ((">", _LARGEST_POWER), ("<", -_LARGEST_POWER)):
        edge = _integers([_ROUNDER_BITS + limit] * lanes)
        bits = builder.select(builder.icmp_signed(beyond, bits, edge), edge, bits)
    exponent = builder.shl(bits, _integers([23] * lanes))
    return builder.bitcast(builder.add(_bits(builder, value), exponent), value.type)


# Each of these keeps a NaN in its first argument.
maximum = _lanewise(lambda ll, a, b: ll.select(ll.fcmp_ordered(">", b, a), b, a))
zero_if_smaller = _lanewise(
    lambda ll, a, b: ll.select(ll.fcmp_ordered("<", _call(ll, "fabs", a), b), a.type(None), a)
)
one_if_greater = _lanewise(lambda ll, a, b: ll.uitofp(ll.fcmp_ordered(">", a, b), a.type))
# `a * 2**n`, where b is `n + ROUNDER`, and n is clipped to ±30.
times_power_of_two = _lanewise(_times_power_of_two)
# A vector as wide as a, filled with b.
filled = _lanewise(lambda ll, a, b: b)


@intrinsic
def sqrt(typing: Any, vector: Any) -> Any:
    return vector(vector), _emitter(lambda ll, a: _call(ll, "sqrt", a))


@intrinsic
def paired(typing: Any, vector: Any) -> Any:
    """Under AVX-512, a vector with zeros added to fill its last register. Elsewhere, the vector.

    A number then needs spreading over only one size of register.
    """
    kind = Vector(vector.groups + vector.groups % 2) if AVX_512 else vector

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        *whole, last = cgutils.unpack_tuple(builder, values[0])
        last = _shuffle(builder, last, last.type(None), range(kind.registers[-1].count))
        return cgutils.pack_struct(builder, [*whole, last])

    return kind(vector), emit


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of all lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first, *others = cgutils.unpack_tuple(builder, values[0])
        odd = [others.pop()] if others and vector.groups % 2 else []
        add = functools.partial(builder.fadd, flags=["contract"])
        sums = functools.reduce(add, _groups(builder, [functools.reduce(add, others, first)]) + odd)
        for distance in (4, 2, 1):
            partners = [lane ^ distance for lane in range(LANES)]
            sums = builder.fadd(sums, _shuffle(builder, sums, sums, partners))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(vector), emit


@intrinsic
def transposed(typing: Any, square: Any) -> Any:
    """The columns of eight rows of eight."""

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
        return cgutils.pack_array(builder, [cgutils.pack_struct(builder, [row]) for row in rows])

    return square(square), emit
