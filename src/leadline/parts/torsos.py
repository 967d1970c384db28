"""Layers, and the torsos that turn one observation into features."""

import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from leadline.core.task import Codes
from leadline.parts import convolution
from leadline.parts.perceptron import standardised

Activation = Literal["relu", "gelu", "glu"]
WeightInit = Literal["uniform", "lecun", "truncated"]
Torso = Callable[[Array], Float[Array, " feature"]]

_LARGEST_INPUT = 10.0  # In standard deviations.

# `jax.nn.gelu` is the tanh form. `glu` gates the first half of its input by the second.
_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": jax.nn.relu,
    "gelu": jax.nn.gelu,
    "glu": jax.nn.glu,
}


class Linear(eqx.Module):
    weight: Float[Array, "input output"]
    bias: Float[Array, " output"]

    def __init__(self, inputs: int, outputs: int, init: WeightInit, key: PRNGKeyArray) -> None:
        if init == "uniform":
            limit = 1 / math.sqrt(inputs)
            drawn = jr.uniform(key, (inputs + 1, outputs), minval=-limit, maxval=limit)
            self.weight, self.bias = drawn[:-1], drawn[-1]
        else:
            # Both cut a normal at two standard deviations. LeCun's makes up the variance lost.
            lecun = jax.nn.initializers.lecun_normal()
            truncated = jax.nn.initializers.truncated_normal(1 / math.sqrt(inputs))
            self.weight = (lecun if init == "lecun" else truncated)(key, (inputs, outputs))
            self.bias = jnp.zeros(outputs)

    def __call__(self, x: Float[Array, "... input"]) -> Float[Array, "... output"]:
        return x @ self.weight + jnp.broadcast_to(self.bias, (*x.shape[:-1], self.bias.size))

    def row(self, index: Int[Array, ""]) -> Float[Array, " output"]:
        """The product with a one-hot vector. An index past the end is all zeros."""
        return jnp.take(self.weight, index, axis=0, mode="fill", fill_value=0)


class LayerNorm(NamedTuple):
    gain: Float[Array, " unit"]
    offset: Float[Array, " unit"]

    def __call__(self, z: Float[Array, " unit"]) -> Float[Array, " unit"]:
        return standardised(z) * self.gain + self.offset


class MLP(eqx.Module):
    """Hidden layers only: every layer ends in the activation, after LayerNorm if it has one."""

    layers: tuple[Linear, ...]
    norms: tuple[LayerNorm, ...]
    activation: Activation = eqx.field(static=True)

    def __init__(
        self,
        inputs: int,
        widths: tuple[int, ...],
        activation: Activation,
        init: WeightInit,
        key: PRNGKeyArray,
        layer_norm: bool = False,
    ) -> None:
        gates = 2 if activation == "glu" else 1
        shapes = zip((inputs, *widths[:-1]), widths, jr.split(key, len(widths)), strict=True)
        self.layers = tuple(Linear(fan_in, gates * width, init, k) for fan_in, width, k in shapes)
        units = [gates * width for width in widths if layer_norm]
        self.norms = tuple(LayerNorm(jnp.ones(count), jnp.zeros(count)) for count in units)
        self.activation = activation

    def __call__(self, x: Array) -> Float[Array, " feature"]:
        return self._after_first_layer(self.layers[0](x.ravel()))

    def on_one_hot(self, index: Int[Array, ""]) -> Float[Array, " feature"]:
        return self._after_first_layer(self.layers[0].row(index) + self.layers[0].bias)

    def _after_first_layer(self, z: Array) -> Array:
        activate = _ACTIVATIONS[self.activation]
        for index, layer in enumerate(self.layers):
            z = layer(z) if index else z
            z = activate(self.norms[index](z) if self.norms else z)
        return z


