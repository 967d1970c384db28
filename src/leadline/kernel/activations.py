"""Activation functions, each of which yields its derivative in the same pass."""

import math
from typing import NamedTuple

from leadline.kernel.matrix import Mat, load, narrowed, store, width
from leadline.kernel.vector import (
    ROUNDER,
    Vec,
    inlined,
    maximum,
    one_if_greater,
    times_power_of_two,
)

RELU, GELU, GLU = range(3)
CODES = {"relu": RELU, "gelu": GELU, "glu": GLU}

_LN2 = math.log(2)
# For |f| ≤ 1/2, 2**f is (f² + _EVEN + _ODD f) / (f² + _EVEN − _ODD f) to 5 parts in ten million.
# This is the Padé form, with its two constants fitted for the least worst error.
_EVEN, _ODD = 25.039106679773667, 8.677838838066982
# The tanh form of GELU is x * sigmoid(_LINEAR * x + _CUBIC * x**3).
_LINEAR = 2 * math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR


class Layer(NamedTuple):
    """A hidden layer's buffers, with a row per state. Under GLU, `output` is half as wide."""

    linear: Mat  # The pre-activation, without its bias.
    slope: Mat
    output: Mat


@inlined
def _sigmoid_base_2(exponent: Vec) -> Vec:
    """`1 / (1 + 2**exponent)`, to float32 precision."""
    rounded = exponent + ROUNDER
    f = exponent - (rounded - ROUNDER)
    even, odd = f * f + _EVEN, _ODD * f
    below = even - odd
    return below / (below + times_power_of_two(even + odd, rounded))


@inlined
def activate(layer: Layer, bias: Mat, activation: int, rows: int) -> None:
    """Fills `output` and `slope` from `linear` plus the first row of `bias`."""
    linear, slope, output = narrowed(layer.linear, layer.output), layer.slope, layer.output
    offset, gates, units = narrowed(bias, output), narrowed(slope, output), width(output)
    if units < width(slope):
        for i in range(rows):
            z = load(linear, i, units) + load(offset, 0, units)
            gate = _sigmoid_base_2(z * (-1 / _LN2))
            y = (load(linear, i, 0) + load(offset, 0, 0)) * gate
            store(output, i, 0, y)
            store(slope, i, 0, gate)
            store(slope, i, units, y - y * gate)
    elif activation == GELU:
        # In two loops, because the CPU can overlap the passes of a short one.
        shift = load(offset, 0, 0)
        for i in range(rows):
            x = load(linear, i, 0) + shift
            store(gates, i, 0, _sigmoid_base_2(x * (-_LINEAR / _LN2 - _CUBIC / _LN2 * (x * x))))
        for i in range(rows):
            x, gate = load(linear, i, 0) + shift, load(gates, i, 0)
            y = x * gate
            store(output, i, 0, y)
            store(slope, i, 0, gate + (y - y * gate) * (_LINEAR + 3 * _CUBIC * (x * x)))
    else:
        for i in range(rows):
            x = load(linear, i, 0) + load(offset, 0, 0)
            store(output, i, 0, maximum(x, 0.0))
            store(slope, i, 0, one_if_greater(x, 0.0))
