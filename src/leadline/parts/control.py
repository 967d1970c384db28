"""Doing work only when it is due, inside compiled code."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array

State = TypeVar("State")


def when(due: Array, change: Callable[[State], State], state: State) -> State:
    """`change(state)` if `due`, and otherwise `state`."""
    # A loop of one pass or none leaves the state in place, where `cond` would copy it.
    return jax.lax.fori_loop(0, due.astype(jnp.int32), lambda _, value: change(value), state)
