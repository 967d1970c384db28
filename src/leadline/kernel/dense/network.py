"""Forward and backward passes of multilayer perceptrons.

Every layer is cut into blocks of 64 units, so that one compiled shape serves all widths and depths.
A block of a layer has a row for each input, then its bias, and LayerNorm's gain and offset. The
head has a row for each block and action, then its biases. Beside each row lie Adam's moments, the
target network's row and the gradient. Padding gets no gradient, so it stays zero.
"""

import math

import numpy as np

from leadline.kernel.activations import Layer, activate
from leadline.kernel.dense.linking import compiled, inlined
from leadline.kernel.linalg import multiply, multiply_flipped, transpose
from leadline.kernel.matrix import Mat, from_entry, from_row, load, store
from leadline.kernel.struct import Struct
from leadline.kernel.vector import Vec, filled, spliced, total

BLOCK = 64
ONLINE, MEAN, SQUARE, TARGET, GRADIENT = range(0, 5 * BLOCK, BLOCK)  # Columns of the weights.
BIAS, GAIN, OFFSET = range(-3, 0)  # Rows, from the end of a block.
NOW, NEXT = range(2)  # The two sides of a batch of transitions.
LAYER_NORM_EPSILON = 1e-5
LARGEST_INPUT = 10.0  # In standard deviations.

# `start` is the layer's first row, `stride` the rows of a block, and `place` its first buffer.
LAYER = np.dtype([(name, np.int64) for name in ("start", "stride", "inputs", "units", "place")])


class Networks(Struct):
    """Networks of one shape, `size` rows apart, with buffers for a pass over `rows` samples."""

    weights: Mat
    size: int
    layers: np.ndarray
    head: int
    actions: int
    activation: int
    layer_norm: bool
    # An observation is features, or the number of a row of `table`, or codes that have `offsets`.
    table: np.ndarray
    offsets: np.ndarray
    standardised: bool
    shift: np.ndarray
    scale: np.ndarray
    rows: int
    inputs: Mat  # [block, side, sample]
    active: np.ndarray  # [side, sample, code]: the input that is 1, or −1 for none.
    lanes: Mat  # [block of any layer]: 1 for a unit, and 0 for padding.
    linear: Mat  # [block of any layer, sample], like the next four.
    normalised: Mat
    slope: Mat
    output: Mat
    delta: Mat
    inverse_std: np.ndarray  # [layer, sample]
    spare: Mat
    flipped: Mat


@inlined
def blocks(width: int) -> int:
    return (width + BLOCK - 1) // BLOCK


@inlined
def network(nets: Networks, index: int, column: int) -> Mat:
    return from_entry(nets.weights, index * nets.size, column)


@inlined
def add_to(matrix: Mat, row: int, column: int, vector: Vec) -> None:
    store(matrix, row, column, load(matrix, row, column) + vector)


@inlined
def clear(values: np.ndarray, count: int) -> None:
    for i in range(count):
        for a in range(values.shape[1]):
            values[i, a] = 0


@spliced
def features_of(nets: Networks, obs: np.ndarray) -> np.ndarray:
    return nets.table[int(obs[0])] if len(nets.table) else obs


@compiled
def present(nets: Networks, obs: np.ndarray, side: int, sample: int) -> None:
    """Makes an observation one sample of the next passes."""
    offsets, count = nets.offsets, nets.layers[0].inputs
    if len(offsets):
        active = nets.active[side, sample]
        for j in range(len(offsets)):
            index = offsets[j] + int(obs[j])
            active[j] = index if index < count else -1
        return
    features, shift, scale, rows = features_of(nets, obs), nets.shift, nets.scale, nets.rows
    limit = np.float32(LARGEST_INPUT if nets.standardised else np.inf)
    for block in range(blocks(count)):
        inputs, start = from_row(nets.inputs, (2 * block + side) * rows + sample), block * BLOCK
        for j in range(min(BLOCK, count - start)):
            at = np.uint64(start + j)
            inputs[0, j] = min(max((features[at] - shift[at]) / scale[at], -limit), limit)


@inlined
def _inputs(nets: Networks, layer: int, side: int, block: int) -> Mat:
    if layer == 0:
        return from_row(nets.inputs, (2 * block + side) * nets.rows)
    return from_row(nets.output, (nets.layers[layer - 1].place + block) * nets.rows)


@inlined
def _add_spare(nets: Networks, out: Mat, count: int) -> None:
    spare = nets.spare
    for i in range(count):
        add_to(out, i, 0, load(spare, i, 0))


