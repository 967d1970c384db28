"""Random streams. Every draw comes from a run's seed and the name of a stream, and nothing else."""

import zlib

import jax.random as jr
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import PRNGKeyArray


def stream(seed: ArrayLike, name: str) -> PRNGKeyArray:
    return jr.fold_in(jr.key(seed, impl="philox4x32"), zlib.crc32(name.encode()))


def host_stream(seed: int, name: str, *position: int) -> np.random.SeedSequence:
    """The same idea, for draws made with NumPy."""
    return np.random.SeedSequence(seed, spawn_key=(zlib.crc32(name.encode()), *position))
