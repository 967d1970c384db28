"""What a Gymnasium environment is known by."""

import dataclasses
import inspect
import secrets
import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from leadline.envs.gymnasium.layers import autoreset_mode, layers_of
from leadline.envs.gymnasium.recipes import Instance, Recipe, load
from leadline.envs.gymnasium.snapshots import Pickler
from leadline.identity.checksums import digest
from leadline.identity.contents import Contents
from leadline.identity.known import Known

# These lead to other layers, or are filled in by looking at an environment.
_NOT_HELD = ("env", "envs", "env_fns", "_np_random", "_np_random_seed", "_cached_spec")


def identify(recipe: Recipe, copies: list[Any], hardness_option: str | None, named: bool) -> Known:
    """`recipe` holds the user's own objects, and `copies` are the layers of one made from it."""
    versions = [
        getattr(layer, "version", None) for layer in copies if hasattr(type(layer), "version")
    ]
    if isinstance(recipe.maker, Instance):
        known = _of_instance(recipe.maker.env, [recipe.wrappers, versions], hardness_option, named)
        return dataclasses.replace(known, own=True)
    arguments = {name: x for name, x in recipe.arguments.items() if name != hardness_option}
    # The code may make other environments by ID, which leads to code that it does not name.
    specs = (x for x in _contents(copies[0]).objects if isinstance(x, EnvSpec))
    ids = sorted({spec.id for spec in specs} & gymnasium.registry.keys())
    made = [(gymnasium.spec(id_), load(gymnasium.spec(id_).entry_point)) for id_ in ids]
    installed = [type(layer) for layer in copies if not Contents(type(layer)).own]
    general = dataclasses.replace(recipe, arguments=dict(sorted(arguments.items())))
    contents = _contents(general, made, installed, versions)
    return _never_reused(contents) if contents.opaque and not named else Known.of(contents)


def _contents(*values: Any) -> Contents:
    return Contents(*values, pickler=Pickler())


def _of_instance(env: Any, more: Any, option: str | None, named: bool) -> Known:
    layers = list(layers_of(env))
    code = [*map(type, layers), more]
    if named:
        return Known.of(Contents(code))
    whole = _contents(env, more)
    held = {"": whole.checksum} | {name: _contents(x).checksum for name, x in _held(layers)}
    if whole.opaque:
        return _never_reused(whole)
    if option is None:
        return dataclasses.replace(Known.of(whole), checksum=digest(*held.values()))

    given = [dict(_arguments(layer)) for layer in layers]
    spec = env.unwrapped.spec
    given += [spec.kwargs if spec else {}]
    others = Contents(given, apart_from=option).checksum
    takes_it = any(option in inspect.signature(type(layer)).parameters for layer in layers)
    if given[-2] and not takes_it and others == Contents(given).checksum:
        warnings.warn(
            f"{type(layers[-1]).__name__} has no argument {option!r}, so instances that differ "
            "will not be fitted together. Name the one that differs in env.hardness_option.",
            stacklevel=2,
        )
    return dataclasses.replace(
        Known.of(whole), checksum=Contents(code, others).checksum, held=tuple(held.items())
    )


def _held(layers: list[Any]) -> Iterator[tuple[str, Any]]:
    for depth, layer in enumerate(reversed(layers)):
        prefix = f"{type(layer).__name__}[{depth}]." if depth else ""
        if not isinstance(layer, AsyncVectorEnv):  # It holds only its processes.
            yield from ((prefix + k, x) for k, x in vars(layer).items() if k not in _NOT_HELD)


def _arguments(layer: Any) -> Iterator[tuple[str, Any]]:
    """The arguments that a layer keeps under their own names.

    Spaces may follow from the hardness, and so may an argument that is None by default.
    """
    if isinstance(layer, SyncVectorEnv | AsyncVectorEnv):
        yield "vector", (layer.num_envs, autoreset_mode(layer).name)
        return
    for name, parameter in inspect.signature(type(layer)).parameters.items():
        value = vars(layer).get(name, vars(layer).get(f"_{name}"))
        fixed = parameter.default is not None and not isinstance(value, gymnasium.Space)
        if fixed and value is not None and name not in _NOT_HELD:
            yield name, value


def _never_reused(contents: Contents) -> Known:
    note = (
        f"The environment holds a {contents.opaque[0]}, which cannot be compared, so its runs are "
        "never reused. To reuse them, give it an env.name."
    )
    return Known(secrets.token_hex(16), own=True, notes=(note,))
