"""The setting `env.wrappers`."""

import functools
import json
import pkgutil
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import gymnasium

from leadline.errors import InputError, unknown

_NAME = re.compile(r"\s*([\w.:<>]+)\s*")
_HOW = 'it needs names, each with any arguments as JSON, as in ClipReward{"max_reward": 1}'


class Wrapper(str):
    """A wrapper as it is stored: `module:Name`, and then any keyword arguments as JSON.

    One that was given as a class or a function carries that too, since its name may lead nowhere.
    """

    given: Callable[..., Any] | None = None

    def load(self) -> Callable[..., Any]:
        if self.given is not None:
            return self.given
        name, brace, arguments = self.partition("{")
        try:
            found = pkgutil.resolve_name(name)
        except (Exception, SystemExit) as error:  # It is anyone's code, and may fail in any way.
            raise InputError(
                f"env.wrappers: {name} cannot be imported: {type(error).__name__}: {error}. "
                "Give module:Class, or from Python the class itself."
            ) from error
        return functools.partial(found, **json.loads(brace + arguments or "{}"))


def parse_wrappers(given: Any) -> tuple[Wrapper, ...]:
    """From text with commas, or a list of names, tables with a `name`, classes and functions."""
    try:
        if isinstance(given, str) and given.lstrip().startswith("["):
            given = json.loads(given)
        entries = given if isinstance(given, list | tuple) else [given]
        return tuple(wrapper for entry in entries for wrapper in _parse(entry))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _parse(entry: Any) -> Iterator[Wrapper]:
    if isinstance(entry, Wrapper):
        yield entry
    elif isinstance(entry, str):
        while entry.strip():
            if not (match := _NAME.match(entry)):
                raise ValueError(_HOW)
            entry = entry[match.end() :]
            arguments, end = json.JSONDecoder().raw_decode(entry) if entry[:1] == "{" else ({}, 0)
            yield _named(match[1], arguments)
            entry = entry[end:].strip().removeprefix(",")
    elif isinstance(entry, Mapping) and isinstance(entry.get("name"), str):
        yield _named(entry["name"], {key: x for key, x in entry.items() if key != "name"})
    elif callable(entry):
        inner = entry.func if isinstance(entry, functools.partial) else entry
        inner = inner if hasattr(inner, "__qualname__") else type(inner)
        name, arguments = f"{inner.__module__}:{inner.__qualname__}", getattr(entry, "keywords", {})
        wrapper = Wrapper(name + _as_json(arguments))
        wrapper.given = entry
        yield wrapper
    else:
        raise ValueError(_HOW)


def _named(name: str, arguments: dict[str, Any]) -> Wrapper:
    if ":" not in name and "." in name:
        name = ":".join(name.rsplit(".", 1))
    elif ":" not in name:
        if name not in gymnasium.wrappers.__all__:
            raise ValueError(str(unknown("wrapper", name, gymnasium.wrappers.__all__))[:-1])
        name = f"gymnasium.wrappers:{name}"
    wrapper = Wrapper(name + _as_json(arguments))
    if "<object>" in wrapper:
        raise ValueError(f"{name} has an argument that is not JSON. Give a functools.partial")
    return wrapper


def _as_json(arguments: dict[str, Any]) -> str:
    return json.dumps(arguments, sort_keys=True, default=lambda _: "<object>") if arguments else ""
