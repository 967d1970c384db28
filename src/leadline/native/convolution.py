"""The forward and backward passes of a zero-padded 3×3 convolution with ReLU, as foreign calls.

A row of a padded image is a matrix of overlapping windows, so no patches are ever copied out.
"""

import functools
from typing import NamedTuple

from llvmlite import ir

from leadline.native.arithmetic import FLOAT, Arithmetic, Matrix
from leadline.native.ffi import Value


class Shape(NamedTuple):
    members: int
    samples: int
    height: int
    width: int
    channels: int
    filters: int
    stride: int
    shared_input: bool  # Whether the images alone have no axis over members.

    @property
    def output(self) -> tuple[int, int, int]:
        return -(-self.height // self.stride), -(-self.width // self.stride), self.filters

    @property
    def room(self) -> int:
        """The floats of a padded image, an output or the weights, whichever are most."""
        pixels = (self.height + 2) * (self.width + 2)
        return max(pixels * max(self.channels, self.filters), 9 * self.channels * self.filters)


class _Pass(Arithmetic):
    def __init__(self, shape: Shape, *details: object) -> None:
        super().__init__(shape, *details)
        self.shape = shape

    def image(self, array: Value, member: Value | int, sample: Value) -> Matrix:
        _, samples, height, width, channels, *_ = self.shape
        start = self.at(array, member, samples * height * width * channels)
        return self.matrix(start, sample, height, width * channels)

    def pixels(self, array: Value, member: Value, sample: Value) -> Matrix:
        """Of an output."""
        height, width, filters = self.shape.output
        start = self.at(array, member, self.shape.samples * height * width * filters)
        return self.matrix(start, sample, height * width, filters)

    def inside(self, padded: Value) -> Matrix:
        _, _, height, width, channels, *_ = self.shape
        start = self.at(padded, width + 3, channels)
        return Matrix(start, height, width * channels, (width + 2) * channels)

    def pad(self, padded: Value, member: Value, sample: Value) -> None:
        """Its border must be zero already."""
        image = self.image(self.argument(0), 0 if self.shape.shared_input else member, sample)
        self.copy(self.inside(padded), image)

    def windows(self, padded: Value, y: Value, down: int) -> Matrix:
        """For each pixel of an output's row, one of the three rows of its neighbourhood."""
        _, _, _, width, channels, _, stride, _ = self.shape
        line = (width + 2) * channels
        start = self.at(self.at(padded, y, stride * line), down, line)
        return Matrix(start, self.shape.output[1], 3 * channels, stride * channels)

    def thirds(self, array: Value, member: Value) -> list[Matrix]:
        """The weights of each row of the neighbourhood."""
        sides = 3 * self.shape.channels, self.shape.filters
        start = self.at(array, member, 3 * sides[0] * sides[1])
        return [self.matrix(start, down, *sides) for down in range(3)]


@functools.cache
def forward(shape: Shape) -> str:
    """The target from images, weights and biases to the output and one `room` of scratch."""
    code, (height, width, filters) = _Pass(shape, "convolve"), shape.output
    code.clear(padded := code.result(1), shape.room)
    with code.loop(shape.members) as member, code.loop(shape.samples) as sample:
        code.pad(padded, member, sample)
        out = code.pixels(code.result(0), member, sample)
        bias = code.at(code.argument(2), member, filters)
        with code.loop(height) as y:
            row = code.matrix(out.start, y, width, filters)
            for down, weight in enumerate(code.thirds(code.argument(1), member)):
                windows = code.windows(padded, y, down)
                code.product(row, windows, weight, None if down else bias, add=down > 0)
        with code.loop(out.height) as pixel:
            code.set_row(out, pixel, code.relu(code.row(out, pixel)))
    code.register()
    return code.function.name


@functools.cache
def backward(shape: Shape, to_input: bool) -> str:
    """The target from images, weights, the output and its slopes.

    It gives four `room`s of scratch, the gradients of weights and biases, and any of the images.
    """
    code, (height, width, filters) = _Pass(shape, "deconvolve", to_input), shape.output
    padded, below, inner, mirror = (code.at(code.result(0), i, shape.room) for i in range(4))
    zeros, third = ir.VectorType(FLOAT, filters)(None), 3 * shape.channels * filters
    code.clear(padded, shape.room)
    code.clear(code.result(1), shape.members * 3 * third)
    with code.loop(shape.members) as member:
        bias, weights = code.variable(zeros), code.thirds(code.argument(1), member) * to_input
        mirrors = [code.transpose(code.at(mirror, i, third), x) for i, x in enumerate(weights)]
        with code.loop(shape.samples) as sample:
            code.pad(padded, member, sample)
            out, slopes = (code.pixels(code.argument(i), member, sample) for i in (2, 3))
            with code.loop(out.height) as pixel:
                on = code.fcmp_ordered(">", code.row(out, pixel), zeros)
                slope = code.select(on, code.row(slopes, pixel), zeros)
                code.set_row(out._replace(start=inner), pixel, slope)
                code.store(code.fadd(code.load(bias), slope), bias)
            code.clear(below, shape.room * to_input)
            with code.loop(height) as y:
                row = code.matrix(inner, y, width, filters)
                for down, total in enumerate(code.thirds(code.result(1), member)):
                    windows = code.windows(padded, y, down)
                    code.product(total, windows, row, transposed=True, add=True)
                for down, weight in enumerate(mirrors):
                    code.product(code.windows(below, y, down), row, weight, add=True)
            if to_input:
                code.copy(code.image(code.result(3), member, sample), code.inside(below))
        code.write(code.at(code.result(2), member, filters), code.load(bias))
    code.register()
    return code.function.name
