"""Pickling the user's code by value, so that a worker runs what is loaded here.

cloudpickle does nearly all of it. This adds what it loses: a class's registration as a JAX tree,
and that a module and its functions share their globals.
"""

import collections
import contextlib
import dataclasses
import functools
import io
import operator
import pickle
import pkgutil
import random
import sys
import threading
from collections.abc import Callable
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle
import equinox as eqx
import jax
import numpy as np

from leadline.identity.modules import (
    arrived,
    find_file,
    globals_of,
    is_module,
    is_own,
    own_modules,
    public_globals,
)

_LOCKS = {type(make()): make for make in (threading.Lock, threading.RLock)}
_CACHED = type(functools.cache(len))
_GLOBAL_GENERATORS = {"random": random.seed, "numpy.random": np.random.random_sample}


def dumps(value: Any, scope: str | None = None, kind: "type[Pickler] | None" = None) -> bytes:
    """Loading it gives a private copy of the user's classes and of the globals that they use.

    Pickles of one `scope` share their classes, and so what was compiled for them. If the code uses
    something that cannot be pickled, such as a connection, loading imports its modules instead.
    """
    kind = kind or Pickler
    with contextlib.suppress(Exception):  # A `__reduce__` is anyone's code.
        pickled = (by_value := kind(scope)).dumps(value)
        if not by_value.needs_import:
            return pickled
    return kind(scope, importing=True).dumps(value)


