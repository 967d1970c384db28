"""What can be known of an environment object's behaviour: its code and its parameters."""

import contextlib
import dataclasses
import dis
import enum
import functools
import inspect
import textwrap
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from leadline.envs.checksums import digest

_PLAY = ("reset", "step", "render", "close")
_COSMETIC = ("metadata", "render_mode", "spec", "closed")
_MAX_DEPTH = 6


def fingerprint(instance: object) -> str:
    """Covers an object's classes, the constants and functions they use, and its parameters.

    A parameter is an attribute that is named after an argument of `__init__`, or that is public and
    that playing never assigns. So using an environment leaves its fingerprint alone.
    """
    classes = type(instance).__mro__[:-1]
    methods = [(name, f) for cls in classes for name, f in _functions(cls)]
    arguments = {a for name, f in methods if name == "__init__" for a in _arguments(f)}
    state = _assigned_in_play(methods)
    parameters = {
        name: value
        for name, value in vars(instance).items()
        if name not in _COSMETIC
        and (name.lstrip("_") in arguments or not (name.startswith("_") or name in state))
    }
    return digest(*map(_class_text, classes), describe(parameters))


def describe(value: Any, depth: int = 0) -> str:
    """Text that is the same in every process. Of an opaque object it gives only the type."""
    inner = functools.partial(describe, depth=depth + 1)
    if value is None or isinstance(value, str | bytes | int | float | enum.Enum | np.generic):
        return repr(value)
    if depth > _MAX_DEPTH:
        return type(value).__name__
    if hasattr(value, "__array__") and not isinstance(value, type):
        array = np.asarray(value)
        return inner(array.tolist()) if array.dtype.kind in "OMm" else digest(array)
    if isinstance(value, list | tuple):
        return f"[{','.join(map(inner, value))}]"
    if isinstance(value, set | frozenset):
        return inner(sorted(map(inner, value)))
    if isinstance(value, Mapping):
        return inner(sorted(f"{inner(key)}:{inner(item)}" for key, item in value.items()))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return inner({f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)})
    if isinstance(value, functools.partial):
        return inner([value.func, value.args, value.keywords])
    if isinstance(value, FunctionType):
        return digest(_code_text(value), inner([value.__defaults__, _surroundings(value)]))
    return type(value).__name__


def _functions(cls: type) -> Iterator[tuple[str, FunctionType]]:
    for name, member in vars(cls).items():
        function = member.fget if isinstance(member, property) else member
        function = getattr(function, "__func__", function)
        if isinstance(function, FunctionType):
            yield name, function


def _arguments(function: FunctionType) -> tuple[str, ...]:
    code = function.__code__
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def _blocks(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _blocks(constant)


def _assigned_in_play(methods: list[tuple[str, FunctionType]]) -> set[str]:
    assigned, reached, waiting = set(), set(), set(_PLAY)
    while waiting:
        reached |= waiting
        blocks = [b for name, f in methods if name in waiting for b in _blocks(f.__code__)]
        steps = [step for block in blocks for step in dis.get_instructions(block)]
        assigned |= {step.argval for step in steps if step.opname == "STORE_ATTR"}
        waiting = {name for block in blocks for name in block.co_names} - reached
    return assigned


def _surroundings(function: FunctionType) -> dict[str, Any]:
    """The values that a function takes from its closure and its module."""
    names = {name for block in _blocks(function.__code__) for name in block.co_names}
    found = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The cell may not have been filled yet.
            found[name] = cell.cell_contents
    return {
        name: value
        for name, value in found.items()
        # Following imported functions would wander through whole libraries.
        if not isinstance(value, FunctionType) or value.__module__ == function.__module__
    }


def _code_text(function: FunctionType) -> str:
    try:
        return textwrap.dedent(inspect.getsource(function))
    except (OSError, SyntaxError):
        # Code typed at a prompt has no source.
        blocks = _blocks(function.__code__)
        return describe([(block.co_code, block.co_consts, block.co_names) for block in blocks])


def _class_text(cls: type) -> str:
    if cls.__module__ in ("typing", "abc", "gymnasium.core"):
        return cls.__name__
    constants = {
        name: value
        for name, value in vars(cls).items()
        if not name.startswith("_") and name not in _COSMETIC
    }
    return describe({**constants, **dict(_functions(cls))})