class ConvNet(eqx.Module):
    """3×3 convolutions with ReLU, then an MLP.

    An image up to 16 pixels a side gets one convolution. A larger one gets as many, with a stride
    of 2, as bring it down to that.
    """

    filters: tuple[Linear, ...]
    stride: int = eqx.field(static=True)
    mlp: MLP

    def __init__(
        self,
        shape: tuple[int, ...],
        widths: tuple[int, ...],
        activation: Activation,
        init: WeightInit,
        key: PRNGKeyArray,
        layer_norm: bool = False,
    ) -> None:
        height, width, channels = shape
        self.stride = 2 if max(height, width) > 16 else 1
        filters: list[Linear] = []
        while not filters or max(height, width) > 16:
            key, filter_key = jr.split(key)
            filters.append(Linear(9 * channels, 16, init, filter_key))
            height, width, channels = -(-height // self.stride), -(-width // self.stride), 16
        self.filters = tuple(filters)
        self.mlp = MLP(height * width * channels, widths, activation, init, key, layer_norm)

    def __call__(self, image: Float[Array, "height width channel"]) -> Float[Array, " feature"]:
        for layer in self.filters:
            image = convolution.plain(self.stride, image, layer.weight, layer.bias)
        return self.mlp(image)

    def convolve(self, images: Float[Array, "#member sample ..."]) -> Array:
        """Of networks that are stacked along a first axis."""
        for layer in self.filters:
            images = convolution.convolution(self.stride, images, layer.weight, layer.bias)
        return images


class BoardNet(eqx.Module):
    """One linear embedding for all the cells of a board, then an MLP.

    The board is as many like cells as begin the codes, and the `rest` of those stay one-hot.
    """

    embedding: Float[Array, "category number"]
    mlp: MLP
    cell: tuple[int, ...] = eqx.field(static=True)
    rest: tuple[int, ...] = eqx.field(static=True)

    def __init__(
        self, codes: Codes, size: int, new_mlp: Callable[[int], MLP], key: PRNGKeyArray
    ) -> None:
        def covered(cell: tuple[int, ...]) -> int:
            matches = list(map(operator.eq, codes.sizes, itertools.cycle(cell)))
            return [*matches, False].index(False) // len(cell) * len(cell)

        self.cell = max((codes.sizes[:width] for width in (1, 2, 3)), key=covered)
        self.rest = codes.sizes[(end := covered(self.cell)) :]
        self.embedding = Linear(sum(self.cell), size, "uniform", key).weight
        self.mlp = new_mlp(end // len(self.cell) * size + sum(self.rest))

    def __call__(self, x: Float[Array, " input"]) -> Float[Array, " feature"]:
        board, rest = jnp.split(x, [len(x) - sum(self.rest)])
        return self.mlp(jnp.append(board.reshape(-1, sum(self.cell)) @ self.embedding, rest))

    def embed(self, obs: Int[Array, " code"]) -> Float[Array, " input"]:
        """The MLP's input, from codes: each cell is looked up in a table of all that can occur."""
        parts = jnp.split(self.embedding, np.cumsum(self.cell[:-1], dtype=int))
        sums = functools.reduce(lambda a, b: (a[:, None] + b[None]).reshape(-1, b.shape[1]), parts)
        board, rest = jnp.split(obs.astype(jnp.int32), [len(obs) - len(self.rest)])
        kinds = jnp.ravel_multi_index(tuple(board.reshape(-1, len(self.cell)).T), self.cell, "clip")
        others = map(jax.nn.one_hot, rest, self.rest)
        return jnp.concatenate([sums.at[kinds].get(mode="promise_in_bounds").ravel(), *others])


@dataclasses.dataclass(frozen=True)
class _Rest:
    """Equal for all networks of a class, even where each has made its own lambda."""

    kind: type
    tree: Any = dataclasses.field(compare=False)


class ArraysOf(eqx.Module):
    """A user's torso, with the leaves that are not arrays, such as an activation, set aside."""

    arrays: list[Array]
    rest: _Rest = eqx.field(static=True)

    def __call__(self, x: Array) -> Float[Array, " feature"]:
        structure, others = self.rest.tree
        return eqx.combine(jax.tree.unflatten(structure, self.arrays), others)(x)


def trainable(torso: Torso) -> Torso:
    arrays, others = eqx.partition(torso, eqx.is_array)
    leaves, structure = jax.tree.flatten(arrays)
    rest = _Rest(type(torso), (structure, others))
    return ArraysOf(leaves, rest) if jax.tree.leaves(others) else torso


class Standardised(eqx.Module):
    """A torso on `(x - shift) / scale`. Data set those two."""

    inner: Torso
    shift: Array
    scale: Array

    def __call__(self, x: Array) -> Float[Array, " feature"]:
        return self.inner(self.standardise(x))

    def standardise(self, x: Array) -> Array:
        shift, scale = jax.lax.stop_gradient((self.shift, self.scale))
        return ((x - shift) / scale).clip(-_LARGEST_INPUT, _LARGEST_INPUT)
