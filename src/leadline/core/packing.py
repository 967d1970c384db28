"""Pickling a job so that users' own classes are still JAX trees when they arrive.

cloudpickle rebuilds a class empty and then fills it in, which loses its registration as a tree. An
Equinox module would come out with none of its own fields, and silently run with their defaults.
"""

import dataclasses
import functools
import io
from collections.abc import Callable
from typing import Any

import cloudpickle
import equinox as eqx
import jax


def _is_static(field: dataclasses.Field) -> bool:
    """As Equinox and JAX mark it, or as Flax does."""
    return field.metadata.get("static", False) or not field.metadata.get("pytree_node", True)


def _fill_and_register(fill: Callable[[Any, Any], Any], cls: Any, state: Any) -> None:
    fill(cls, state)
    if not jax.tree_util.is_tree_node(cls):
        fields = dataclasses.fields(cls)
        data, meta = ([f.name for f in fields if _is_static(f) == kind] for kind in (False, True))
        jax.tree_util.register_dataclass(cls, data, meta)


class Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, eqx.Module):
            # Equinox holds on for ever to a module made by `__new__` alone, data and all.
            return object.__new__, (type(obj),), vars(obj)
        reduced = super().reducer_override(obj)
        if reduced is NotImplemented or not isinstance(obj, type):
            return reduced
        if not (jax.tree_util.is_tree_node(obj) and dataclasses.is_dataclass(obj)):
            return reduced
        if not issubclass(obj, eqx.Module):
            return (*reduced[:5], functools.partial(_fill_and_register, reduced[5]))
        # A module registers itself as it is created, so its fields must be there from the start.
        _, _, _, namespace, *_ = reduced[1]
        namespace["__annotations__"] = {field.name: object for field in dataclasses.fields(obj)}
        for field in dataclasses.fields(obj):
            namespace[field.name] = eqx.field(default=None, static=_is_static(field))
        return reduced


def pack(job: Any) -> bytes:
    file = io.BytesIO()
    Pickler(file).dump(job)
    return file.getvalue()
