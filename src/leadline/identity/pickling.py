"""Pickling the user's functions and classes by value. All else is left to cloudpickle."""

import collections
import dataclasses
import dis
import enum
import functools
import inspect
import io
import operator
import pkgutil
import sys
import threading
import types
import typing
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import cloudpickle
import equinox as eqx
import jax
import numpy as np

from leadline.identity.modules import globals_of, is_user_code, new_copy

# Reduces the objects of some library as `__reduce__` does, and gives None for any other.
Reducer = Callable[[Any], Any]

FILLED_IN_BY_PYTHON = (
    *("__builtins__", "__cached__", "__file__", "__loader__", "__path__", "__spec__", "__doc__"),
    *("__warningregistry__", "__dict__", "__weakref__", "__slotnames__", "_abc_impl"),
)
_OF_FUNCTIONS = ("__name__", "__qualname__", "__module__", "__defaults__", "__kwdefaults__")
_LOCKS = {type(make()): make for make in (threading.Lock, threading.RLock)}
_GLOBAL_GENERATORS = {
    id(pkgutil.resolve_name(name)): name
    for name in ("random:seed.__self__", "numpy.random:random.__self__")
}
_arrived = weakref.WeakValueDictionary[str, type]()


class Call:
    """Is unpickled as the result of a call, which is made once."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> Any:
        return self._call


class Pickler(cloudpickle.Pickler):
    """The code arrives in empty copies of its modules, and `namespaces` gathers their globals.

    Pickles of one `scope` share their classes, and so what was compiled for them. The copies of
    the namespaces in `from_files` start from their files. Namespaces go by their `id`.
    """

    def __init__(
        self, file: Any, reducer: Reducer | None, scope: str = "", from_files: Iterable[int] = ()
    ) -> None:
        super().__init__(file)
        self._reducer, self._scope, self.from_files = reducer, scope, set(from_files)
        self.namespaces: dict[int, dict[str, Any]] = {}
        self.words = collections.defaultdict[int, set[tuple[str, str]]](set)  # Of their functions.
        self._copies: dict[int, Call] = {}

    def can_send(self, value: Any) -> bool:
        try:
            Pickler(io.BytesIO(), self._reducer).dump(value)
        except Exception:  # A `__reduce__` is anyone's code.
            return False
        return True

    def copy_of(self, namespace: dict[str, Any]) -> Call:
        if id(namespace) not in self._copies:
            place = namespace.get("__file__"), list(namespace.get("__path__", ()))
            name, runs = str(namespace.get("__name__")), id(namespace) in self.from_files
            self._copies[id(namespace)] = Call(new_copy, name, *place, runs)
            self.namespaces[id(namespace)] = namespace
        return self._copies[id(namespace)]

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if self._reducer and (reduced := self._reducer(obj)):
            return reduced
        if typing.is_typeddict(obj):
            return type, ({},)
        if is_user_class(obj):
            return self._class(obj)
        if kind is types.FunctionType and is_user_function(obj):
            return self._function(obj)
        if kind is types.CellType and obj != types.CellType():
            return kind, (), (None, {"cell_contents": obj.cell_contents})
        if issubclass(kind, types.ModuleType) and is_user_code(vars(obj)):
            return operator.getitem, ([self.copy_of(vars(obj))], 0)
        if issubclass(kind, eqx.Module):
            # Equinox holds on for ever to a module made by `__new__` alone, data and all.
            return object.__new__, (kind,), vars(obj)
        if kind is type(_words) and is_user_code(globals_of(obj.__module__)):
            decorator = Call(functools.lru_cache, *obj.cache_parameters().values())
            return operator.call, (decorator, obj.__wrapped__)
        if kind in (typing.TypeVar, typing.NewType):
            return kind, (obj.__name__, *[object] * (kind is typing.NewType))
        if kind in _LOCKS:
            return _LOCKS[kind], ()
        if id(obj) in _GLOBAL_GENERATORS:
            return pkgutil.resolve_name, (_GLOBAL_GENERATORS[id(obj)],)
        if is_unseeded(obj):
            return _generator, (type(obj.bit_generator),)
        return super().reducer_override(obj)

    def _function(self, function: types.FunctionType) -> Any:
        home: Any = sys.modules.get(function.__globals__.get("__name__", ""))
        if is_user_code(function.__globals__):
            home = self.copy_of(function.__globals__)
            self.words[id(function.__globals__)] |= _words(function.__code__)
        state = vars(function) | {name: getattr(function, name) for name in _OF_FUNCTIONS}
        arguments = function.__code__, Call(vars, home), None, None, function.__closure__
        return types.FunctionType, arguments, (None, state)

    def _class(self, cls: Any) -> Any:
        namespace = _home(cls)
        home = self.copy_of(namespace) if namespace else None
        members = {
            name: member
            for name, member in sorted(vars(cls).items())
            if name not in FILLED_IN_BY_PYTHON and type(member) is not types.MemberDescriptorType
        }
        outline = {k: x for k, x in members.items() if k in ("__slots__", "__orig_bases__")}
        outline |= {"__module__": cls.__module__, "__qualname__": cls.__qualname__}
        choices, is_tree = [], jax.tree_util.is_tree_node(cls) and not issubclass(cls, tuple)
        if enum.Enum in cls.__mro__:
            outline |= {name: choice.value for name, choice in cls.__members__.items()}
            members = {
                k: x for k, x in members.items() if k not in outline and hasattr(x, "__get__")
            }
            choices = [(name, vars(choice)) for name, choice in cls.__members__.items()]
        elif is_tree and dataclasses.is_dataclass(cls):
            # Its base may register it as it is created, so it needs its fields from the start.
            fields = dataclasses.fields(cls)
            outline["__annotations__"] = {field.name: object for field in fields}
            outline |= {f.name: Call(_field, _is_static(f)) for f in fields}
        if id(namespace) in self.from_files and namespace.get(cls.__qualname__) is cls:
            members = {k: x for k, x in members.items() if k[:2] != "__" or inspect.isfunction(x)}
            members = {k: x for k, x in members.items() if self.can_send(x)}
            making: Any = getattr, (home, outline["__qualname__"])
        elif _needs_its_module(cls, is_tree):
            raise TypeError(f"only its module can make the class {cls.__name__}")
        else:
            key = self._scope and f"{self._scope} {id(cls)}"
            making = _empty_class, (key, cls.__name__, cls.__bases__, type(cls), outline)
        return *making, (members, choices, is_tree), None, None, _fill_class


def is_user_class(value: Any) -> bool:
    """An extension may name a module that does not exist, but has no functions in Python."""
    if not issubclass(type(value), type):
        return False
    if namespace := _home(value):
        return is_user_code(namespace)
    return any(type(member) is types.FunctionType for member in vars(value).values())


def _home(cls: type) -> dict[str, Any]:
    """The globals of its module. One that `exec` made outside any says "builtins"."""
    return {} if cls.__module__ == "builtins" else globals_of(cls.__module__)


def _needs_its_module(cls: type, is_tree: bool) -> bool:
    """For a tree that was registered by hand, or a metaclass that needs the class's whole body."""
    if is_tree:
        return not (hasattr(cls, "tree_flatten") or dataclasses.is_dataclass(cls))
    return cls.__module__ != "__main__" and type(cls).__module__ not in sys.stdlib_module_names


