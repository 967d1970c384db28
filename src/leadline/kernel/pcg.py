"""NumPy's PCG64DXSM, so that batches are drawn where they are used and never leave the cache."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from leadline.kernel.vector import inlined, intrinsic

_MULTIPLIER = np.uint64(0xDA942042E4DD58B5)


@intrinsic
def _high_half(typing: Any, a: Any, b: Any) -> Any:
    """The upper 64 bits of a product."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(value, wide) for value in values))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), emit


@inlined
def fill(generator: np.ndarray, out: np.ndarray) -> None:
    """Fills an even number of 32-bit integers, as `random_raw` would.

    `generator` is the state and then the increment, each as its high and its low 64 bits.
    """
    high, low = generator[0], generator[1]
    high_increment, low_increment = generator[2], generator[3]
    for pair in range(len(out) // 2):
        word = (high ^ high >> np.uint64(32)) * _MULTIPLIER
        word = (word ^ word >> np.uint64(48)) * (low | np.uint64(1))
        out[np.uint64(2 * pair)], out[np.uint64(2 * pair + 1)] = word, word >> np.uint64(32)
        high = high * _MULTIPLIER + _high_half(low, _MULTIPLIER) + high_increment
        low = low * _MULTIPLIER + low_increment
        high += np.uint64(low < low_increment)
    generator[0], generator[1] = high, low
