"""Holding what a JAX environment returns to the task that it declares."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from leadline.core.environment import Environment, Step
from leadline.core.task import OneHot, Task
from leadline.core.transition import Transition
from leadline.errors import InputError


def checked_obs(env: Environment, obs: Any, method: str) -> Array:
    declared = env.task.observations
    obs, blank = jnp.asarray(obs), declared.blank()
    if obs.shape != blank.shape:
        wanted = "one index" if isinstance(declared, OneHot) else f"the shape {blank.shape}"
        raise InputError(
            f"{type(env).__name__}.{method} gave an observation of shape {obs.shape}, but its task "
            f"declares {wanted}. Correct the observation or the task."
        )
    return obs.astype(blank.dtype)


def checked_mask(env: Environment, mask: Any, method: str) -> Array:
    """Without a mask all is allowed. One with other values than 0 and 1 comes out empty."""
    shape = env.task.mask_shape
    values = jnp.ones(shape, bool) if mask is None else jnp.asarray(mask)
    if values.shape != shape:
        raise InputError(
            f"{type(env).__name__}.{method} gave an action mask of shape {values.shape}, but it "
            f"needs one flag for each of its {env.task.actions} actions: the shape {shape}."
        )
    flags = values.astype(bool)
    return flags & (flags.astype(values.dtype) == values).all()


def checked_reset(env: Environment, first: Any, masked: bool) -> tuple[Any, Array, Array | None]:
    """The state, its observation, and if the run is `masked`, the actions that are allowed."""
    if not (isinstance(first, tuple | list) and len(first) in (2, 3)):
        raise InputError(
            f"{type(env).__name__}.reset must return (state, observation), and may add a mask."
        )
    state, obs, mask = (*first, None)[:3]
    allowed = checked_mask(env, mask, "reset") if masked else None
    return state, checked_obs(env, obs, "reset"), allowed


def checked_step(env: Environment, step: Step, masked: bool = False) -> Any:
    """The step in the types that the engine holds. It has a mask only if the run is `masked`."""
    if not isinstance(step, Step):
        raise InputError(f"{type(env).__name__}.step must return (state, leadline.Step(...)).")
    kinds = {"reward": float, "terminated": bool, "truncated": bool, "success": bool}
    scalars = {name: jnp.asarray(getattr(step, name), kind) for name, kind in kinds.items()}
    for name, value in scalars.items():
        if value.size != 1:
            raise InputError(
                f"{type(env).__name__}.step gave a `{name}` of shape {value.shape}. It must be one "
                "value."
            )
    scalars = {name: value.reshape(()) for name, value in scalars.items()}
    obs = checked_obs(env, step.obs, "step")
    mask = checked_mask(env, step.action_mask, "step") if masked else None
    return Step(obs, metrics=dict(step.metrics), action_mask=mask, **scalars)


def _beyond(indices: Array, largest: int) -> Array:
    """An index that is negative or above `largest`, or 0 if there is none."""
    # As unsigned numbers, negative ones are the largest of all.
    worst = indices.astype(jnp.uint32).max()
    return jnp.where(worst > largest, worst, 0)


def is_stuck(allowed: Array | None) -> Array:
    """Whether any of these masks allows nothing."""
    return jnp.array(False) if allowed is None else ~allowed.any(axis=-1).all()


def strays(task: Task, at: Any, seen: Transition) -> Array:
    """An observation and an action that are out of range and a flag for an empty mask, or zeros."""
    observation, stuck = jnp.uint32(0), is_stuck(at.allowed).astype(jnp.uint32)
    if isinstance(task.observations, OneHot):
        # What follows a termination is never used, so it may be anything.
        shown = jnp.append(seen.obs, jnp.where(seen.terminated, 0, seen.next_obs))
        observation = _beyond(shown, task.observations.size)
    return jnp.stack([observation, _beyond(seen.action, task.actions - 1), stuck])


def refuse_strays(env: Any, found: np.ndarray) -> None:
    observation, action, stuck = found.view(np.int32).tolist()
    if stuck:
        raise mask_error(env)
    if action:
        raise action_error(action, env.task.actions)
    if observation:
        size = env.task.observations.size
        raise InputError(
            f"{type(env).__name__} gave the observation {observation}, but its task declares "
            f"OneHot({size}), whose indices run from 0 to {size}. Correct the observation or the "
            "task."
        )


def mask_error(env: Any) -> InputError:
    return InputError(
        f"{type(env).__name__} gave an action mask that allows no action, or holds other values "
        "than 0 and 1, while its episode goes on. Correct it, or set env.action_mask=false."
    )


def action_error(action: int, count: int) -> InputError:
    return InputError(
        f"The agent chose the action {action}, but they run from 0 to {count - 1}. Correct its act."
    )
