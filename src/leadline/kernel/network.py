"""One member's forward and backward passes, over a set of distinct states."""

from typing import NamedTuple

import numpy as np

from leadline.kernel.activations import Layer, activate, pull_back
from leadline.kernel.linalg import multiply, transpose
from leadline.kernel.vector import LANES, compiled, inlined, load, store, total, zeros_like


class Network(NamedTuple):
    """Three layers, each with its bias as its last row.

    `first` has a row per state, since a product with a one-hot vector is a row. `head` has a row
    per action. In an ensemble each array has a leading axis over members. A trained row is three
    times as long as its layer is wide: its weights, then their two Adam moments.
    """

    first: np.ndarray
    second: np.ndarray
    head: np.ndarray


class Pass(NamedTuple):
    """Buffers for a pass. Row i of each belongs to `states[i]`."""

    states: np.ndarray
    first: Layer
    second: Layer
    values: np.ndarray


@inlined
def member_of(ensemble: Network, k: int) -> Network:
    return Network(ensemble.first[k], ensemble.second[k], ensemble.head[k])


@compiled
def forward(network: Network, prior: np.ndarray, activation: int, work: Pass, count: int) -> None:
    """Fills `work.values` with network plus prior at the first `count` of `work.states`."""
    states, first, second, values = work
    for j in range(0, first.linear.shape[1], LANES):
        bias = load(network.first, len(network.first) - 1, j)
        for i in range(count):
            store(first.linear, i, j, load(network.first, states[i], j) + bias)
    activate(first, activation, count)

    inputs = len(network.second) - 1
    multiply(second.linear, first.output, network.second, count, inputs)
    for j in range(0, second.linear.shape[1], LANES):
        bias = load(network.second, inputs, j)
        for i in range(count):
            store(second.linear, i, j, load(second.linear, i, j) + bias)
    activate(second, activation, count)

    actions = len(network.head) - 1
    for a in range(actions):
        offset = network.head[actions, a]
        for i in range(count):
            products = zeros_like(load(network.head, a, 0))
            for j in range(0, second.output.shape[1], LANES):
                products += load(second.output, i, j) * load(network.head, a, j)
            values[i, a] = total(products) + offset + prior[states[i], a]


@inlined
def backward(
    network: Network,
    work: Pass,
    count: int,
    errors: np.ndarray,
    gradient: Network,
    flipped: np.ndarray,
) -> None:
    """Fills `gradient` from `errors`, the gradient for `work.values`.

    `gradient.first` gets only the bias. The gradient for the row of `work.states[i]` is left in
    `work.first.linear[i]`.
    """
    _, first, second, _ = work
    actions, inputs = len(network.head) - 1, len(network.second) - 1

    multiply(gradient.head, errors.T, second.output, actions, count)
    for j in range(0, errors.shape[1], LANES):
        bias = zeros_like(load(errors, 0, j))
        for i in range(count):
            bias += load(errors, i, j)
        store(gradient.head, actions, j, bias)
    multiply(second.upstream, errors, network.head, count, actions)
    pull_back(second, count, gradient.second, inputs)

    multiply(gradient.second, first.output.T, second.linear, inputs, count)
    transpose(flipped, network.second)
    multiply(first.upstream, second.linear, flipped, count, len(flipped))
    pull_back(first, count, gradient.first, 0)
