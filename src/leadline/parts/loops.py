"""Noticing when an episode walks in circles, and whether that can ever be best."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt32

from leadline.core.transition import Transition
from leadline.parts.normalisers import LARGEST_VALUE, Returns

Trail = UInt32[Array, " step"]  # Each recent step's observation, as a digest, plus its action.

_TRAIL_STEPS, PENALTY = 64, 0.02 * LARGEST_VALUE
_PLACES, _LEAST_AGREEMENT = 2**14, 0.8


def blank_trail() -> Trail:
    return jnp.zeros(_TRAIL_STEPS, jnp.uint32)


def extended(trail: Trail, digest: Array, action: Int[Array, ""] | int = 0) -> Trail:
    return jnp.append(trail[1:], digest + jnp.uint32(action))


def tries(trail: Trail, digest: Array, actions: int) -> Float[Array, " action"]:
    """How often each action was tried at this observation."""
    steps = digest + jnp.arange(actions, dtype=jnp.uint32)
    return (steps[:, None] == trail[None]).sum(axis=1, dtype=float)


def visit(trail: Trail, digest: Array, ended: Array) -> tuple[Trail, Bool[Array, ""]]:
    """Of a trail of observations alone: the next one, and whether it held this observation."""
    return jnp.where(ended, 0, extended(trail, digest)), (trail == digest).any()


def are_futile(returns: Returns, recent: Transition, actions: int) -> Bool[Array, ""]:
    """Whether only endings pay, and an action at an observation mostly has one result."""
    row, successor = recent.extras["states"].reshape(-1, 2).T
    places = (row * actions + recent.action.ravel()) % _PLACES
    results = jnp.zeros(_PLACES, jnp.int32).at[places].max(successor)
    repeatable = (results[places] == successor).mean(dtype=float) > _LEAST_AGREEMENT
    return repeatable & (returns.most[0] == 0) & (returns.most[1] > 0)
