"""All that an agent is told about its problem: what it observes and how many actions it has."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped


def _as_features(values: Array) -> Array:
    """Bytes are pixels, and run from 0 to 1."""
    scale = 255.0 if values.dtype == jnp.uint8 else 1.0
    return values.astype(float) / scale


class Dense(eqx.Module):
    """An observation is an array. One with three axes is an image: height, width, channel."""

    shape: tuple[int, ...] = eqx.field(static=True, converter=tuple)
    dtype: str = eqx.field(static=True, default="float32")

    def blank(self) -> Array:
        return jnp.zeros(self.shape, self.dtype)

    def features(self, obs: Array) -> Float[Array, "..."]:
        return _as_features(obs)


class OneHot(eqx.Module):
    """An observation is the index of its only 1. The index `size` stands for all zeros."""

    size: int = eqx.field(static=True)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size,)

    def blank(self) -> Array:
        return jnp.zeros((), jnp.int32)

    def features(self, obs: Array) -> Float[Array, " state"]:
        return jax.nn.one_hot(obs, self.size)


class Codes(eqx.Module):
    """An observation is a vector of categories, of which the i-th runs from 0 up to `sizes[i]`.

    Its features are their one-hot vectors, end to end.
    """

    sizes: tuple[int, ...] = eqx.field(static=True, converter=tuple)

    @property
    def shape(self) -> tuple[int, ...]:
        return (sum(self.sizes),)

    @property
    def dtype(self) -> str:
        return "uint8" if max(self.sizes) <= 256 else "int32"

    @property
    def offsets(self) -> np.ndarray:
        """Where each one-hot vector begins."""
        return np.cumsum((0, *self.sizes[:-1]), dtype=np.int32)

    def blank(self) -> Array:
        return jnp.zeros(len(self.sizes), self.dtype)

    def features(self, obs: Array) -> Float[Array, " feature"]:
        owner = np.repeat(np.arange(len(self.sizes)), self.sizes)
        return (obs[owner] == np.arange(len(owner)) - self.offsets[owner]).astype(float)


class Rows(eqx.Module):
    """An observation is the index of a row of features, so that replay holds no copies."""

    table: Shaped[np.ndarray | Array, "row feature"]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.table.shape[1:]

    def blank(self) -> Array:
        return jnp.zeros((), jnp.int32)

    def features(self, obs: Array) -> Float[Array, " feature"]:
        return _as_features(jnp.asarray(self.table)[obs])


Observations = Dense | OneHot | Codes | Rows


class Task(eqx.Module):
    """Actions are the integers from 0 up to `actions`. If `masked`, some may be forbidden.

    With an `action_shape`, an action is an array of such integers, one for each dimension. Values
    and masks then have those axes before their last. Where the dimensions of a vector differ in
    their numbers of choices, those are its `action_sizes`, and `actions` is the greatest.
    """

    observations: Observations
    actions: int = eqx.field(static=True)
    masked: bool = eqx.field(static=True, default=False)
    action_shape: tuple[int, ...] = eqx.field(static=True, default=(), converter=tuple)
    action_sizes: tuple[int, ...] = eqx.field(static=True, default=(), converter=tuple)

    @property
    def mask_shape(self) -> tuple[int, ...]:
        return *self.action_shape, self.actions

    @property
    def described_actions(self) -> str:
        each = f" in each of {math.prod(self.action_shape)} dimensions" * bool(self.action_shape)
        return f"{self.action_sizes or self.actions} actions{each}"
