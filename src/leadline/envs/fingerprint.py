"""What can be known of an object's behaviour: its code and its parameters."""

import contextlib
import dataclasses
import enum
import functools
import inspect
import sys
import textwrap
from collections import deque
from collections.abc import Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

import jax
import numpy as np

from leadline.envs import code_reading
from leadline.identity.checksums import digest
from leadline.envs.shipping import is_users_own

_PLAY = ("reset", "step", "render", "close")
_COSMETIC = ("metadata", "render_mode", "spec", "cached_spec", "closed", "abc_impl")
# Where properties, static methods, Equinox and decorators keep the function that they wrap.
_WRAPPED = ("fget", "__func__", "method", "__wrapped__", "func")
_MAX_DEPTH = 6


def fingerprint(instance: object, apart_from: str | None = None) -> str:
    """Covers an object's classes, the constants and functions they use, and its parameters.

    A parameter is an attribute that is named after an argument of `__init__`, or that playing
    neither assigns nor mutates. So using an environment leaves its fingerprint alone. The argument
    named by `apart_from` is left out, with whatever `__init__` computes from it.
    """
    classes = type(instance).__mro__[:-1]
    methods = _methods(type(instance))
    arguments = {a for name, f in methods if name == "__init__" for a in code_reading.arguments(f)}
    state = _changed_in_play(methods)
    left_out: set[str] = set()
    if apart_from:
        building = code_reading.reached(methods, ["__init__"])
        left_out = code_reading.computed_from(apart_from, building)
    parameters = {
        name: _without(value, apart_from)
        for name, value in vars(instance).items()
        if name not in left_out
        and name.lstrip("_") not in _COSMETIC
        and (name.lstrip("_") in arguments or name not in state)
    }
    return digest(*map(class_text, classes), describe(parameters))


def mentions(instance: object, name: str) -> bool:
    """Whether `name` is an attribute of the object, or a variable or key in its `__init__`."""
    codes = (f.__code__ for method, f in _methods(type(instance)) if method == "__init__")
    known = [*vars(instance), *(n for c in codes for n in (*c.co_varnames, *c.co_consts))]
    return name in known or f"_{name}" in known


def class_text(cls: type) -> str:
    """Covers a class's methods and constants, and the globals and functions that they use.

    The user's own base classes and helper classes are covered too, and those of libraries only by
    name. The text is the same in every process, wherever in its file the class stands.
    """
    return _Describer(cls.__module__).describe(cls)


def describe(value: Any) -> str:
    """Text that is the same in every process. Of an opaque object it gives only the type."""
    return _Describer().describe(value)


class _Describer:
    """Reads the user's code and that of the module `home`, each piece once."""

    def __init__(self, home: str = "") -> None:
        self._home = home
        self._seen: dict[Any, str] = {}

    def describe(self, value: Any, depth: int = 0) -> str:
        inner = functools.partial(self.describe, depth=depth + 1)
        if value is None or isinstance(value, str | bytes | int | float | enum.Enum | np.generic):
            return repr(value)
        if depth > _MAX_DEPTH or isinstance(value, ModuleType):
            return type(value).__name__
        if isinstance(value, type):
            return self._code(value)
        if isinstance(value, functools.partial):
            return inner([value.func, value.args, value.keywords])
        if functions := _unwrap(value):
            return ",".join(map(self._code, functions))
        if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            return inner(jax.random.key_data(value))
        if hasattr(value, "__array__"):
            array = np.asarray(value)
            return inner(array.tolist()) if array.dtype.kind in "OMm" else digest(array)
        if isinstance(value, list | tuple | deque):
            return f"[{','.join(map(inner, value))}]"
        if isinstance(value, set | frozenset):
            return inner(sorted(map(inner, value)))
        if isinstance(value, Mapping):
            return inner(sorted(f"{inner(key)}:{inner(item)}" for key, item in value.items()))
        if dataclasses.is_dataclass(value):
            return inner({f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)})
        return type(value).__name__

    def _code(self, code: type | FunctionType) -> str:
        module = code.__module__
        own = module in (self._home, "__main__", None) or is_users_own(sys.modules.get(module))
        # Following imported code would wander through whole libraries.
        if module in ("typing", "abc", "gymnasium.core") or (not own and module in sys.modules):
            return code.__qualname__
        if code not in self._seen:
            self._seen[code] = code.__name__  # Stands for it wherever it refers to itself.
            parts = _class_parts(code) if isinstance(code, type) else _function_parts(code)
            self._seen[code] = digest(*map(self.describe, parts))
        return self._seen[code]


