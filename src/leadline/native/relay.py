"""Letting a compiled program ask Python a question, which one chosen thread answers.

XLA moves a running program from thread to thread, but a simulator may be bound to the one that
built it. So the handler only posts the question, and suspends the program with a future. That also
frees XLA's threads for a simulator that itself uses JAX.
"""

import concurrent.futures
import ctypes
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import llvmlite.binding as llvm
import numpy as np
from jaxtyping import Array
from llvmlite import ir

from leadline.native.ffi import API, FUTURE, INT, POINTER, WORD, Function, Handler, Value

Result = TypeVar("Result")

# A mailbox's words. Those of the results' addresses, the question and the answer follow.
_LOCK, _API, _POSTED, _HELD, _ERROR, _RESULTS = range(6)
# The places of functions in XLA_FFI_Api.
_ERROR_CREATE, _FUTURE_CREATE, _SET_AVAILABLE, _SET_ERROR = 6, 19, 20, 21
_CANCELLED = 1


def _python_function(name: str, result: Any, *arguments: Any) -> Any:
    """Python's own locks are portable, and need no interpreter's lock."""
    function = ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))
    llvm.add_symbol(name, ctypes.cast(function, ctypes.c_void_p).value)
    return function


_new_lock = _python_function("PyThread_allocate_lock", ctypes.c_void_p)
_free_lock = _python_function("PyThread_free_lock", None, ctypes.c_void_p)
_acquire = _python_function("PyThread_acquire_lock", ctypes.c_int, ctypes.c_void_p, ctypes.c_int)
_release = _python_function("PyThread_release_lock", None, ctypes.c_void_p)


def _call_xla(code: Function, api: Value, index: int, *fields: Value) -> tuple[Value, Value]:
    """Calls a function on a struct of these fields. Returns its result, and the struct."""
    words = WORD(8 * (2 + len(fields))), POINTER(None), *fields
    struct = code.variable(ir.ArrayType(WORD, len(words))(None))
    opaque = code.inttoptr(code.ptrtoint(struct, WORD), POINTER)  # llvmlite types an `alloca`.
    for place, word in enumerate(words):
        code.store(word, code.word(opaque, place))
    kind = ir.FunctionType(POINTER, [POINTER]).as_pointer()
    return code.call(code.load(code.word(api, index), typ=kind), [opaque]), opaque


def _copy(code: Function, to: Value, source: Value, size: int) -> None:
    code.external("llvm.memcpy.p0.p0.i64", ir.VoidType(), to, source, WORD(size), ir.IntType(1)(0))


def _exchange(module: ir.Module, start: int, sizes: tuple[int, ...]) -> None:
    """Resumes the program with the answer, and waits for its next question. Null if it has ended."""
    code = Function(module, "exchange")
    box, null = code.input, POINTER(None)
    lock, held, error = (code.field(box, word) for word in (_LOCK, _HELD, _ERROR))
    with code.if_then(code.icmp_unsigned("!=", held, null)):
        api = code.field(box, _API)
        with code.if_else(code.icmp_unsigned("!=", error, null)) as (failed, answered):
            with failed:
                made, _ = _call_xla(code, api, _ERROR_CREATE, error, WORD(_CANCELLED))
                _call_xla(code, api, _SET_ERROR, held, made)
            with answered:
                offsets = itertools.accumulate(sizes, initial=start)
                for index, (size, offset) in enumerate(zip(sizes, offsets, strict=False)):
                    source = code.gep(box, [WORD(offset)], source_etype=ir.IntType(8))
                    _copy(code, code.field(box, _RESULTS + index), source, size)
                _call_xla(code, api, _SET_AVAILABLE, held)
    code.external("PyThread_acquire_lock", INT, lock, INT(1))
    code.store(posted := code.field(box, _POSTED), code.word(box, _HELD))
    with code.if_then(code.icmp_unsigned("==", posted, null)):  # So that no later call waits.
        code.external("PyThread_release_lock", ir.VoidType(), lock)
    code.ret(posted)


@functools.cache
def _compiled(asked: int, sizes: tuple[int, ...]) -> tuple[str, Callable[[int], int | None]]:
    """The handler's name and `exchange`, for a question and answers of so many bytes."""
    code = Handler("_".join(map(str, ["leadline_relay", asked, *sizes])))
    box, api = code.field(code.argument(0), 0), code.field(code.input, API)
    question = _RESULTS + len(sizes)
    _copy(code, code.word(box, question), code.argument(1), asked)
    for index in range(len(sizes)):
        code.store(code.result(index), code.word(box, _RESULTS + index))
    future = code.field(_call_xla(code, api, _FUTURE_CREATE, POINTER(None))[1], 2)
    code.store(future, code.word(code.input, FUTURE))
    code.store(future, code.word(box, _POSTED))
    code.store(api, code.word(box, _API))
    code.external("PyThread_release_lock", ir.VoidType(), code.field(box, _LOCK))
    _exchange(code.module, 8 * question + asked, sizes)
    address = code.register().get_function_address("exchange")
    return code.function.name, ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(address)


def _size(array: Any) -> int:
    return array.size * array.dtype.itemsize


def ask(address: Array, question: Array, answers: Sequence[Any]) -> Sequence[Array]:
    """In compiled code: puts a question to the `Relay` at this address."""
    target, _ = _compiled(_size(question), tuple(map(_size, answers)))
    return jax.ffi.ffi_call(target, answers, has_side_effect=True)(address, question)


class Relay:
    """The Python side of `ask`, for a question and answers of these shapes."""

    def __init__(self, question: Any, answers: Sequence[Any]) -> None:
        asked, sizes = _size(question), tuple(map(_size, answers))
        self._exchange, header = _compiled(asked, sizes)[1], 8 * (_RESULTS + len(sizes))
        box = np.zeros(header + asked + sum(sizes), np.uint8)
        self._words, self._answer = box[:header].view(np.uint64), box[header + asked :].data
        self._question = box[header : header + asked].view(question.dtype).reshape(question.shape)
        self.address = np.array([box.ctypes.data], np.uint64).view(np.uint32)

    def run(self, program: Callable[[], Result], answer: Callable[[np.ndarray], bytes]) -> Result:
        """Runs a program, and on this thread gives each `answer`: its arrays' bytes, end to end.

        An exception here, Ctrl-C included, ends the program and is raised as it is.
        """
        words, exchange, question, place = self._words, self._exchange, self._question, self._answer
        words[:_RESULTS], box = 0, words.ctypes.data
        words[_LOCK] = lock = _new_lock()
        _acquire(lock, 1)

        def play() -> Result:
            try:
                return jax.block_until_ready(program())
            finally:
                words[_POSTED] = 0
                _release(lock)

        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            playing = thread.submit(play)
            try:
                while exchange(box):
                    place[:] = answer(question)
            finally:
                words[_ERROR] = ctypes.addressof(message := ctypes.create_string_buffer(b"Stopped"))
                while exchange(box):
                    continue
                del message
        _free_lock(lock)
        return playing.result()
