"""A first layer for states that are images, which visits only its non-zero pixels."""

from typing import NamedTuple

import numpy as np

from leadline.kernel import adam
from leadline.kernel.matrix import Mat, load, store
from leadline.kernel.vector import filled, inlined

# A non-zero pixel's brightness, with its place in the image or, once sorted by place, its image.
PIXEL = np.dtype([("index", np.uint32), ("value", np.float32)])


class Images(NamedTuple):
    starts: np.ndarray  # [state + 1]: where a state's pixels begin in `nonzero`.
    nonzero: np.ndarray
    by_place: np.ndarray  # [pixel, image]: a buffer for the non-zero pixels of a pass.
    counts: np.ndarray  # [pixel]: how much of `by_place` is in use. Zero between passes.


def new_images(pixels: np.ndarray, room: int) -> Images:
    """From a row of bytes per state, for passes of `room` states. The last state is black."""
    from scipy import sparse  # Slow to import, and only images need it.

    table = sparse.csr_array(pixels)
    nonzero = np.empty(table.nnz, PIXEL)
    nonzero["index"], nonzero["value"] = table.indices, table.data / np.float32(255)
    starts = np.append(table.indptr, table.nnz).astype(np.int64)
    # A spare cache line in each row keeps the rows from competing for the same cache sets.
    by_place = np.zeros((pixels.shape[1], room + 8), PIXEL)
    return Images(starts, nonzero, by_place, np.zeros(len(by_place), np.uint32))


@inlined
def _combine(rows: Mat, terms: np.ndarray, start: int, stop: int) -> Mat:
    total = filled(load(rows, 0, 0), 0.0)
    for j in range(np.uint64(start), np.uint64(stop)):
        total += terms[j].value * load(rows, terms[j].index, 0)
    return total


@inlined
def project(images: Images, layer: Mat, states: np.ndarray, count: int, out: Mat) -> None:
    """`out[i] = image of states[i] @ layer`."""
    for i in range(count):
        start, stop = images.starts[states[i]], images.starts[states[i] + 1]
        store(out, i, 0, _combine(layer, images.nonzero, start, stop))


@inlined
def apply_gradient(
    images: Images, layer: Mat, states: np.ndarray, count: int, deltas: Mat, step: adam.Gap
) -> None:
    """Steps every pixel's row, given the gradient for what `project` made."""
    counts = images.counts
    for i in range(count):
        for j in range(images.starts[states[i]], images.starts[states[i] + 1]):
            pixel = images.nonzero[np.uint64(j)]
            slot = images.by_place[pixel.index, counts[pixel.index]]
            slot.index, slot.value = i, pixel.value
            counts[pixel.index] += 1
    for place in range(len(counts)):
        adam.apply_gradient(
            layer, place, _combine(deltas, images.by_place[place], 0, counts[place]), step
        )
        counts[place] = 0
