"""Layers, and the torsos that turn one observation into features."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Float, Int, PRNGKeyArray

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
        return self.mlp(self.convolve(image))

    def convolve(self, image: Array) -> Array:
        for layer in self.filters:
            image = jax.nn.relu(layer(_patches(image, self.stride)))
        return image


def _patches(image: Array, stride: int) -> Array:
    """Each pixel's zero-padded 3×3 neighbourhood, so that a convolution is a matrix product."""
    # An ensemble's convolutions would be grouped ones, which XLA runs slowly on a CPU.
    height, width, _ = image.shape
    padded = jnp.pad(image, ((1, 1), (1, 1), (0, 0)))
    shifts = [(down, right) for down in range(3) for right in range(3)]
    views = [padded[y : y + height : stride, x : x + width : stride] for y, x in shifts]
    return jnp.concatenate(views, axis=-1)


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
    """A torso on `(x - shift) / scale`, or its arcsinh if `squashed`. Data set those two."""

    inner: Torso
    shift: Array
    scale: Array
    squashed: bool = eqx.field(static=True, default=False)

    def __call__(self, x: Array) -> Float[Array, " feature"]:
        return self.inner(self.standardise(x))

    def standardise(self, x: Array) -> Array:
        shift, scale = jax.lax.stop_gradient((self.shift, self.scale))
        z = (x - shift) / scale
        if self.squashed:  # `jnp.arcsinh` takes several times as long.
            z = jnp.sign(z) * jnp.log(abs(z) + jnp.sqrt(1 + z**2))
        return z.clip(-_LARGEST_INPUT, _LARGEST_INPUT)
