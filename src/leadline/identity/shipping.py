"""A value with the user's code that it reaches, as that is in memory, for a run to have a copy.

Each module of the user's travels whole. Of a script or a notebook, only the globals in use do.
"""

import functools
import importlib
import io
import sys
import warnings
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from leadline.identity import modules
from leadline.identity.hashing import Hasher
from leadline.identity.pickling import FILLED_IN_BY_PYTHON, Call, Pickler, Reducer, is_user_class


class Parcel(Pickler):
    """Pickles a value only to find the `variables` that its code needs: of each namespace's `id`.

    `opaque` names those of a script that cannot be pickled. A module that has one runs its file.
    """

    def __init__(self, value: Any, reducer: Reducer | None = None) -> None:
        super().__init__(io.BytesIO(), reducer)
        self.value, self.opaque = value, set[str]()
        self.variables: dict[int, dict[str, Any]] = {}
        self.add(value)

    def add(self, value: Any) -> None:
        self.dump(value)
        while new := list(self._new_variables()) or self._changed_helpers():
            self.dump(new)

    def copy_of(self, namespace: dict[str, Any]) -> Call:
        is_new = id(namespace) not in self.namespaces and _is_module(namespace)
        if is_new and not self.can_send(_whole(namespace)):
            self.from_files.add(id(namespace))
        return super().copy_of(namespace)

    def named(self, *operations: str) -> set[str]:
        """The words on which the code does these."""
        words = (word for found in self.words.values() for word in found)
        return {
            part for how, word in words if how.startswith(operations) for part in word.split(".")
        }

    def _new_variables(self) -> Iterator[Any]:
        for key, namespace in list(self.namespaces.items()):
            used = {word for how, word in self.words[key] if how in ("LOAD_GLOBAL", "LOAD_NAME")}
            if is_module := _is_module(namespace):
                used = (used & {"__file__"}) | _whole(namespace).keys()
            known = self.variables.setdefault(key, {})
            for name in used & namespace.keys() - known.keys():
                if (is_module and is_user_class(namespace[name])) or self.can_send(namespace[name]):
                    yield known.setdefault(name, namespace[name])
                elif not is_module:
                    self.opaque.add(name)

    def _changed_helpers(self) -> list[ModuleType]:
        """A module that a function imports is left to its file, unless it was changed in memory."""
        words = self.named("IMPORT")
        return [
            module
            for name, module in (modules.user_modules().items() if words else ())
            if name.rpartition(".")[2] in words and id(vars(module)) not in self.namespaces
            if not modules.was_edited(module) and _state(module) != _first_state(module)
        ]

    def dumps(self, scope: str = "", first: Any = None) -> bytes:
        """`first` is loaded ahead of the value. An import finds none of its modules."""
        importable = [key for key, namespace in self.namespaces.items() if _is_module(namespace)]
        self.add(first)
        if self.opaque:
            raise TypeError(f"the global {min(self.opaque)} cannot be pickled")
        pickler = Pickler(file := io.BytesIO(), self._reducer, scope, self.from_files)
        # In the order in which importing made them, since one may need another as it is loaded.
        order = [
            *(id(vars(module)) for module in modules.user_modules().values()),
            *self.namespaces,
        ]
        calls = []
        for key in filter(self.namespaces.__contains__, dict.fromkeys(order)):
            namespace, variables = self.namespaces[key], self.variables[key]
            copy = pickler.copy_of(namespace)
            # A scope is loaded again for each job, while the simulator's own copy lives on.
            calls += [Call(modules.install, copy, not scope)] * (key in importable)
            calls += [Call(setattr, copy, k, variables[k]) for k in namespace if k in variables]
        pickler.dump(Call(_last, first, self._submodules(), calls, self.value))
        return file.getvalue()

    def _submodules(self) -> list[Any]:
        """Importing a library's package may not import the parts of it that the code uses."""
        words, values = self.named("LOAD"), (x for v in self.variables.values() for x in v.values())
        packages = tuple(f"{x.__name__}." for x in values if type(x) is ModuleType)
        names = (
            name for name in (list(sys.modules) if packages else ()) if name.startswith(packages)
        )
        return [
            Call(importlib.import_module, name)
            for name in names
            if name.rpartition(".")[2] in words
            and not modules.is_user_code(modules.globals_of(name))
        ]


def _last(*values: Any) -> Any:
    return values[-1]


def _is_module(namespace: dict[str, Any]) -> bool:
    return bool(namespace.get("__spec__")) and namespace["__name__"] != "__main__"


def _whole(namespace: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in namespace.items() if name not in FILLED_IN_BY_PYTHON}


def _state(module: ModuleType) -> str:
    hasher = Hasher()
    return hasher.of({k: x for k, x in _whole(vars(module)).items() if hasher.can_send(x)})


@functools.cache
def _first_state(module: ModuleType) -> str:
    with modules.apart(), warnings.catch_warnings(action="ignore"):
        return _state(importlib.import_module(module.__name__))
