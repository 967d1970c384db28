"""A new copy of an environment that has changed as training has changed the original."""

import contextlib
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from leadline.envs.gymnasium.guard import GENERATORS, Guard
from leadline.envs.gymnasium.layers import layers_of
from leadline.identity.hashing import Hasher

Changes = list[dict[str, Any]]  # The attributes of each layer.


class Original:
    """Make it as training starts. What it holds from then on, such as a log, is not a change."""

    def __init__(self, env: Any) -> None:
        self._layers = _layers(env)
        self._first = list(map(_checksums, self._layers))

    def changes(self) -> Changes:
        return [
            {
                name: vars(layer)[name]
                for name, x in _checksums(layer).items()
                if first.get(name) != x
            }
            for layer, first in zip(self._layers, self._first, strict=True)
        ]


def apply(changes: Changes, env: Any) -> None:
    for layer, attributes in zip(_layers(env), changes, strict=False):
        vars(layer).update(attributes)


def _layers(env: Any) -> list[Any]:
    """Without those that a simulator adds as it starts."""
    added = Guard, gymnasium.wrappers.RecordEpisodeStatistics
    return [layer for layer in layers_of(env) if not isinstance(layer, added)]


def _checksums(layer: Any) -> dict[str, str]:
    """Of the attributes that can be copied, and that neither lead to a layer nor hold chance."""
    found = {}
    for name, value in vars(layer).items() if not isinstance(layer, VectorEnv) else ():
        if not isinstance(value, (*GENERATORS, gymnasium.Space)):
            with contextlib.suppress(Exception):  # A `__reduce__` is anyone's code.
                found[name] = Hasher(_refuse_layers).of(value)
    return found


def _refuse_layers(value: Any) -> None:
    if isinstance(value, gymnasium.Env):
        raise TypeError
