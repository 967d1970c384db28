"""Doing work only when it is due, inside compiled code."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array

State = TypeVar("State")


def when(due: Array, change: Callable[[State], State], state: State) -> State:
    """`change(state)` if `due`, and otherwise `state`."""

    # A bare `cond` copies the state whenever nothing is due, and XLA hoists the work out of a bare
    # loop of one pass or none. A `cond` inside such a loop does neither.
    def body(index: Array, value: State) -> State:
        return jax.lax.cond(index == 0, lambda old: change(old), lambda same: same, value)

    return jax.lax.fori_loop(0, due.astype(jnp.int32), body, state)
