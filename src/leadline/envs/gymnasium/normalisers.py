"""The running statistics of Gymnasium's `NormalizeObservation` and `NormalizeReward`."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv
from gymnasium.wrappers import NormalizeReward, RecordEpisodeStatistics

from leadline.core.environment import Normalisers
from leadline.envs.gymnasium.layers import layers_of

WRAPPERS = {"obs_rms": "NormalizeObservation", "return_rms": "NormalizeReward"}


@dataclasses.dataclass
class _Frozen:
    mean: np.ndarray
    var: np.ndarray

    def update(self, batch: np.ndarray) -> None: ...


def _holders(env: Any) -> Iterator[tuple[str, Any]]:
    for layer in layers_of(env):
        for name in WRAPPERS:
            elsewhere = isinstance(layer, AsyncVectorEnv)
            if all(layer.call("has_wrapper_attr", name)) if elsewhere else name in vars(layer):
                yield name, layer


def record_raw_returns(env: Any) -> None:
    """Normalised returns are in a unit that no other run shares, so the raw ones are needed too."""
    layers = list(layers_of(env))
    if not any(hasattr(layer, "episode_returns") for layer in layers):
        for layer in layers:
            if isinstance(layer, NormalizeReward) and not layer.env.has_wrapper_attr("return_rms"):
                layer.env = RecordEpisodeStatistics(layer.env)


def read_normalisers(env: Any) -> Normalisers:
    """Of several copies, the first one's."""
    found: Normalisers = {}
    for name, layer in _holders(env):
        held = layer.get_attr(name)[0] if isinstance(layer, AsyncVectorEnv) else vars(layer)[name]
        if hasattr(held, "mean") and hasattr(held, "var"):
            found.setdefault(
                name, {x: np.asarray(getattr(held, x)).tolist() for x in ("mean", "var")}
            )
    return found


def freeze_normalisers(env: Any, normalisers: Normalisers) -> None:
    for name, layer in _holders(env):
        if name in normalisers:
            frozen = _Frozen(**{key: np.array(x) for key, x in normalisers[name].items()})
            if isinstance(layer, AsyncVectorEnv):
                layer.set_attr(name, frozen)
            else:
                setattr(layer, name, frozen)
