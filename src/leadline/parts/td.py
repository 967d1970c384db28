"""Temporal-difference arithmetic and per-step diagnostics. Any leading axes are a batch."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from leadline.core.agent import Allowed, Stats, restricted
from leadline.core.transition import Transition


class Batch(NamedTuple):
    """Sampled transitions, each of which spans up to n steps.

    `reward` is the discounted sum over those steps, and `discount` is γ to the power of their
    number. `extras` are those of the first step, and `next_allowed` is the mask at `next_obs`.
    """

    obs: Array
    action: Array
    reward: Array
    next_obs: Array
    terminated: Array
    discount: Array
    extras: Any
    next_allowed: Array | None = None


def random_action(
    uniform: Float[Array, "..."], actions: int | tuple[int, ...], allowed: Allowed
) -> Int[Array, "..."]:
    """Each allowed action with the same chance, given a draw from [0, 1) for each dimension."""
    if allowed is None:
        return (uniform * jnp.array(actions, float)).astype(jnp.int32)
    passed = allowed.cumsum(axis=-1) > (uniform * allowed.sum(axis=-1))[..., None]
    return jnp.argmax(passed, axis=-1).astype(jnp.int32)


def value_of(values: Float[Array, "... action"], action: Int[Array, "..."]) -> Float[Array, "..."]:
    """`values[action]`."""
    # Indexing would make the gradient a scatter, which is slower than this for few actions.
    return jnp.where(jax.nn.one_hot(action, values.shape[-1], dtype=bool), values, 0).sum(axis=-1)


def greedy_value(
    values: Float[Array, "... action"],
    selector: Float[Array, "... action"] | None = None,
    allowed: Allowed = None,
) -> Float[Array, "..."]:
    """The best of `values`, or as in double Q-learning, the one that `selector` finds best."""
    if selector is None:
        return restricted(values, allowed).max(axis=-1)
    return value_of(values, restricted(selector, allowed).argmax(axis=-1))


def td_target(batch: Batch, next_value: Float[Array, "..."]) -> Float[Array, "..."]:
    """`reward + discount * next_value`, with nothing after a termination."""
    return batch.reward + jnp.where(batch.terminated, 0, batch.discount * next_value)


def n_step_batch(steps: Transition, discount: float, written: Bool[Array, "step ..."]) -> Batch:
    """Joins an actor's successive transitions, which lie along the first axis.

    Each return stops at its episode's end, before a step that is `off_policy` or not `written` yet,
    and before one that does not start where the last one ended, as when rewards come out of order.
    """
    written = written if steps.off_policy is None else written & ~steps.off_policy
    within_obs = tuple(range(written.ndim, steps.obs.ndim))
    joined = (steps.obs[1:] == steps.next_obs[:-1]).all(within_obs) & ~steps.ended[:-1]
    later = jnp.cumprod(joined & written[1:], axis=0).sum(axis=0)
    offsets = jnp.indices(written.shape)[0]
    reward = jnp.where(offsets <= later, discount**offsets * steps.reward, 0).sum(axis=0)
    first, last = jax.tree.map(lambda x: x[0], steps), (later, *jnp.indices(later.shape))
    ending = steps.next_obs[last], steps.terminated[last], discount ** (later + 1)
    allowed = None if steps.next_allowed is None else steps.next_allowed[last]
    return Batch(first.obs, first.action, reward, *ending, first.extras, allowed)


def decision_stats(
    action: Int[Array, "..."],
    mean: Float[Array, "... action"],
    followed: Float[Array, "... action"],
    allowed: Allowed = None,
) -> Stats:
    """How an action, taken under the `followed` values, departs from the mean's greedy one."""
    best = restricted(mean, allowed)
    explored = action != jnp.argmax(best, axis=-1)
    difference = jnp.where(explored, value_of(followed, action) - best.max(axis=-1), 0)
    return {
        "exploration": explored.any(),
        "q_chosen": value_of(mean, action).mean(),
        "q_difference": difference.mean(),
    }
