"""Temporal-difference arithmetic and per-step diagnostics."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from leadline.core.agent import Stats, Transition
from leadline.core.task import Rows, Task


def value_of(values: Float[Array, " action"], action: Int[Array, ""]) -> Float[Array, ""]:
    # Indexing would make the gradient a scatter, which is slower than this for few actions.
    return jnp.where(jnp.arange(len(values)) == action, values, 0).sum()


def td_target(
    transition: Transition,
    discount: float,
    next_values: Float[Array, " action"],
    chooser: Float[Array, " action"] | None = None,
) -> Float[Array, ""]:
    """`r + discount * next_values[a]`, where `a` is best for `chooser`, or else for the values."""
    best = next_values.max() if chooser is None else value_of(next_values, jnp.argmax(chooser))
    return transition.reward + jnp.where(transition.terminated, 0, discount * best)


def batch_targets(task: Task, batch: Transition, targets: Callable[[Transition], Array]) -> Array:
    """`targets(batch)`. A bandit's are its rewards, and it is spared the networks' work."""
    if not isinstance(task.observations, Rows):
        return targets(batch)
    return jax.lax.cond(batch.terminated.all(), lambda ended: ended.reward, targets, batch)


def decision_stats(
    action: Int[Array, ""],
    mean: Float[Array, " action"],
    followed: Float[Array, " action"],
) -> Stats:
    """How an action, taken under the `followed` values, departs from the mean's greedy one."""
    explored = action != jnp.argmax(mean)
    return {
        "exploration": explored,
        "q_chosen": value_of(mean, action),
        "q_difference": jnp.where(explored, value_of(followed, action) - mean.max(), 0),
    }
