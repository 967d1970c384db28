"""Looking inside a wrapped or vector environment."""

import contextlib
from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper


def layers_of(env: Any, twins: contextlib.ExitStack | None = None) -> Iterator[Any]:
    """Every wrapper and environment inside `env`, from the outside in.

    Those in other processes are left out, unless there is a stack to hold `twins` of them.
    """
    yield env
    if isinstance(env, gymnasium.Wrapper | VectorWrapper):
        yield from layers_of(env.env, twins)
    elif isinstance(env, SyncVectorEnv):
        for inner in env.envs:
            yield from layers_of(inner, twins)
    elif isinstance(env, AsyncVectorEnv) and twins is not None:
        for make in env.env_fns:
            yield from layers_of(twins.enter_context(make()), twins)


def _own_limit(layer: Any) -> int | None:
    if isinstance(layer, gymnasium.wrappers.TimeLimit):
        return layer._max_episode_steps
    # Native vector environments have no wrapper for it, and keep it under this name.
    limit = vars(layer).get("max_episode_steps") if isinstance(layer, VectorEnv) else None
    return limit if isinstance(limit, int) and limit > 0 else None


def time_limits(layers: list[Any]) -> list[int]:
    return [limit for layer in layers if (limit := _own_limit(layer))]


def autoreset_mode(env: VectorEnv) -> AutoresetMode:
    # Gymnasium writes the mode into metadata that all instances of the inner class share, so a
    # vector environment made later can overwrite it. The attribute is this one's own.
    declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