def _without(value: Any, key: str | None) -> Any:
    return {k: v for k, v in value.items() if k != key} if key and type(value) is dict else value


def _unwrap(member: Any) -> list[FunctionType]:
    """The function inside a method or a decorated object, after any decorators of the user's."""
    found = []
    for _ in range(_MAX_DEPTH):
        if not (callable(member) or hasattr(type(member), "__get__")) or isinstance(member, type):
            break
        if isinstance(member, FunctionType):
            found.append(member)
        inside = (getattr(member, name, None) for name in _WRAPPED)
        member = next((wrapped for wrapped in inside if wrapped is not None), None)
    return [
        function
        for function in found
        if function.__globals__ is found[-1].__globals__ or is_users_own(_module_of(function))
    ]


def _module_of(function: FunctionType) -> ModuleType | None:
    # A decorator takes on the `__module__` of what it wraps, but keeps its own globals.
    return sys.modules.get(function.__globals__.get("__name__", ""))


def _methods(cls: type) -> list[tuple[str, FunctionType]]:
    members = (item for base in cls.__mro__ for item in vars(base).items())
    return [(name, function) for name, member in members for function in _unwrap(member)]


def _changed_in_play(methods: list[tuple[str, FunctionType]]) -> set[str]:
    changed: set[str] = set()
    for function in code_reading.reached(methods, _PLAY):
        changed |= code_reading.names_in(function, "STORE_ATTR")
        changed |= code_reading.mutated(function).attributes
    return changed


def _class_parts(cls: type) -> Iterator[Any]:
    yield cls.__bases__
    methods = _methods(cls)
    playing = code_reading.reached(methods, _PLAY)
    state = {name for function in playing for name in code_reading.mutated(function).attributes}
    for name, member in sorted(vars(cls).items()):
        constant = not (name.startswith("__") or name.lstrip("_") in _COSMETIC)
        if name in state and isinstance(member, list | dict | set | deque | np.ndarray):
            continue
        if constant or _unwrap(member):
            yield name, member
    if dataclasses.is_dataclass(cls):
        declared = (f for f in dataclasses.fields(cls) if f.name in inspect.get_annotations(cls))
        yield [(f.name, f.default, f.default_factory) for f in declared]


def _function_parts(function: FunctionType) -> Iterator[Any]:
    try:
        yield textwrap.dedent(inspect.getsource(function.__code__))
    except (OSError, SyntaxError):
        # Code typed at a prompt has no source.
        yield [(b.co_code, b.co_consts, b.co_names) for b in code_reading.blocks(function.__code__)]
    yield function.__defaults__, function.__kwdefaults__
    yield from sorted(_surroundings(function).items())


def _surroundings(function: FunctionType) -> dict[str, Any]:
    """The values that a function takes from its closure and its module, and does not change."""
    names = code_reading.names_in(function, "LOAD_GLOBAL")
    names -= code_reading.names_in(function, "STORE_GLOBAL")
    found = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The cell may not have been filled yet.
            found[name] = cell.cell_contents
    used = {name for block in code_reading.blocks(function.__code__) for name in block.co_names}
    for name, value in list(found.items()):
        if isinstance(value, ModuleType) and is_users_own(value):
            found |= {f"{name}.{key}": vars(value)[key] for key in used & vars(value).keys()}
    changed = code_reading.mutated(function).variables
    return {name: value for name, value in found.items() if name not in changed}
