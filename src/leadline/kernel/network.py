"""One member's forward and backward passes, over a set of distinct states."""

from typing import Any, NamedTuple

import numpy as np

from leadline.kernel import adam, images
from leadline.kernel.activations import Layer, activate
from leadline.kernel.linalg import multiply, multiply_flipped, transpose
from leadline.kernel.matrix import Mat, from_row, height, load, store, width
from leadline.kernel.vector import filled, inlined, total


class Network(NamedTuple):
    """Three layers of trained rows, each with its bias as its last row.

    `first` has a row per state, since a product with a one-hot vector is a row, or else one per
    pixel. `head` has a row per action. In an ensemble each has a leading axis over members.
    """

    first: Any
    second: Any
    head: Any


class Pass(NamedTuple):
    """Buffers for a pass. Row i of each layer belongs to `states[i]`."""

    states: np.ndarray
    first: Layer
    second: Layer
    values: Mat  # [state, action], at the states of the pass.
    errors: Mat  # [state, action]: the gradient for `values`. Zero between passes.
    upstream: Mat  # The gradient for the first layer's output.
    gradient: Mat  # For the second layer's weights.
    flipped: Mat
    images: Any  # The states' `Images`, or None if they are one-hot.


@inlined
def member_of(stack: Mat, k: int) -> Mat:
    return from_row(stack, k * height(stack))


@inlined
def network_of(ensemble: Network, k: int) -> Network:
    first, second, head = ensemble
    return Network(member_of(first, k), member_of(second, k), member_of(head, k))


@inlined
def forward(network: Network, prior: Mat, activation: int, work: Pass, count: int) -> None:
    """From the rows in `work.first.linear`, fills `work.values` with network plus prior."""
    first, second, head = work.first, work.second, network.head
    inputs, actions = width(first.output), width(prior)
    activate(first, from_row(network.first, height(network.first) - 1), activation, count)
    multiply(second.linear, first.output, network.second, count, inputs)
    activate(second, from_row(network.second, inputs), activation, count)
    for i in range(count):
        state, features = work.states[i], load(second.output, i, 0)
        for a in range(actions):
            offset = head[actions, a] + prior[state, a]
            work.values[state, a] = total(features * load(head, a, 0)) + offset


@inlined
def _backward_head(network: Network, work: Pass, count: int, step: adam.Gap, fixed: bool) -> None:
    """Leaves the gradient for the second layer's pre-activation in its `linear`."""
    second, head, errors, actions = work.second, network.head, work.errors, width(work.errors)
    bias = filled(load(second.slope, 0, 0), 0.0)
    for i in range(count):
        upstream = errors[work.states[i], 0] * load(head, 0, 0)
        for a in range(1, actions):
            upstream += errors[work.states[i], a] * load(head, a, 0)
        delta = load(second.slope, i, 0) * upstream
        store(second.linear, i, 0, delta)
        bias += delta
    adam.apply_gradient(network.second, width(work.first.output), bias, step)

    if fixed:
        for i in range(count):
            for a in range(actions):
                errors[work.states[i], a] = 0
        return
    zeros, sums = filled(load(head, 0, 0), 0.0), work.gradient
    store(sums, 0, 0, zeros)
    for a in range(actions):
        weights, offset = zeros, np.float32(0)
        for i in range(count):
            error = errors[work.states[i], a]
            errors[work.states[i], a] = 0
            weights += error * load(second.output, i, 0)
            offset += error
        adam.apply_gradient(head, a, weights, step)
        sums[0, a] = offset
    adam.apply_gradient(head, actions, filled(zeros, load(sums, 0, 0)), step)


@inlined
def _backward_first(layer: Mat, work: Pass, pictures: Any, count: int, step: adam.Gap) -> None:
    bias = filled(load(work.first.slope, 0, 0), 0.0)
    for i in range(count):
        delta = load(work.first.slope, i, 0) * load(work.upstream, i, 0)
        if pictures is None:
            adam.accumulate(layer, work.states[i], delta)
        else:
            store(work.first.linear, i, 0, delta)
        bias += delta
    if pictures is not None:
        images.apply_gradient(pictures, layer, work.states, count, work.first.linear, step)
    adam.apply_gradient(layer, height(layer) - 1, bias, step)


@inlined
def backward(network: Network, work: Pass, count: int, step: adam.Gap, fixed_head: bool) -> None:
    """Takes a step against `work.errors`. One-hot states' own rows are left for `adam.settle`."""
    first, second, inputs = work.first, work.second, width(work.first.output)
    _backward_head(network, work, count, step, fixed_head)

    transpose(work.flipped, network.second)
    multiply_flipped(work.gradient, first.output, second.linear, inputs, count)
    for row in range(inputs):
        adam.apply_gradient(network.second, row, load(work.gradient, row, 0), step)

    multiply(work.upstream, second.linear, work.flipped, count, width(second.linear))
    _backward_first(network.first, work, work.images, count, step)
