"""What a Gymnasium environment is known by."""

import dataclasses
import inspect
from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from leadline.envs.gymnasium.layers import autoreset_mode, layers_of
from leadline.envs.gymnasium.recipes import Instance, Recipe, load
from leadline.envs.gymnasium.snapshots import reduce
from leadline.identity.hashing import Hasher
from leadline.identity.known import Known
from leadline.identity.pickling import is_user_class

# These lead to other layers, or are filled in by looking at an environment.
_NOT_HELD = ("env", "envs", "env_fns", "_np_random", "_np_random_seed", "_cached_spec")
# Their environments read nothing of the user's but what an option names.
_SELF_CONTAINED = ("gymnasium", "leadline", "minigrid", "ale_py", "builtins", "typing", "abc")


def identify(
    recipe: Recipe, layers: list[Any], texts: frozenset[str], option: str | None, named: bool
) -> Known:
    """`layers` were made from a copy of the `recipe`, and hold these `texts`."""
    versions = [layer.version for layer in layers if hasattr(type(layer), "version")]
    if isinstance(recipe.maker, Instance):
        known = _of_instance(recipe.maker.env, [recipe.wrappers, versions], option, named)
        return dataclasses.replace(known, is_users=True)
    arguments = {name: x for name, x in sorted(recipe.arguments.items()) if name != option}
    # The code may make other environments by ID, which leads to code that it does not name.
    specs = map(gymnasium.spec, sorted(texts & gymnasium.registry.keys()))
    made = [(spec, load(spec.entry_point)) for spec in specs]
    installed = [type(layer) for layer in layers if not is_user_class(type(layer))]
    general = dataclasses.replace(recipe, arguments=arguments)
    known = Known.of([general, made, installed, versions], reduce, named)
    is_users = any(type(x).__module__.partition(".")[0] not in _SELF_CONTAINED for x in layers)
    return dataclasses.replace(known, is_users=known.is_users or is_users)


def _of_instance(env: Any, more: Any, option: str | None, named: bool) -> Known:
    """Instances that are labelled with a hardness are a family if only that `option` differs."""
    layers = list(layers_of(env))
    code = [*map(type, layers), more]
    whole = Known.of(code if named else [env, more], reduce, named)
    if named or option is None or not whole.texts:
        return whole
    spec = env.unwrapped.spec
    given = [*(dict(_arguments(layer)) for layer in layers), spec.kwargs if spec else {}]
    family = Known.of([code, [_without(option, arguments) for arguments in given]], reduce)
    held = (("", whole.checksum), *_held(layers))
    return dataclasses.replace(whole, checksum=family.checksum, held=held)


def _without(key: str, value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {name: _without(key, x) for name, x in value.items() if name != key}


def _held(layers: list[Any]) -> Iterator[tuple[str, str]]:
    for depth, layer in enumerate(reversed(layers)):
        prefix = f"{type(layer).__name__}[{depth}]." if depth else ""
        for name, value in vars(layer).items() if not isinstance(layer, AsyncVectorEnv) else ():
            if name not in _NOT_HELD and (hasher := Hasher(reduce)).can_send(value):
                yield prefix + name, hasher.of(value)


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
