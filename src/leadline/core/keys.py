"""Random streams. Every draw comes from a run's seed and the name of a stream, and nothing else.

What is drawn once, such as weights, comes from Philox. What is drawn in every round comes from a
hash of a counter, which XLA fuses into the code that uses it.
"""

import math
import zlib
from typing import Any

import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jax.extend.random import define_prng_impl
from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray, UInt32

Words = UInt32[Array, "..."]
_GOLDEN = np.uint32(0x9E3779B9)


def _mix(x: Words) -> Words:
    """A bijection with nearly perfect avalanche: Wellons's `lowbias32`."""
    x = (x ^ (x >> 16)) * np.uint32(0x7FEB352D)
    x = (x ^ (x >> 15)) * np.uint32(0x846CA68B)
    return x ^ (x >> 16)


def _hash(first: Words, second: Words, counter: Words, purpose: ArrayLike) -> Words:
    return _mix(_mix(first + counter * _GOLDEN) + second + purpose)


def _counters(shape: tuple[int, ...]) -> Words:
    return jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)


def _children(key: Words, counters: Words, purpose: int) -> Words:
    """Each of a child's two words takes its parent's in another order."""
    word = jnp.broadcast_to(jnp.arange(2, dtype=jnp.uint32), (*counters.shape, 2))
    first, second = (jnp.where(word == index, key[0], key[1]) for index in range(2))
    return _hash(first, second, counters[..., None], (word + purpose) * _GOLDEN)


def _bits(key: Words, width: int, shape: tuple[int, ...]) -> Array:
    low, high = (_hash(key[0], key[1], _counters(shape), np.uint32(half)) for half in range(2))
    kind = jnp.dtype(f"uint{width}")
    return low.astype(kind) if width <= 32 else high.astype(kind) << 32 | low.astype(kind)


HASHED: Any = define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: jnp.stack([seed.astype(jnp.uint32), _GOLDEN]),
    split=lambda key, shape: _children(key, _counters(shape), 1),
    fold_in=lambda key, data: _children(key, jnp.asarray(data, jnp.uint32), 3),
    random_bits=_bits,
    name="leadline_hash",
    tag="hash",
)


def stream(seed: ArrayLike, name: str) -> PRNGKeyArray:
    return jr.fold_in(jr.key(seed, impl="philox4x32"), zlib.crc32(name.encode()))


def round_key(seed: ArrayLike, name: str, round_index: ArrayLike) -> PRNGKeyArray:
    words = jnp.stack([jnp.asarray(seed, jnp.uint32), np.uint32(zlib.crc32(name.encode()))])
    key = jr.wrap_key_data(words, impl=HASHED)
    return jr.fold_in(key, jnp.asarray(round_index).astype(jnp.uint32))


def host_stream(seed: int, name: str, *position: int) -> np.random.SeedSequence:
    """The same idea, for draws made with NumPy."""
    return np.random.SeedSequence(seed, spawn_key=(zlib.crc32(name.encode()), *position))