@compiled
def product(nets: Networks, out: Mat, weights: Mat, layer: int, side: int, count: int) -> None:
    """A layer's inputs times one block of weights."""
    if layer == 0 and len(nets.offsets):
        for i in range(count):
            summed = filled(load(out, i, 0), 0.0)
            for index in nets.active[side, i]:
                if index >= 0:
                    summed += load(weights, index, 0)
            store(out, i, 0, summed)
        return
    inputs = nets.layers[layer].inputs
    for block in range(blocks(inputs)):
        left, right = _inputs(nets, layer, side, block), from_row(weights, block * BLOCK)
        to, inner = nets.spare if block else out, min(BLOCK, inputs - block * BLOCK)
        if count == 1:  # As in acting, where a tile of rows would be mostly waste.
            summed = filled(load(to, 0, 0), 0.0)
            for k in range(inner):
                summed += left[0, k] * load(right, k, 0)
            store(to, 0, 0, summed)
        else:
            multiply(to, left, right, count, inner)
        if block:
            _add_spare(nets, out, count)


@inlined
def _normalise(nets: Networks, weights: Mat, index: int, count: int) -> None:
    """LayerNorm, but for the offset, which is added with the activation."""
    layer, rows, inverse_std = nets.layers[index], nets.rows, nets.inverse_std[index]
    share, width, stride = np.float32(1 / layer.units), blocks(layer.units), layer.stride
    linear, lanes = from_row(nets.linear, layer.place * rows), from_row(nets.lanes, layer.place)
    normalised, ends = (
        from_row(nets.normalised, layer.place * rows),
        from_row(weights, layer.start + stride),
    )
    # In short loops, because the CPU can overlap the passes of those.
    for i in range(count):
        summed = filled(load(lanes, 0, 0), 0.0)
        for b in range(width):
            summed += load(linear, b * rows + i, 0) + load(ends, b * stride + BIAS, 0)
        inverse_std[i] = total(summed) * share
    for i in range(count):
        summed = filled(load(lanes, 0, 0), 0.0)
        for b in range(width):
            z = load(linear, b * rows + i, 0) + load(ends, b * stride + BIAS, 0)
            centred = z - inverse_std[i] * load(lanes, b, 0)
            store(linear, b * rows + i, 0, centred)
            summed += centred * centred
        inverse_std[i] = total(summed) * share
    for i in range(count):
        inverse_std[i] = np.float32(1) / math.sqrt(inverse_std[i] + np.float32(LAYER_NORM_EPSILON))
    for b in range(width):
        gain = load(ends, b * stride + GAIN, 0)
        for i in range(count):
            x = load(linear, b * rows + i, 0) * inverse_std[i]
            store(normalised, b * rows + i, 0, x)
            store(linear, b * rows + i, 0, x * gain)


@compiled
def torso(nets: Networks, weights: Mat, side: int, count: int) -> None:
    for index in range(len(nets.layers)):
        layer = nets.layers[index]
        for b in range(blocks(layer.units)):
            out = from_row(nets.linear, (layer.place + b) * nets.rows)
            product(
                nets, out, from_row(weights, layer.start + b * layer.stride), index, side, count
            )
        if nets.layer_norm:
            _normalise(nets, weights, index, count)
        for b in range(blocks(layer.units)):
            at = (layer.place + b) * nets.rows
            buffers = Layer(
                from_row(nets.linear, at), from_row(nets.slope, at), from_row(nets.output, at)
            )
            bias = layer.start + (b + 1) * layer.stride + (OFFSET if nets.layer_norm else BIAS)
            activate(buffers, from_row(weights, bias), nets.activation, count)


@inlined
def last_features(nets: Networks) -> Mat:
    """[block, sample], from the last pass."""
    return from_row(nets.output, nets.layers[-1].place * nets.rows)


