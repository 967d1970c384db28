"""A 3×3 convolution with ReLU on batches: in native code on a CPU, and as plain JAX elsewhere."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import CustomVJPPrimal, custom_vjp_primal_tree_values
from jaxtyping import Array, Float

from leadline.native import convolution as native
from leadline.parts.twins import floats, native_call

Images = Float[Array, "#member sample height width channel"]


def plain(stride: int, image: Array, weight: Float[Array, "patch filter"], bias: Array) -> Array:
    """On one zero-padded image, as a matrix product with each pixel's neighbourhood."""
    # An ensemble's convolutions would be grouped ones, which XLA runs slowly on a CPU.
    height, width, _ = image.shape
    padded = jnp.pad(image, ((1, 1), (1, 1), (0, 0)))
    shifts = [(down, right) for down in range(3) for right in range(3)]
    views = [padded[y : y + height : stride, x : x + width : stride] for y, x in shifts]
    return jax.nn.relu(jnp.concatenate(views, axis=-1) @ weight + bias[None, None])


def plain_batches(stride: int, images: Images, weight: Array, bias: Array) -> Images:
    """What `convolution` computes."""
    each = jnp.broadcast_to(images, (len(weight), *images.shape[1:]))
    return jax.vmap(jax.vmap(functools.partial(plain, stride), (0, None, None)))(each, weight, bias)


def convolution(stride: int, images: Images, weight: Array, bias: Array) -> Images:
    # Under a caller's `vmap`, a backward pass would make one gradient for each lone sample.
    return (_output if images.shape[1] == 1 else _trainable)(stride, images, weight, bias)


def _shape(stride: int, images: Images, weight: Array) -> native.Shape:
    (_, samples, height, width, channels), (members, _, filters) = images.shape, weight.shape
    shared = len(images) < members
    return native.Shape(members, samples, height, width, channels, filters, stride, shared)


def _output(stride: int, images: Images, weight: Array, bias: Array) -> Images:
    shape = _shape(stride, images, weight)
    results = [floats(shape.members, shape.samples, *shape.output), floats(shape.room)]

    def twin(*arguments: Array) -> list[Array]:
        return [plain_batches(stride, *arguments), jnp.zeros(shape.room)]

    return native_call(native.forward(shape), results, twin, images, weight, bias)[0]


def _remembering(stride: int, images: CustomVJPPrimal, *layer: Any) -> tuple[Images, Any]:
    arguments = custom_vjp_primal_tree_values((images, *layer))
    output = _output(stride, *arguments)
    return output, (arguments, output, () if images.perturbed else None)


def _backward(stride: int, remembered: Any, slopes: Images) -> tuple[Any, Array, Array]:
    (images, weight, bias), output, wanted = remembered
    shape, to_input = _shape(stride, images, weight), wanted is not None
    results = [floats(4 * shape.room), floats(*weight.shape), floats(*bias.shape)]
    results += [floats(shape.members, *images.shape[1:])] * to_input

    def twin(images: Images, weight: Array, _: Array, slopes: Images, bias: Array) -> list[Array]:
        each = jnp.broadcast_to(images, (shape.members, *images.shape[1:]))
        _, pull_back = jax.vjp(functools.partial(plain_batches, stride), each, weight, bias)
        of_images, *of_layer = pull_back(slopes)
        return [jnp.zeros(4 * shape.room), *of_layer, *[of_images] * to_input]

    target, arguments = native.backward(shape, to_input), (images, weight, output, slopes, bias)
    _, of_weight, of_bias, *of_images = native_call(target, results, twin, *arguments)
    if to_input and shape.shared_input:
        of_images[0] = of_images[0].sum(axis=0, keepdims=True)
    return of_images[0] if to_input else None, of_weight, of_bias


_trainable = jax.custom_vjp(_output, nondiff_argnums=(0,))
_trainable.defvjp(_remembering, _backward, symbolic_zeros=True)
