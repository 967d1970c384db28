"""Named numbers, arrays and matrices that compiled code reaches through one pointer.

Numba unpacks every array of a tuple on each call from Python, and passes every word of it between
compiled functions. A struct costs one word, however much it holds.
"""

import inspect
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, models, register_model, unbox

from leadline.kernel.matrix import Matrix

_NUMBERS = {bool: types.int64, int: types.int64, float: types.float64}


class Struct:
    """A subclass declares its fields by annotation. Only numbers may be assigned afterwards."""

    def __init__(self, **values: Any) -> None:
        words: list[Any] = []
        fields = {}
        for name, declared in inspect.get_annotations(type(self)).items():
            value = values.pop(name)
            fields[name] = _NUMBERS.get(declared) or numba.typeof(value), len(words)
            if declared in _NUMBERS:
                words.append(np.float64(value).view(np.int64) if declared is float else int(value))
                continue
            vars(self)[name] = value
            if isinstance(value, np.ndarray):
                assert value.flags.c_contiguous, name
                words += [value.ctypes.data, *value.shape]
            else:
                words += [value.address, value.height if isinstance(value, Matrix) else 0]
        assert not values, values
        memory = np.array(words, np.int64)
        kind = _StructType(type(self).__name__, fields)
        vars(self).update(_memory=memory, address=memory.ctypes.data, _numba_type_=kind)

    def view(self, name: str) -> np.ndarray:
        """A number, as an array without axes that shares its memory."""
        kind, word = vars(self)["_numba_type_"].fields[name]
        return vars(self)["_memory"][word : word + 1].view(kind.name).reshape(())

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self)["_numba_type_"].fields:
            raise AttributeError(name)
        return self.view(name).item()

    def __setattr__(self, name: str, value: Any) -> None:
        self.view(name)[...] = value


class _StructType(types.Type):
    def __init__(self, name: str, fields: dict[str, tuple[Any, int]]) -> None:
        self.fields = fields
        super().__init__(name)

    @property
    def key(self) -> Any:
        return self.name, tuple(self.fields.items())


@register_model(_StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _StructType) -> None:
        super().__init__(manager, kind, ir.IntType(64).as_pointer())


@unbox(_StructType)
def _unbox(kind: _StructType, struct: Any, c: Any) -> NativeValue:
    number = c.pyapi.object_getattr_string(struct, "address")
    address = c.pyapi.long_as_longlong(number)
    c.pyapi.decref(number)
    return NativeValue(c.builder.inttoptr(address, c.context.get_value_type(kind)))


@infer_getattr
class _Fields(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, struct: _StructType, name: str) -> Any:  # type: ignore[override]
        return struct.fields[name][0] if name in struct.fields else None


def _pointer(builder: Any, struct: Any, word: int, to: Any) -> Any:
    return builder.bitcast(cgutils.gep_inbounds(builder, struct, word), to.as_pointer())


@lower_getattr_generic(_StructType)
def _get(context: Any, builder: Any, struct: _StructType, value: Any, name: str) -> Any:
    kind, word = struct.fields[name]
    if not isinstance(kind, types.Array):
        return builder.load(_pointer(builder, value, word, context.get_value_type(kind)))
    array = context.make_array(kind)(context, builder)
    shape = [
        builder.load(cgutils.gep_inbounds(builder, value, word + 1 + i)) for i in range(kind.ndim)
    ]
    strides = [shape[0].type(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    data = builder.load(_pointer(builder, value, word, array.data.type))
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
    )
    return array._getvalue()


@lower_setattr_generic(_StructType)
def _set(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    kind, word = signature.args[0].fields[name]
    number = context.cast(builder, values[1], signature.args[1], kind)
    builder.store(number, _pointer(builder, values[0], word, number.type))
