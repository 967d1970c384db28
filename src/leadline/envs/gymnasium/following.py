"""A new copy of an environment that has changed as training has changed the original."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, VectorEnv

from leadline.envs.gymnasium.guard import GENERATORS, Guard
from leadline.envs.gymnasium.layers import layers_of
from leadline.identity.hashing import Hasher

_PLAIN = (int, float, str, np.generic, np.ndarray)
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


def carried_over(env: Any) -> Iterator[Callable[[Any], Any]]:
    """Wrappers that give a copy what has been set on the environments in other processes."""
    vector = env.unwrapped
    if isinstance(vector, AsyncVectorEnv):
        with vector.env_fns[0]() as twin:
            # To ask a process for what it cannot pickle would end it.
            held = (pair for layer in layers_of(twin) for pair in vars(layer).items())
            plain = {name for name, x in held if isinstance(x, _PLAIN) and name[0] != "_"}
        shared = (name for name in sorted(plain) if all(vector.call("has_wrapper_attr", name)))
        yield functools.partial(_with_attributes, {name: vector.get_attr(name) for name in shared})


def _with_attributes(attributes: dict[str, Any], env: Any) -> Any:
    for name, values in attributes.items():
        env.unwrapped.set_attr(name, values)
    return env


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