@compiled
def add_head(nets: Networks, head: Mat, count: int, values: np.ndarray) -> None:
    """Adds to `values[sample, action]` a head's outputs on the features of the last pass."""
    features, rows, actions = last_features(nets), nets.rows, nets.actions
    width = blocks(nets.layers[-1].units)
    for a in range(actions):
        bias = head[width * actions + a // BLOCK, a % BLOCK]
        for b in range(width):
            weights = load(head, b * actions + a, 0)
            for i in range(count):
                values[i, a] += total(weights * load(features, b * rows + i, 0)) + bias
            bias = np.float32(0)


@inlined
def _unnormalise(nets: Networks, weights: Mat, index: int, count: int) -> None:
    """Takes `delta` back through LayerNorm."""
    layer, rows, inverse_std = nets.layers[index], nets.rows, nets.inverse_std[index]
    share, width, stride = np.float32(1 / layer.units), blocks(layer.units), layer.stride
    delta, lanes = from_row(nets.delta, layer.place * rows), from_row(nets.lanes, layer.place)
    normalised, ends = (
        from_row(nets.normalised, layer.place * rows),
        from_row(weights, layer.start + stride),
    )
    for b in range(width):
        gain = load(ends, b * stride + GAIN, 0)
        of_gain = of_offset = filled(gain, 0.0)
        for i in range(b * rows, b * rows + count):
            d = load(delta, i, 0)
            of_offset += d
            of_gain += d * load(normalised, i, 0)
            store(delta, i, 0, d * gain)
        store(ends, b * stride + GAIN, GRADIENT, of_gain)
        store(ends, b * stride + OFFSET, GRADIENT, of_offset)
    for i in range(count):
        summed = aligned = filled(load(lanes, 0, 0), 0.0)
        for b in range(width):
            summed += load(delta, b * rows + i, 0)
            aligned += load(delta, b * rows + i, 0) * load(normalised, b * rows + i, 0)
        mean, along = total(summed) * share, total(aligned) * share
        for b in range(width):
            d = load(delta, b * rows + i, 0) - mean * load(lanes, b, 0)
            d -= along * load(normalised, b * rows + i, 0)
            store(delta, b * rows + i, 0, d * inverse_std[i])


@inlined
def _block_gradient(nets: Networks, weights: Mat, index: int, b: int, count: int) -> None:
    """One block's gradient, and its share of the layer below's `delta`."""
    layer, rows = nets.layers[index], nets.rows
    delta = from_row(nets.delta, (layer.place + b) * rows)
    own = from_row(weights, layer.start + b * layer.stride)
    summed = filled(load(delta, 0, 0), 0.0)
    for i in range(count):
        summed += load(delta, i, 0)
    store(own, layer.stride + BIAS, GRADIENT, summed)
    if index == 0 and len(nets.offsets):
        for i in range(count):
            d = load(delta, i, 0)
            for row in nets.active[NOW, i]:
                if row >= 0:
                    add_to(own, row, GRADIENT, d)
        return
    for block in range(blocks(layer.inputs)):
        gradient, inputs = (
            from_entry(own, block * BLOCK, GRADIENT),
            _inputs(nets, index, NOW, block),
        )
        multiply_flipped(gradient, inputs, delta, min(BLOCK, layer.inputs - block * BLOCK), count)
        if index > 0:
            below = from_row(nets.delta, (nets.layers[index - 1].place + block) * rows)
            transpose(nets.flipped, from_row(own, block * BLOCK))
            inner = min(BLOCK, layer.units - b * BLOCK)
            multiply(nets.spare if b else below, delta, nets.flipped, count, inner)
            if b:
                _add_spare(nets, below, count)


@compiled
def backward(nets: Networks, weights: Mat, actions: np.ndarray, errors: np.ndarray) -> None:
    """The gradient of `Σ errors[i] Q(i, actions[i])`, after a pass on the side `NOW`.

    The gradient must be zero beforehand.
    """
    count, rows, choices, last = len(errors), nets.rows, nets.actions, nets.layers[-1]
    head, features, width = from_row(weights, nets.head), last_features(nets), blocks(last.units)
    top = from_row(nets.delta, last.place * rows)
    for i in range(count):
        a = actions[i]
        head[width * choices + a // BLOCK, GRADIENT + a % BLOCK] += errors[i]
        for b in range(width):
            add_to(head, b * choices + a, GRADIENT, errors[i] * load(features, b * rows + i, 0))
            store(top, b * rows + i, 0, errors[i] * load(head, b * choices + a, 0))
    delta, slope = nets.delta, nets.slope
    for index in range(len(nets.layers) - 1, -1, -1):
        layer = nets.layers[index]
        for b in range(layer.place, layer.place + blocks(layer.units)):
            for i in range(b * rows, b * rows + count):
                store(delta, i, 0, load(delta, i, 0) * load(slope, i, 0))
        if nets.layer_norm:
            _unnormalise(nets, weights, index, count)
        for b in range(blocks(layer.units)):
            _block_gradient(nets, weights, index, b, count)
