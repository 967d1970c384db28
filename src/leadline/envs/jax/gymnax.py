"""Environments from gymnax, MinAtar among them, on the compiled engine."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
from gymnasium.spaces import Box
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import FiniteFloat

from leadline.core.environment import Environment, Step
from leadline.core.settings import internal, setting
from leadline.core.task import Dense, OneHot, Task
from leadline.envs.adapting import Held, parse_options
from leadline.envs.choices import Choices
from leadline.errors import InputError, import_extra, unknown
from leadline.identity.known import Known


class Episode(NamedTuple):
    inner: Any
    total: Float[Array, ""]


class GymnaxEnvironment(Environment):
    """Calls gymnax below its `step`, which would reset the environment itself.

    `source` is an ID, a class, an instance, or an instance and its parameters.
    """

    options: str = setting("", "Parameters and constructor arguments, as a JSON object.")
    success_return: FiniteFloat | None = setting(
        None, "The return that counts as success, if any does."
    )
    source: Any = internal(static=True)
    known: Known = internal(static=True)
    # gymnax's environments compare by identity, which would compile every copy afresh.
    _held: Held = internal(static=True)
    _choices: Held = internal(static=True)
    task: Task = internal(static=True)

    def __post_init__(self) -> None:
        gymnax = import_extra("gymnax", "gymnax", "A gymnax: environment")
        spaces = gymnax.environments.spaces
        given = self.source[0] if isinstance(self.source, tuple) else self.source
        make = functools.partial(_make, gymnax, self.source)
        if not isinstance(given, str):
            self.source = getattr(given, "__name__", type(given).__name__)
        elif self.source not in gymnax.registered_envs:
            raise unknown("gymnax environment", self.source, gymnax.registered_envs)
        if self.source == "MNISTBandit-bsuite":
            raise InputError("gymnax reads MNIST's pixels as signed bytes. Use mnist instead.")
        try:
            env, params = _with_options(make, parse_options(self.options))
            obs, state = jax.eval_shape(env.reset, jr.key(0), params)
            actions, space = env.action_space(params), env.observation_space(params)
            choices = None if isinstance(actions, spaces.Discrete) else _choices_in(actions)
            example = choices.actions(0) if choices else jnp.int32(0)
            jax.eval_shape(env.step, jr.key(0), state, example, params)
        except InputError:
            raise
        except (TypeError, ValueError, AssertionError) as error:
            raise InputError(
                f"gymnax cannot run {self.source} with env.options={self.options!r}: {error}"
            ) from error
        self.known = Known.of([env, params, gymnax])
        self._held = Held(self.known.checksum, (env, params))
        self._choices = Held(self.known.checksum, choices)
        seen = OneHot(int(space.n)) if isinstance(space, spaces.Discrete) else self._dense(obs)
        self.task = choices.task(seen) if choices else Task(seen, int(actions.n))

    @property
    def choices(self) -> Choices | None:
        """What it offers of continuous actions."""
        return self._choices.value

    def _dense(self, obs: Any) -> Dense:
        leaves = jax.tree.leaves(obs)
        if len(leaves) > 1 or leaves[0].ndim != 3:
            return Dense((sum(leaf.size for leaf in leaves),))
        # MinAtar's channels are 0 or 1, so bytes hold them in a quarter of the replay memory.
        return Dense(leaves[0].shape, "uint8" if self.source.endswith("-MinAtar") else "float32")

    @property
    def checksum(self) -> str:
        return self._held.key

    @property
    def has_success(self) -> bool:
        return self.success_return is not None

    def reset(self, layout: None, key: PRNGKeyArray) -> tuple[Episode, Array]:
        env, params = _as_arrays(self._held)
        obs, inner = env.reset_env(key, params)
        return Episode(jax.tree.map(_typed, inner), jnp.float32(0)), self._encode(obs)

    def step(
        self, layout: None, state: Episode, action: Array, key: PRNGKeyArray
    ) -> tuple[Episode, Step]:
        env, params = _as_arrays(self._held)
        if self.choices:
            action = self.choices.actions(action, jnp)
        obs, inner, reward, terminated, _ = env.step_env(key, state.inner, action, params)
        reward, terminated = jnp.float32(reward).reshape(()), jnp.bool_(terminated).reshape(())
        truncated, total = env.is_truncated(inner, params), state.total + reward
        success = jnp.bool_(False)
        if self.success_return is not None:
            success = (terminated | truncated) & (total >= self.success_return)
        inner = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), inner, state.inner)
        step = Step(self._encode(obs), reward, terminated, truncated, success, {})
        return Episode(inner, total), step

    def own_observation(self, obs: np.ndarray) -> Any:
        """Undoes `_encode`."""
        likes, structure = _observed(self._held)
        flat = obs.ravel() / (255 if obs.dtype == np.uint8 else 1)
        parts = zip(np.split(flat, np.cumsum([x.size for x in likes])), likes, strict=False)
        return structure.unflatten([x.reshape(y.shape).astype(y.dtype) for x, y in parts])

    def _encode(self, obs: Any) -> Array:
        seen = self.task.observations
        flat = jnp.concatenate([jnp.ravel(leaf).astype(float) for leaf in jax.tree.leaves(obs)])
        blank = seen.blank()
        scale = 255 if blank.dtype == jnp.uint8 else 1
        return (flat * scale).astype(blank.dtype).reshape(blank.shape)


@functools.lru_cache(maxsize=8)
def _observed(held: Held) -> tuple[list[Any], Any]:
    return jax.tree.flatten(jax.eval_shape(held.value[0].reset, jr.key(0), held.value[1])[0])


def _choices_in(box: Any) -> Choices:
    low, high = (np.broadcast_to(np.float32(x), box.shape) for x in (box.low, box.high))
    return Choices(Box(low, high))


def _make(gymnax: Any, source: Any, **arguments: Any) -> tuple[Any, Any]:
    if isinstance(source, str):
        return gymnax.make(source, **arguments)
    if isinstance(source, type):
        source = source(**arguments)
    elif arguments:
        raise TypeError(f"its parameters have no {min(arguments)!r}")
    return source if isinstance(source, tuple) else (source, source.default_params)


def _with_options(make: Callable[..., Any], options: dict[str, Any]) -> tuple[Any, Any]:
    """Options that name a parameter set it, and the rest go to the constructor."""
    env, params = make()
    names = {field.name for field in dataclasses.fields(params)}
    if arguments := {name: value for name, value in options.items() if name not in names}:
        env, params = make(**arguments)
    return env, dataclasses.replace(params, **{x: options[x] for x in names & options.keys()})


def _as_arrays(held: Held) -> tuple[Any, Any]:
    """gymnax's functions expect their parameters as arrays, as its own `jit` would pass them."""
    env, params = held.value
    return env, jax.tree.map(jnp.asarray, params)


def _typed(value: Any) -> Array:
    """An array that is not weakly typed, so that first and later states compile alike."""
    return jnp.asarray(value, jnp.asarray(value).dtype)
