"""Activation functions, each of which yields its derivative in the same pass."""

import math
from typing import NamedTuple

import numpy as np

from leadline.kernel.vector import (
    LANES,
    Vec,
    compiled,
    inlined,
    load,
    load_4,
    maximum,
    minimum,
    one_if_greater,
    scale_by_low_bits,
    store,
    zeros_like,
)

RELU, GELU, GLU = range(3)
CODES = {"relu": RELU, "gelu": GELU, "glu": GLU}

_LN2 = math.log(2)
_TAYLOR = tuple(_LN2**k / math.factorial(k) for k in range(7))
# Adding this to a float32 rounds it to an integer, which lands in the sum's low bits.
_ROUNDER = 1.5 * 2**23
# The tanh form of GELU is x * sigmoid(_LINEAR * x + _CUBIC * x**3).
_LINEAR = 2 * math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR


class Layer(NamedTuple):
    """A hidden layer's buffers, with a row per state. Under GLU, `output` is half as wide."""

    linear: np.ndarray  # The pre-activation; after the backward pass, the gradient for it.
    slope: np.ndarray
    output: np.ndarray
    upstream: np.ndarray  # The gradient for the output.


@inlined
def _sigmoid_base_2(exponent: Vec) -> Vec:
    """`1 / (1 + 2**exponent)`, to float32 precision."""
    t = maximum(minimum(exponent, 30.0), -30.0)
    rounded = t + _ROUNDER
    f = t - (rounded - _ROUNDER)
    c = _TAYLOR
    power = c[0] + f * (c[1] + f * (c[2] + f * (c[3] + f * (c[4] + f * (c[5] + f * c[6])))))
    return 1.0 / (1.0 + scale_by_low_bits(power, rounded))


@compiled
def activate(layer: Layer, activation: int, rows: int) -> None:
    """Fills `output` and `slope` from `linear`."""
    linear, slope, output, _ = layer
    width = output.shape[1]
    # Where both have one width, one flat loop covers all rows. It may run on into spare ones.
    if activation == GELU:
        for j in range(0, rows * width, 4 * LANES):
            x = load_4(linear, 0, j)
            gate = _sigmoid_base_2(x * (-_LINEAR / _LN2 - _CUBIC / _LN2 * (x * x)))
            y = x * gate
            store(output, 0, j, y)
            store(slope, 0, j, gate + (y - y * gate) * (_LINEAR + 3 * _CUBIC * (x * x)))
    elif activation == RELU:
        for j in range(0, rows * width, 4 * LANES):
            x = load_4(linear, 0, j)
            store(output, 0, j, maximum(x, 0.0))
            store(slope, 0, j, one_if_greater(x, 0.0))
    else:
        for i in range(rows):
            for j in range(0, width, LANES):
                gate = _sigmoid_base_2(load(linear, i, width + j) * (-1 / _LN2))
                y = load(linear, i, j) * gate
                store(output, i, j, y)
                store(slope, i, j, gate)
                store(slope, i, width + j, y - y * gate)


@inlined
def pull_back(layer: Layer, rows: int, gradient: np.ndarray, bias_row: int) -> None:
    """Carries `upstream` through the activation into `linear`, and sums it for the bias."""
    width = layer.output.shape[1]
    for j in range(0, layer.linear.shape[1], LANES):
        source = j if j < width else j - width
        bias = zeros_like(load(gradient, bias_row, j))
        for i in range(rows):
            delta = load(layer.upstream, i, source) * load(layer.slope, i, j)
            store(layer.linear, i, j, delta)
            bias += delta
        store(gradient, bias_row, j, bias)
