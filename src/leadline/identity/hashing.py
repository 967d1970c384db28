"""The checksum of a pickle, less all that differs from one process to the next."""

import hashlib
import operator
import os
import types
from collections.abc import Iterable
from typing import Any

import numpy as np

from leadline.identity.checksums import digest, file_checksum
from leadline.identity.modules import globals_of, is_user_code, library_version, new_copy
from leadline.identity.pickling import Call, Pickler, Reducer, is_unseeded, is_user_class

# All of a code object but its place in a file.
_CODE = operator.attrgetter(
    *("co_code", "co_consts", "co_names", "co_varnames", "co_freevars", "co_exceptiontable"),
    *("co_argcount", "co_kwonlyargcount", "co_flags"),
)
# Python and Gymnasium fill these in when they are first asked for, or they tell only of a place.
_LEFT_OUT = ("__annotations__", "__firstlineno__", "_cached_spec")


class Hasher(Pickler):
    """`texts` gathers each string and path that it meets, and `libraries` each module's name."""

    def __init__(self, reducer: Reducer | None = None, from_files: Iterable[int] = ()) -> None:
        self._hash, self.texts, self.libraries = hashlib.sha256(), set[str](), set[str]()
        super().__init__(types.SimpleNamespace(write=self._hash.update), reducer, "", from_files)

    def of(self, value: Any) -> str:
        self.dump(value)
        return digest(self._hash.digest(), *filter(None, map(_library, sorted(self.libraries))))

    def copy_of(self, namespace: dict[str, Any]) -> Call:
        return Call(new_copy, str(namespace.get("__name__")))

    def persistent_id(self, obj: Any) -> Any:
        """Something new to pickle in its place, since Python shares equal constants at will."""
        kind = type(obj)
        if kind is str or isinstance(obj, os.PathLike):
            self.texts.add(str(obj))
            return f"text {obj}"
        if kind is bytes or (kind is np.ndarray and obj.dtype.kind in "biufcSU"):
            return f"{digest(obj)} {np.ndim(obj)}"
        if kind is tuple:
            return list(obj)
        if kind in (set, frozenset):
            return ["set", *sorted(obj, key=repr)]
        if kind is types.CodeType:
            return list(_CODE(obj))
        if kind is dict and not obj.keys().isdisjoint((*_LEFT_OUT, "_np_random")):
            generator = obj.get("_np_random")
            unseeded = ("_np_random", "_np_random_seed") * (
                generator is None or is_unseeded(generator)
            )
            return {key: x for key, x in obj.items() if key not in (*_LEFT_OUT, *unseeded)}
        if issubclass(kind, type) and not is_user_class(obj):
            self.libraries.update(base.__module__ for base in obj.__mro__)
            return f"class {obj.__module__}:{obj.__qualname__}"
        if kind in (types.ModuleType, types.FunctionType):
            self.libraries.add(str(obj.__name__ if kind is types.ModuleType else obj.__module__))
        elif kind.__module__.startswith(("jax", "numba")) and callable(obj):
            return getattr(obj, "__wrapped__", None) and [obj.__wrapped__]  # The rest is caches.
        return repr(obj) if issubclass(kind, np.dtype) else None


def _library(module: str) -> str:
    """Its version, and its file in case it was installed again under the same."""
    namespace = globals_of(module)
    version = not is_user_code(namespace) and library_version(module.partition(".")[0])
    return f"{version} {file_checksum(namespace.get('__file__') or '')}" if version else ""