def is_user_function(function: types.FunctionType) -> bool:
    """So is a library's wrapper that has taken the name of one."""
    named = globals_of(function.__module__)
    return is_user_code(function.__globals__) or bool(named and is_user_code(named))


def is_unseeded(generator: Any) -> bool:
    """Whether it is a NumPy generator whose seed nobody chose."""
    sequence = generator.bit_generator.seed_seq if type(generator) is np.random.Generator else None
    entropy = getattr(sequence, "entropy", 0)
    return isinstance(entropy, int) and entropy >= 2**64


def _generator(kind: type) -> np.random.Generator:
    """An unseeded one follows the global generator, which a run's seed sets."""
    return np.random.Generator(kind(int.from_bytes(np.random.bytes(16)) | 2**64))


@functools.cache
def _words(code: types.CodeType) -> set[tuple[str, str]]:
    """Each name in the code, after the operation on it."""
    inner = (_words(constant) for constant in code.co_consts if type(constant) is types.CodeType)
    steps = (step for step in dis.get_instructions(code) if step.opcode in dis.hasname)
    return {(step.opname, step.argval) for step in steps}.union(*inner)


def _is_static(field: dataclasses.Field) -> bool:
    """As Equinox and JAX mark it, or as Flax does."""
    return field.metadata.get("static", False) or not field.metadata.get("pytree_node", True)


def _field(static: bool) -> Any:
    return dataclasses.field(default=None, metadata={"static": static, "pytree_node": not static})


def _empty_class(key: str, name: str, bases: tuple, kind: type, outline: dict[str, Any]) -> type:
    def body(namespace: dict[str, Any]) -> None:
        for member, value in outline.items():
            namespace[member] = value

    cls = _arrived.get(key) or types.new_class(name, bases, {"metaclass": kind}, body)
    return _arrived.setdefault(key, cls) if key else cls


def _fill_class(cls: Any, state: tuple[dict[str, Any], list[Any], bool]) -> None:
    members, choices, is_tree = state
    for name, member in members.items():
        setattr(cls, name, member)
    for name, attributes in choices:
        vars(cls[name]).update(attributes)
    if is_tree and not jax.tree_util.is_tree_node(cls):
        if hasattr(cls, "tree_flatten"):
            jax.tree_util.register_pytree_node_class(cls)
        else:
            fields = dataclasses.fields(cls)
            data, meta = ([f.name for f in fields if _is_static(f) == x] for x in (False, True))
            jax.tree_util.register_dataclass(cls, data, meta)
