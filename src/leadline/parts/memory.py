"""Memory as exponential traces of the observations (Eberhard, Muehlebach and Vernade, 2025).

A recollection is an observation's features, and then their differences from each trace, joined
along the last axis. The differences begin an episode at zero.
"""

import jax.numpy as jnp
from jaxtyping import Array

from leadline.core.task import Dense, Observations

DECAYS = (0.0, 0.8, 0.97)


def recollections(observations: Observations) -> Dense:
    *outer, last = observations.shape
    return Dense((*outer, (1 + len(DECAYS)) * last))


def present(recollection: Array) -> Array:
    return jnp.split(recollection, 1 + len(DECAYS), axis=-1)[0]


def recall(last: Array, features: Array, first: Array | bool) -> Array:
    """The recollection that follows the `last`, unless this observation is an episode's `first`."""
    before, *differences = jnp.split(last, 1 + len(DECAYS), axis=-1)
    moved = (features - before + decay * x for decay, x in zip(DECAYS, differences, strict=True))
    return jnp.concatenate([features, *(jnp.where(first, 0, x) for x in moved)], axis=-1)
