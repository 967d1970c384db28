"""Random numbers by SplitMix64 (Steele, Lea and Flood 2014), whose state is one word."""

import math

import numpy as np

from leadline.kernel.dense.linking import inlined


@inlined
def uniform(rng: np.ndarray) -> float:
    """Strictly between 0 and 1."""
    rng[0] += np.uint64(0x9E3779B97F4A7C15)
    z = (rng[0] ^ (rng[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(12)) + 0.5) / 2.0**52


@inlined
def below(rng: np.ndarray, count: int) -> int:
    return int(uniform(rng) * count)


@inlined
def normal(rng: np.ndarray) -> float:
    return math.sqrt(-2 * math.log(uniform(rng))) * math.cos(2 * math.pi * uniform(rng))