class _Call:
    """Is unpickled as the result of a call, which is made once."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> Any:
        return self._call


class Pickler(cloudpickle.Pickler):
    never_imported: tuple[type, ...] = ()  # A new one of these would not do for the one given.
    reseeds = False  # Whether generators that the user never seeded will follow the run's seed.

    def __init__(self, scope: str | None = None, importing: bool = False) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file)
        self._scope, self.needs_import = scope, False
        self._copies: dict[int, tuple[_Call, _Call]] = {}
        self._modules: set[str] = set()
        self._names: dict[int, list[str]] = collections.defaultdict(list)
        for name, module in own_modules().items() if importing else ():
            if find_file(name):
                self._names[id(module)].append(name)
                for key, value in public_globals(vars(module)).items():
                    self._names[id(value)].append(f"{name}:{key}")

    def dumps(self, value: Any) -> bytes:
        self.dump(_Call(_arrive, value, self, self._scope is None))
        return self._file.getvalue()

    def _share(self) -> list[tuple[_Call, dict[str, Any]]]:
        """Each module of the user's, with those of its globals that have been pickled so far."""
        sent, shared = self.memo.copy() if self._modules else {}, []
        for module in map(vars, own_modules().values() if sent else ()):
            named = {
                name: value
                for name, value in public_globals(module).items()
                if id(value) in sent and not isinstance(value, str | bytes | tuple | ModuleType)
                if not callable(value) or getattr(value, "__module__", None) in self._modules
            }
            if named or id(module) in self._copies:
                shared.append((self._copy(module)[0], named))
        return shared

    def reducer_override(self, obj: Any) -> Any:
        if obj is self:
            return list, (self._share(),)
        if id(obj) in self._names and (name := self._name_to_import(obj)):
            return pkgutil.resolve_name, (name,)
        if isinstance(obj, type):
            return self._class(obj)
        if isinstance(obj, FunctionType) and is_own(obj.__globals__):
            self._by_value(obj.__module__)
            if (reduced := super().reducer_override(obj)) is NotImplemented:
                return reduced
            make, (code, _, *more), *rest = reduced
            return make, (code, self._copy(obj.__globals__)[1], *more), *rest
        if is_module(obj) and is_own(vars(obj)):
            self._by_value(obj.__name__)
            return operator.getitem, ([self._copy(vars(obj))[0]], 0), public_globals(vars(obj))
        if isinstance(obj, eqx.Module):
            # Equinox holds on for ever to a module made by `__new__` alone, data and all.
            return object.__new__, (type(obj),), vars(obj)
        if type(obj) in _LOCKS:
            return _LOCKS[type(obj)], ()
        if type(obj) is _CACHED and is_own(globals_of(obj.__module__)):
            return _cached, (obj.__wrapped__, obj.cache_parameters())
        if isinstance(obj, MethodType | BuiltinMethodType):
            for module, draw in _GLOBAL_GENERATORS.items():
                if obj.__self__ is draw.__self__:  # type: ignore[attr-defined]
                    return pkgutil.resolve_name, (f"{module}:{obj.__name__}",)
        return super().reducer_override(obj)

    def reduced(self, obj: Any) -> Any:
        """What `pickle` would store of an object: a call and a state, or a name."""
        if (found := self.reducer_override(obj)) is not NotImplemented:
            return found
        reduce = self.dispatch_table.get(type(obj))
        return reduce(obj) if reduce else obj.__reduce_ex__(pickle.DEFAULT_PROTOCOL)

    def _name_to_import(self, obj: Any) -> str | None:
        names = self._names[id(obj)]
        if isinstance(obj, ModuleType):
            return obj.__name__ if obj.__name__ in names else None
        if callable(obj) and hasattr(obj, "__qualname__"):
            return next((name for name in names if name.startswith(f"{obj.__module__}:")), None)
        try:
            type(self)().dumps(obj)
        except Exception:
            return None if isinstance(obj, self.never_imported) else names[0]
        return None

    def _by_value(self, module: str) -> None:
        if module and globals_of(module).get("__name__") == module and is_own(globals_of(module)):
            self._modules.add(module)
            cloudpickle.register_pickle_by_value(sys.modules[module])

    def _copy(self, namespace: dict[str, Any]) -> tuple[_Call, _Call]:
        """What becomes of a module, and of its globals."""
        if id(namespace) not in self._copies:
            names = ("__name__", "__package__", "__path__", "__file__")
            known = {name: namespace[name] for name in names if name in namespace}
            if "__path__" in known:
                known["__path__"] = list(known["__path__"])
            module = _Call(_empty_module, known)
            self._copies[id(namespace)] = module, _Call(vars, module)
        return self._copies[id(namespace)]

    def _class(self, cls: type) -> Any:
        self._by_value(cls.__module__)
        reduced = super().reducer_override(cls)
        if reduced is NotImplemented or len(reduced) < 6:
            return reduced
        make, (*arguments, tracker, extra), state, _, _, fill = reduced
        if issubclass(cls, eqx.Module):
            # A module registers itself as it is created, so it needs its fields from the start.
            fields = dataclasses.fields(cls)
            arguments[3]["__annotations__"] = {field.name: object for field in fields}
            arguments[3] |= {f.name: eqx.field(default=None, static=_is_static(f)) for f in fields}
        elif jax.tree_util.is_tree_node(cls) and not issubclass(cls, tuple):
            if hasattr(cls, "tree_flatten") or dataclasses.is_dataclass(cls):
                fill = functools.partial(_fill_and_register, fill)
            else:
                self.needs_import = True  # Only its module knows how to register it.
        tracker = self._scope and f"{tracker}-{self._scope}"
        return make, (*arguments, tracker, extra), state, None, None, fill


def _arrive(value: Any, shared: list[tuple[ModuleType, dict[str, Any]]], private: bool) -> Any:
    for module, named in shared:
        vars(module).update(named)
        # A private copy is a simulator's, which outlives the job that made it.
        if (copies := arrived.get(None)) is not None and (private or module.__name__ not in copies):
            copies[module.__name__] = module
    return value


def _empty_module(known: dict[str, Any]) -> ModuleType:
    module = ModuleType("")
    vars(module).update(known)
    return module


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _is_static(field: dataclasses.Field) -> bool:
    """As Equinox and JAX mark it, or as Flax does."""
    return field.metadata.get("static", False) or not field.metadata.get("pytree_node", True)


def _fill_and_register(fill: Callable[[Any, Any], Any], cls: Any, state: Any) -> None:
    fill(cls, state)
    if jax.tree_util.is_tree_node(cls):
        return
    if hasattr(cls, "tree_flatten"):
        jax.tree_util.register_pytree_node_class(cls)
    else:
        fields = dataclasses.fields(cls)
        data, meta = ([f.name for f in fields if _is_static(f) == kind] for kind in (False, True))
        jax.tree_util.register_dataclass(cls, data, meta)
