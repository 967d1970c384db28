"""Letting a compiled program ask Python a question, on the thread that runs the program."""

import ctypes
import functools
import itertools
import platform
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jaxtyping import Array
from llvmlite import ir

from leadline.native.ffi import API, INT, POINTER, WORD, Function, Handler, Value

Result = TypeVar("Result")
Answer = Callable[[np.ndarray], bytes]

# A mailbox holds these words, and then the question and the answer.
_CALLBACK, _ERROR, _QUESTION = range(3)
_ERROR_CREATE = 6  # Its place in XLA_FFI_Api.
_CANCELLED, _STOPPED = 1, ctypes.create_string_buffer(b"Stopped")


def _room(code: Function, words: int) -> Value:
    """On the stack. llvmlite gives an `alloca` a type, which the trip through a number removes."""
    place = code.variable(ir.ArrayType(WORD, words)(None))
    return code.inttoptr(code.ptrtoint(place, WORD), POINTER)


def _call(code: Function, address: Value, *arguments: Value) -> Value:
    kind = ir.FunctionType(POINTER, [POINTER] * len(arguments)).as_pointer()
    return code.call(code.load(address, typ=kind), arguments)


def _error(code: Function, message: Value) -> Value:
    fields = WORD(32), POINTER(None), message, WORD(_CANCELLED)  # XLA_FFI_Error_Create_Args
    struct = _room(code, len(fields))
    for place, field in enumerate(fields):
        code.store(field, code.word(struct, place))
    return _call(code, code.word(code.field(code.input, API), _ERROR_CREATE), struct)


@functools.cache
def _handler(asked: int, sizes: tuple[int, ...]) -> str:
    """Its name, for a question and answers of so many bytes."""
    code = Handler("_".join(map(str, ["leadline_relay", asked, *sizes])))
    box = code.field(code.argument(0), 0)
    code.move(code.word(box, _QUESTION), code.argument(1), asked)
    # XLA flushes tiny numbers to zero, and Python must not.
    code.external("fegetenv", INT, arithmetic := _room(code, 16))
    code.external("llvm.reset.fpenv", ir.VoidType())
    if platform.machine().lower() in ("x86_64", "amd64"):
        # That marks the x87 registers as full, so that the next `fmod` would give NaN.
        code.external("llvm.x86.mmx.emms", ir.VoidType())
    _call(code, code.word(box, _CALLBACK))
    code.external("fesetenv", INT, arithmetic)
    with code.if_then(code.icmp_unsigned("!=", message := code.field(box, _ERROR), POINTER(None))):
        code.ret(_error(code, message))
    offsets = itertools.accumulate(sizes, initial=8 * _QUESTION + asked)
    for index, (size, offset) in enumerate(zip(sizes, offsets, strict=False)):
        source = code.gep(box, [WORD(offset)], source_etype=ir.IntType(8))
        code.move(code.result(index), source, size)
    code.register()
    return code.function.name


def _size(array: Any) -> int:
    return array.size * array.dtype.itemsize


def ask(address: Array, question: Array, answers: Sequence[Any]) -> Sequence[Array]:
    """In compiled code: puts a question to the `Relay` at this address."""
    target = _handler(_size(question), tuple(map(_size, answers)))
    return jax.ffi.ffi_call(target, answers, has_side_effect=True)(address, question)


class Relay:
    """The Python side of `ask`, for a question and answers of these shapes."""

    def __init__(self, question: Any, answers: Sequence[Any]) -> None:
        start, end = 8 * _QUESTION, 8 * _QUESTION + _size(question)
        box = np.zeros(end + sum(map(_size, answers)), np.uint8)
        self._words, self._answer = box[:start].view(np.uint64), box[end:].data
        self._question = box[start:end].view(question.dtype).reshape(question.shape)
        self.address = np.array([box.ctypes.data], np.uint64).view(np.uint32)

    def run(self, program: Callable[[], Result], answer: Answer) -> Result:
        """Runs a program, and on this thread gives each `answer`: its arrays' bytes, end to end.

        An exception there, Ctrl-C included, ends the program and is raised as it is.
        """
        question, place, home = self._question, self._answer, threading.get_ident()
        errors: list[BaseException] = []

        # A generator resumes inside its `try`. A function would meet a pending Ctrl-C before it.
        def serve() -> Iterator[None]:
            try:
                while True:
                    yield
                    if threading.get_ident() != home:
                        raise RuntimeError("XLA moved the program off its simulator's thread.")
                    place[:] = answer(question)
            except GeneratorExit:
                return
            except BaseException as error:
                errors.append(error)
                self._words[_ERROR] = ctypes.addressof(_STOPPED)
            yield

        next(server := serve())
        callback = ctypes.CFUNCTYPE(None)(server.__next__)
        self._words[:] = ctypes.cast(callback, ctypes.c_void_p).value or 0, 0
        try:
            return jax.block_until_ready(program())
        except Exception:
            if not errors:
                raise
        raise errors[0]
