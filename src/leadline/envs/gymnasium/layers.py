"""Looking inside a wrapped or vector environment."""

import contextlib
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper

from leadline.identity.known import Known
from leadline.identity.modules import find_file, globals_of, is_user_code, is_user_file

_GENERAL = ("gymnasium.vector", "gymnasium.spaces", "numpy", *sys.stdlib_module_names)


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


def mentioned(keys: Iterable[str], layers: list[Any], known: Known) -> set[str]:
    """The keys that the environment's code spells out. Many appear only once the goal is found."""
    held = (type(value) for layer in layers for value in (layer, *vars(layer).values()))
    homes = {base.__module__ for kind in held for base in kind.__mro__}
    specific = (x for x in homes if {x.split(".")[0], x.rpartition(".")[0]}.isdisjoint(_GENERAL))
    files = {x.get("__file__", "") for x in map(globals_of, specific) if not is_user_code(x)}
    for file in filter(is_user_file, map(find_file, known.imports)):
        files |= set(map(str, Path(file).parent.rglob("*.py"))) if "__init__" in file else {file}
    source = "".join(Path(x).read_text(errors="replace") for x in files if x.endswith(".py"))
    return {
        key
        for key in keys
        if key in known.texts or re.search(rf"""["']{key}["']|\b{key}=""", source)
    }
