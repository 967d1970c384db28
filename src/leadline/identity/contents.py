"""One checksum of all that a worker would be sent of an object, the same in every process.

It follows what cloudpickle follows. The user's code counts by its whole file and as it is loaded,
with the present values of the globals that it uses. A library counts by name and version.
"""

import contextlib
import hashlib
import operator
import os
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np

from leadline.identity.checksums import digest
from leadline.identity.modules import (
    globals_of,
    is_module,
    is_own,
    library_version,
    loaded_checksum,
)
from leadline.identity.shipping import Pickler, public_globals

_PLAIN = (type(None), bool, int, float, complex)
# All of a code object but its place in a file. It stands for code that has no file, and for a file
# that was edited before Leadline first saw it.
_CODE = operator.attrgetter(
    *("co_code", "co_consts", "co_names", "co_varnames", "co_freevars", "co_exceptiontable"),
    *("co_argcount", "co_kwonlyargcount", "co_flags"),
)


class Contents:
    """`own` holds the globals of each module of the user's that was reached, among `objects`.

    `opaque` names the types of what the values themselves hold and no pickle can show. Keys and
    attributes named `apart_from` are left out. Without `code`, all code counts only by name.
    """

    def __init__(
        self,
        *values: Any,
        apart_from: str | None = None,
        code: bool = True,
        pickler: Pickler | None = None,
    ) -> None:
        self.own: dict[str, dict[str, Any]] = {}
        self.opaque: list[str] = []
        self.paths: set[str] = set()  # Whatever may name a file.
        self._left_out = {"_cached_spec", *([apart_from, f"_{apart_from}"] if apart_from else ())}
        self._code, self._pickler = code, pickler or Pickler()
        whole, seen = hashlib.sha256(), dict[int, tuple[int, Any]]()
        waiting: list[tuple[Any, bool]] = [(values, True)]
        while waiting:
            value, held = waiting.pop()
            if type(value) in _PLAIN:
                text = repr(value)
            elif type(value) is str or isinstance(value, Path):
                text = repr(value)
                if isinstance(value, Path) or (len(value) < 1024 and {".", os.sep} & {*value}):
                    self.paths.add(str(value))
            elif id(value) in seen:
                text = f"@{seen[id(value)][0]}"
            else:
                # Whether equal constants are one object is up to the interpreter.
                if not isinstance(value, tuple | frozenset | bytes | CodeType | np.dtype):
                    seen[id(value)] = len(seen), value
                label, *parts = self._parts(value, held)
                held = held and not isinstance(value, type | ModuleType | _Globals)
                waiting += ((part, held) for part in reversed(parts))
                text = f"{label}({len(parts)})"
            whole.update(f"{text};".encode(errors="replace"))
        self.checksum = whole.hexdigest()[:32]
        self.needs_import = self._pickler.needs_import
        self.objects = [value for _, value in seen.values()]

    def _parts(self, value: Any, held: bool) -> Iterator[Any]:
        """A label, and then what the value is made of."""
        kind = type(value)
        if kind in (list, tuple, _Globals):
            yield from (kind.__name__, *value)
        elif kind in (set, frozenset):
            yield from ("set", *sorted(value, key=repr))
        elif kind is dict:
            left_out = {*self._left_out, *_unseeded(value)}
            yield from ("dict", *(item for item in value.items() if item[0] not in left_out))
        elif kind in (bytes, bytearray):
            yield digest(bytes(value))
        elif kind is np.ndarray and value.dtype.kind in "biufcSU":
            yield digest(value) + str(value.ndim)
        elif kind is TypeVar:  # cloudpickle would give it a random number.
            yield value.__name__
        elif kind is CodeType:
            yield from ("code", *_CODE(value))
        elif is_module(value):
            yield self._module(vars(value))
            if self._code and is_own(vars(value)):
                yield sorted(public_globals(vars(value)).items())
        elif isinstance(value, type):
            yield from self._class(value)
        elif kind is FunctionType:
            yield from self._function(value)
        else:
            yield from self._object(value, held)

    def _module(self, namespace: dict[str, Any]) -> str:
        name = str(namespace.get("__name__"))
        if not (self._code and namespace):
            return name
        if not is_own(namespace):
            return f"{name} {library_version(name)}"
        self.own[name] = namespace
        return f"{name} {loaded_checksum(namespace)}"

    def _class(self, cls: type) -> Iterator[Any]:
        home = globals_of(cls.__module__) or {"__name__": cls.__module__}
        yield f"{self._module(home)} {cls.__qualname__}"
        if not self._code or cls.__module__.startswith("leadline."):
            return
        yield cls.__bases__
        by_value = len(reduced) > 2 if (reduced := self._reduced(cls)) else is_own(home)
        for name, member in sorted(vars(cls).items(), key=operator.itemgetter(0)):
            # Python fills in the other special names, and some only when they are first used.
            special = name.startswith(("__", "_abc_")) and not hasattr(member, "__get__")
            if (by_value and not special) or name == "version":
                yield name, member

    def _function(self, function: FunctionType) -> Iterator[Any]:
        yield f"{self._module(function.__globals__)} {function.__qualname__}"
        if not (self._code and (reduced := self._reduced(function))):
            return
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # It has not been filled yet.
                yield cell.cell_contents
        yield function.__defaults__, function.__kwdefaults__
        if is_own(function.__globals__):
            attributes, slots = reduced[2]
            yield function.__code__, attributes, _Globals(sorted(slots["__globals__"].items()))

    def _reduced(self, code: type | FunctionType) -> Any:
        """None for what is pickled by name."""
        reduced = self._pickler.reducer_override(code)
        return None if reduced is NotImplemented else reduced

    def _object(self, value: Any, held: bool) -> Iterator[Any]:
        kind = type(value)
        yield kind.__qualname__
        if (
            kind.__module__.startswith(("jax", "numba"))
            and callable(value)
            and hasattr(value, "__wrapped__")
        ):
            yield value.__wrapped__  # The rest of a jitted function is caches.
            return
        if self._pickler.reseeds and seeded_by_the_system(value):
            yield type(value.bit_generator).__name__
            return
        try:
            reduced = self._pickler.reduced(value)
        except Exception:  # A `__reduce__` is anyone's code.
            # A global is made again from its module's file, which is covered.
            self.opaque += [kind.__name__] * held
            self._pickler.needs_import |= not held
            return
        if isinstance(reduced, str):
            yield reduced, self._module(globals_of(getattr(value, "__module__", "")) or {})
        else:
            yield from (list(part) if isinstance(part, Iterator) else part for part in reduced)


class _Globals(list):
    pass


def seeded_by_the_system(generator: Any) -> bool:
    sequence = generator.bit_generator.seed_seq if type(generator) is np.random.Generator else None
    entropy = getattr(sequence, "entropy", 0)
    return isinstance(entropy, int) and entropy >= 2**64


def _unseeded(attributes: dict[Any, Any]) -> tuple[str, ...]:
    """Gymnasium's generator, unless the user seeded it, since any other would then do as well."""
    generator = attributes.get("_np_random", False)
    unseeded = generator is None or seeded_by_the_system(generator)
    return ("_np_random", "_np_random_seed") if unseeded else ()
