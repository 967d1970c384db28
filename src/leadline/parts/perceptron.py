"""ReLU perceptrons on batches: in native code on a CPU, and as plain JAX anywhere else."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_derivatives import CustomVJPPrimal, custom_vjp_primal_tree_values
from jaxtyping import Array, Float

from leadline.native import perceptron as native
from leadline.parts.twins import floats, native_call

WIDEST = 1024  # LLVM holds a whole row as one vector, and XLA's products are as fast by then.


class Layer(NamedTuple):
    """A first layer with no `weight` takes its input for the product."""

    weight: Float[Array, "member input output"] | None
    bias: Float[Array, "member output"]
    gain: Float[Array, "member output"] | None = None
    offset: Float[Array, "member output"] | None = None


Layers = tuple[Layer, ...]
Inputs = Float[Array, "#member sample input"]
Outputs = Float[Array, "member sample output"]


def standardised(z: Array) -> Array:
    """LayerNorm, before its gain and offset."""
    centred = z - z.mean(axis=-1, keepdims=True)
    variance = jnp.mean(centred**2, axis=-1, keepdims=True)
    return centred * jax.lax.rsqrt(variance + native.NORM_EPSILON)


def plain(linear_head: bool, x: Inputs, layers: Layers) -> Outputs:
    """What `perceptron` computes."""
    for index, (weight, bias, gain, offset) in enumerate(layers, 1):
        x = (x if weight is None else x @ weight) + bias[:, None]
        if gain is not None and offset is not None:
            x = standardised(x) * gain[:, None] + offset[:, None]
        x = x if linear_head and index == len(layers) else jax.nn.relu(x)
    return x


def perceptron(linear_head: bool, x: Inputs, layers: Layers) -> Outputs:
    """Each layer ends in any LayerNorm and a ReLU, but for a `linear_head`."""
    # Under a caller's `vmap`, a backward pass would make one gradient for each lone sample.
    return (_output if x.shape[1] == 1 else _trainable)(linear_head, x, layers)


def _output(linear_head: bool, x: Inputs, layers: Layers) -> Outputs:
    return _forward(linear_head, False, x, layers)[0]


def _shape(linear_head: bool, x: Inputs, layers: Layers) -> native.Shape:
    described = tuple(
        native.Layer(
            inputs=0 if layer.weight is None else layer.weight.shape[1],
            outputs=layer.bias.shape[1],
            norm=layer.gain is not None,
            relu=not (linear_head and index == len(layers)),
        )
        for index, layer in enumerate(layers, 1)
    )
    members = len(layers[0].bias)
    return native.Shape(members, x.shape[1], described, shared_input=len(x) < members)


def _forward(linear_head: bool, keep: bool, x: Inputs, layers: Layers) -> list[Array]:
    shape = _shape(linear_head, x, layers)
    output = floats(shape.members, shape.samples, shape.layers[-1].outputs)
    saved = floats(shape.members if keep else 1, shape.saved)

    def twin(x: Inputs, layers: Layers) -> list[Array]:
        return [plain(linear_head, x, layers), jnp.zeros_like(saved)]

    return native_call(native.forward(shape, keep), [output, saved], twin, x, layers)


def _remembering(linear_head: bool, x: CustomVJPPrimal, layers: Any) -> tuple[Outputs, Any]:
    inputs, layers = custom_vjp_primal_tree_values((x, layers))
    output, saved = _forward(linear_head, True, inputs, layers)
    return output, (inputs, output, saved, layers, () if x.perturbed else None)


def _backward(linear_head: bool, remembered: Any, slopes: Outputs) -> tuple[Any, Layers]:
    x, output, saved, layers, wanted = remembered
    shape, to_input = _shape(linear_head, x, layers), wanted is not None
    arrays, structure = jax.tree.flatten(layers)
    results = [floats(shape.scratch), *(floats(*array.shape) for array in arrays)]
    results += [floats(shape.members, *x.shape[1:])] * to_input

    def twin(x: Inputs, _: Array, __: Array, slopes: Outputs, layers: Layers) -> list[Array]:
        each = jnp.broadcast_to(x, (shape.members, *x.shape[1:]))
        of_input, of_layers = jax.vjp(functools.partial(plain, linear_head), each, layers)[1](
            slopes
        )
        return [jnp.zeros_like(results[0]), *jax.tree.leaves(of_layers), *[of_input] * to_input]

    target = native.backward(shape, to_input)
    _, *gradients = native_call(target, results, twin, x, output, saved, slopes, layers)
    of_input = gradients.pop() if to_input else None
    if of_input is not None and shape.shared_input:
        of_input = of_input.sum(axis=0, keepdims=True)
    return of_input, jax.tree.unflatten(structure, gradients)


_trainable = jax.custom_vjp(_output, nondiff_argnums=(0,))
_trainable.defvjp(_remembering, _backward, symbolic_zeros=True)
