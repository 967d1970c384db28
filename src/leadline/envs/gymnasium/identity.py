"""The checksum of a Gymnasium environment."""

import dataclasses
import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from leadline.envs.checksums import digest
from leadline.envs.fingerprint import class_text, describe, fingerprint, mentions
from leadline.envs.gymnasium.layers import autoreset_mode, time_limits
from leadline.envs.gymnasium.recipes import Recipe
from leadline.envs.gymnasium.spaces import Codec

_PASSIVE = (
    gymnasium.wrappers.PassiveEnvChecker,
    gymnasium.wrappers.OrderEnforcing,
    gymnasium.wrappers.TimeLimit,
)


def checksum_of(recipe: Recipe, layers: list[Any], hardness_option: str | None) -> str:
    """`recipe` holds the user's own objects, and `layers` are those of a copy made from it."""
    if hardness_option is None:
        return _checksum(layers)
    if recipe.is_instance:
        return _labelled_checksum(layers, hardness_option)
    others = {name: x for name, x in recipe.arguments.items() if name != hardness_option}
    return digest(
        describe(dataclasses.replace(recipe, arguments=others)),
        *(class_text(type(layer)) for layer in layers if not isinstance(layer, _PASSIVE)),
    )


def _checksum(layers: list[Any]) -> str:
    spec = layers[0].unwrapped.spec
    return digest(
        Codec.of(layers[0]).to_json(),
        describe([time_limits(layers), spec.kwargs if spec else None]),
        *_describe_layers(layers),
    )


def _labelled_checksum(layers: list[Any], option: str) -> str:
    """Leaves out an instance's hardness and what follows from it, such as its spaces."""
    spec = layers[0].unwrapped.spec
    kwargs = spec.kwargs if spec else {}
    if option not in kwargs and not any(mentions(layer, option) for layer in layers):
        warnings.warn(
            f"{type(layers[-1]).__name__} has no argument {option!r}, so instances that differ "
            "will not be fitted together. Name the one that differs in env.hardness_option.",
            stacklevel=2,
        )
        return _checksum(layers)
    limits = time_limits([layer for layer in layers if isinstance(layer, _PASSIVE)])
    others = {name: value for name, value in kwargs.items() if name != option}
    return digest(describe([limits, others]), *_describe_layers(layers, option))


def _describe_layers(layers: list[Any], apart_from: str | None = None) -> Iterator[str]:
    for layer in layers:
        if isinstance(layer, SyncVectorEnv | AsyncVectorEnv):
            yield autoreset_mode(layer).name
        elif not isinstance(layer, _PASSIVE):
            yield fingerprint(layer, apart_from)
