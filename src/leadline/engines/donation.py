"""Mending a fault of jaxlib 0.10, where any custom pass makes a program forget what was donated.

Such a program copies its whole state at every call. Its code and buffers are as they should be, so
the list of outputs that reuse an input is written back into its serialised form.
"""

import dataclasses
import re
import threading
from collections.abc import Iterator
from typing import Any
from unittest import mock

import jax
import jaxlib
from jax._src import compilation_cache

# Numbers from XLA's hlo.proto and executable.proto.
_MAY_ALIAS, _ASSIGNMENT, _ALLOCATIONS, _IS_PARAMETER, _PARAMETER, _IS_OUTPUT = 1, 2, 3, 5, 6, 7


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + _varint(number >> 7)


def _field(number: int, value: bytes | int) -> bytes:
    """A protocol buffer's."""
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _read_varint(data: bytes, start: int) -> tuple[int, int]:
    """A number, and where it ends."""
    end = 1 + next(place for place in range(start, len(data)) if data[place] < 128)
    return sum((byte & 127) << 7 * place for place, byte in enumerate(data[start:end])), end


def _fields(data: bytes) -> Iterator[tuple[int, Any]]:
    place = 0
    while place < len(data):
        key, place = _read_varint(data, place)
        value, place = _read_varint(data, place)
        yield key >> 3, data[place : place + value] if key & 2 else value
        place += value if key & 2 else 0


def _compile(lowered: jax.stages.Lowered, options: Any) -> tuple[Any, bytes]:
    """The program and its serialised form. One from the disk cache no longer gives a whole one."""
    extract, read = compilation_cache.extract_executable_and_time, {}

    def noting(entry: bytes) -> tuple[bytes, int]:
        read[threading.get_ident()] = extract(entry)
        return read[threading.get_ident()]

    with mock.patch.object(compilation_cache, "extract_executable_and_time", noting):
        program: Any = lowered.compile(options)
    data, _ = read.get(threading.get_ident()) or (program.runtime_executable().serialize(), 0)
    return program, data


def compile_whole(lowered: Any, options: Any, donates: bool) -> tuple[Any, bytes]:
    """`lowered.compile(options)` for a CPU, and its serialised form if it has one."""
    if lowered._lowering.compile_args["host_callbacks"]:  # It could not be loaded again.
        return lowered.compile(options), b""
    program, data = _compile(lowered, options)
    if not (donates and jaxlib.__version__.startswith("0.10.")):
        return program, data
    header = sum(_read_varint(data, 0))
    (_, result), *options = _fields(data[header:])  # An ExecutableAndOptionsProto.
    assignment = _fields(dict(_fields(result))[_ASSIGNMENT])
    buffers = [dict(_fields(value)) for number, value in assignment if number == _ALLOCATIONS]
    reused = {x.get(_PARAMETER, 0) for x in buffers if _IS_PARAMETER in x and _IS_OUTPUT in x}
    main = lowered.compiler_ir().body.operations[0]
    aliases = b"".join(
        _field(1, _field(1, _varint(int(output))) + _field(2, index) + _field(4, _MAY_ALIAS))
        for index in sorted(reused)
        for output in re.findall(r"tf\.aliasing_output = (\d+)", str(main.arg_attrs[index]))
    )
    # Fields that come twice are merged. This one is hlo_module.hlo_module.input_output_alias.
    result += _field(1, _field(1, _field(8, aliases)))
    data = data[:header] + b"".join(_field(*each) for each in [(1, result), *options])
    unloaded = program._executable._unloaded_executable
    executable = program.runtime_executable().client.deserialize_executable(
        data, unloaded.device_list
    )
    loaded = dataclasses.replace(unloaded, xla_executable=executable).load()
    return jax.stages.Compiled(loaded, [], program.args_info, program.out_tree), data
