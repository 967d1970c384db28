"""The forward and backward passes of ReLU perceptrons, each as one foreign call.

Every array has a leading axis over members. A layer's arrays are its weight and bias, and then any
LayerNorm's gain and offset.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from llvmlite import ir

from leadline.native.arithmetic import FLOAT, Arithmetic, Matrix
from leadline.native.ffi import Value

NORM_EPSILON = 1e-5


class Layer(NamedTuple):
    """One with no `inputs` has no weight: it is given the product, such as rows looked up."""

    inputs: int
    outputs: int
    norm: bool
    relu: bool


class Shape(NamedTuple):
    members: int
    samples: int
    layers: tuple[Layer, ...]
    shared_input: bool  # Whether the input alone has no axis over members.

    @property
    def saved(self) -> int:
        """The floats that one member's forward pass leaves for its backward pass."""
        per_sample = sum(x.outputs + x.norm * (x.outputs + 1) for x in self.layers)
        return -(-self.samples * per_sample // 16) * 16

    @property
    def scratch(self) -> int:
        """The floats that the backward pass works in: two layers' slopes and a weight's mirror."""
        widest = max(max(x.inputs, x.outputs) for x in self.layers)
        return 2 * self.samples * widest + max(x.inputs * x.outputs for x in self.layers)


class _Weights(NamedTuple):
    weight: Matrix
    bias: Matrix
    gain: Matrix
    offset: Matrix


class _Saved(NamedTuple):
    output: Matrix
    standardised: Matrix
    reciprocal_std: Matrix


class _Pass(Arithmetic):
    def __init__(self, shape: Shape, *details: object) -> None:
        super().__init__(shape, *details)
        self.shape = shape

    def inputs(self, member: Value) -> Matrix:
        first, member = self.shape.layers[0], 0 if self.shape.shared_input else member
        width = first.inputs or first.outputs
        return self.matrix(self.argument(0), member, self.shape.samples, width)

    def weights(self, arrays: Iterator[Value], member: Value) -> list[_Weights]:
        def take(height: int, width: int) -> Matrix:
            return self.matrix(next(arrays), member, height, width) if height else Matrix(0, 0, 0)

        heights = [(x, (x.inputs, 1, x.norm, x.norm)) for x in self.shape.layers]
        return [_Weights(*(take(height, x.outputs) for height in each)) for x, each in heights]

    def saved(self, start: Value) -> list[_Saved]:
        """The columns of single numbers come last, so that the rest stay aligned."""
        samples, layers, places = self.shape.samples, self.shape.layers, []
        for width in [x.outputs * on for x in layers for on in (1, x.norm)] + [
            x.norm for x in layers
        ]:
            places.append(Matrix(start, samples, width))
            start = self.at(start, samples * width)
        ends = places[2 * len(layers) :]
        return [_Saved(places[2 * i], places[2 * i + 1], end) for i, end in enumerate(ends)]

    def centred(self, row: Value) -> Value:
        return self.fsub(row, self.spread(self.mean(row), row.type.count))

    def activate(self, layer: Layer, weights: _Weights, saved: _Saved, product: Matrix) -> None:
        with self.loop(product.height) as sample:
            z = self.row(product, sample)
            if not layer.inputs:
                z = self.fadd(z, self.row(weights.bias))
            if layer.norm:
                z = self.centred(z)
                variance = self.mean(self.fmul(z, z))
                variance = self.fadd(variance, variance.type([NORM_EPSILON]))
                std = self.external("llvm.sqrt.v1f32", variance.type, variance)
                self.set_row(saved.reciprocal_std, sample, scale := self.fdiv(std.type([1.0]), std))
                z = self.fmul(z, self.spread(scale, layer.outputs))
                self.set_row(saved.standardised, sample, z)
                z = self.multiply_add(z, self.row(weights.gain), self.row(weights.offset))
            self.set_row(saved.output, sample, self.relu(z) if layer.relu else z)

    def deactivate(
        self, layer: Layer, weights: _Weights, saved: _Saved, gradient: _Weights, *slopes: Matrix
    ) -> None:
        """From the slopes at a layer's output to those at its product."""
        after, before = slopes
        zeros = ir.VectorType(FLOAT, layer.outputs)(None)
        names = _Weights._fields[1 : 2 + 2 * layer.norm]
        sums = {name: self.variable(self.padded(zeros)) for name in names}

        def add(name: str, row: Value) -> None:
            self.store(self.fadd(self.load(sums[name]), self.padded(row)), sums[name])

        with self.loop(after.height) as sample:
            slope = self.row(after, sample)
            if layer.relu:
                on = self.fcmp_ordered(">", self.row(saved.output, sample), zeros)
                slope = self.select(on, slope, zeros)
            if layer.norm:
                unit = self.row(saved.standardised, sample)
                add("offset", slope)
                add("gain", self.fmul(slope, unit))
                slope = self.fmul(slope, self.row(weights.gain))
                along = self.spread(self.mean(self.fmul(slope, unit)), layer.outputs)
                slope = self.fsub(self.centred(slope), self.fmul(unit, along))
                scale = self.spread(self.row(saved.reciprocal_std, sample), layer.outputs)
                slope = self.fmul(slope, scale)
            add("bias", slope)
            self.set_row(before, sample, slope)
        for name, total in sums.items():
            self.set_row(getattr(gradient, name), 0, self.resized(self.load(total), layer.outputs))


def _count(shape: Shape) -> int:
    return sum(1 + bool(x.inputs) + 2 * x.norm for x in shape.layers)


@functools.cache
def forward(shape: Shape, keep: bool) -> str:
    """The target from the input and the layers' arrays to the output and what is `saved`.

    Unless that is to be kept, the members take turns in the room of one.
    """
    code = _Pass(shape, "forward", keep)
    with code.loop(shape.members) as member:
        arrays = (code.argument(1 + index) for index in range(_count(shape)))
        saved = code.saved(code.at(code.result(1), member, shape.saved * keep))
        out = code.matrix(code.result(0), member, shape.samples, shape.layers[-1].outputs)
        saved[-1], x = saved[-1]._replace(output=out), code.inputs(member)
        for layer, weights, own in zip(
            shape.layers, code.weights(arrays, member), saved, strict=True
        ):
            if layer.inputs:
                code.product(own.output, x, weights.weight, weights.bias.start)
            if layer.relu:
                code.activate(layer, weights, own, own.output if layer.inputs else x)
            x = own.output
    code.register()
    return code.function.name


@functools.cache
def backward(shape: Shape, to_input: bool) -> str:
    """The target from the input, output, `saved`, the output's slopes and the layers' arrays.

    It gives `scratch`, the gradient of each of those arrays, and if asked the input's slopes.
    """
    code, count, samples = _Pass(shape, "backward", to_input), _count(shape), shape.samples
    room = samples * max(max(x.inputs, x.outputs) for x in shape.layers)
    with code.loop(shape.members) as member:
        weights = code.weights((code.argument(4 + index) for index in range(count)), member)
        gradients = code.weights((code.result(1 + index) for index in range(count)), member)
        saved = code.saved(code.at(code.argument(2), member, shape.saved))
        out, slopes = (
            code.matrix(code.argument(i), member, samples, shape.layers[-1].outputs) for i in (1, 3)
        )
        saved[-1] = saved[-1]._replace(output=out)
        here, below, mirror = (code.at(code.result(0), index, room) for index in range(3))
        for index, layer in reversed(list(enumerate(shape.layers))):
            if index == 0 and to_input:
                size = samples * (layer.inputs or layer.outputs)
                below = code.at(code.result(1 + count), member, size)
            inner = Matrix(here if layer.inputs or not to_input else below, samples, layer.outputs)
            code.deactivate(layer, weights[index], saved[index], gradients[index], slopes, inner)
            if layer.inputs:
                x = saved[index - 1].output if index else code.inputs(member)
                code.product(gradients[index].weight, x, inner, transposed=True)
            if layer.inputs and (index or to_input):
                slopes = Matrix(below, samples, layer.inputs)
                code.product(slopes, inner, code.transpose(mirror, weights[index].weight))
    code.register()
    return code.function.name
