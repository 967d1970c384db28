"""Where each weight of a JAX network lies among the dense kernel's blocks."""

import re

import numpy as np

from leadline.engines.job import Arrays
from leadline.kernel.dense.network import BIAS, BLOCK, GAIN, OFFSET, Networks

_LEAF = re.compile(r"(?:layers|norms)/(\d+)/(weight|bias|gain|offset)$|head/(weight|bias)$")


def _places(nets: Networks, name: str) -> tuple[np.ndarray, np.ndarray] | None:
    """The rows and columns, within a network, of the leaf with this path, if it has any."""
    if (found := _LEAF.search(name)) is None:
        return None
    layer = nets.layers[int(found[1] or -1)]
    block, column = np.divmod(np.arange(layer["units"]), BLOCK)
    actions = np.arange(nets.actions)
    if found[3] == "weight":
        return nets.head + block[:, None] * nets.actions + actions, column[:, None]
    if found[3] == "bias":
        return nets.head + (block[-1] + 1) * nets.actions + actions // BLOCK, actions % BLOCK
    starts = layer["start"] + block * layer["stride"]
    if found[2] == "weight":
        return starts + np.arange(layer["inputs"])[:, None], column
    return starts + layer["stride"] + {"bias": BIAS, "gain": GAIN, "offset": OFFSET}[
        found[2]
    ], column


def _stack(nets: Networks, first: int, count: int, column: int) -> np.ndarray:
    rows = nets.weights.array[first * nets.size : (first + count) * nets.size]
    return rows.reshape(count, nets.size, -1)[..., column : column + BLOCK]


def write(nets: Networks, leaves: Arrays, first: int, count: int, column: int) -> None:
    """Sets `count` networks, from the `first` on, from a JAX network's or ensemble's leaves."""
    for name, leaf in leaves.items():
        if places := _places(nets, name):
            _stack(nets, first, count, column)[:, *places] = leaf


def write_sampled_head(nets: Networks, actor: int, weights: np.ndarray) -> None:
    """Bayesian DQN's, which follow its one network. `weights` is [feature, action]."""
    places = _places(nets, "head/weight")
    assert places is not None
    nets.weights.array[places[0] + (actor + 1) * (nets.size - nets.head), places[1]] = weights


def read(nets: Networks, name: str, first: int, count: int, column: int) -> np.ndarray | None:
    """One leaf of those networks, with an axis over them."""
    places = _places(nets, name)
    return places and _stack(nets, first, count, column)[:, *places]
