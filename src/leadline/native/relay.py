"""Letting a compiled program ask Python a question, which the thread that ran it answers.

A simulator may be bound to the thread that built it. Where programs stay on their caller's thread,
the handler simply calls Python. Elsewhere XLA may move a program between its own threads, so the
handler suspends it with a future, and the caller's thread resumes it.
"""

import concurrent.futures
import ctypes
import functools
import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import llvmlite.binding as llvm
import numpy as np
from jaxtyping import Array
from llvmlite import ir

from leadline.native.ffi import API, FUTURE, INT, POINTER, WORD, Function, Handler, Value

Result = TypeVar("Result")
Answer = Callable[[np.ndarray], bytes]

# A mailbox's words. Those of the results' addresses, the question and the answer follow.
_CALLBACK, _LOCK, _API, _POSTED, _HELD, _ERROR, _RESULTS = range(7)
# The places of functions in XLA_FFI_Api.
_ERROR_CREATE, _FUTURE_CREATE, _SET_AVAILABLE, _SET_ERROR = 6, 19, 20, 21
_CANCELLED, _STOPPED = 1, ctypes.create_string_buffer(b"Stopped")

_programs_stay = threading.Event()


def keep_programs_on_their_threads() -> None:
    """For a process in which XLA has one thread, and JAX has computed nothing yet."""
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    _programs_stay.set()


def _python_function(name: str, result: Any, *arguments: Any) -> Any:
    """Python's own locks are portable, and need no interpreter's lock."""
    function = ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))
    llvm.add_symbol(name, ctypes.cast(function, ctypes.c_void_p).value)
    return function


_new_lock = _python_function("PyThread_allocate_lock", ctypes.c_void_p)
_free_lock = _python_function("PyThread_free_lock", None, ctypes.c_void_p)
_acquire = _python_function("PyThread_acquire_lock", ctypes.c_int, ctypes.c_void_p, ctypes.c_int)
_release = _python_function("PyThread_release_lock", None, ctypes.c_void_p)


def _room(code: Function, words: int) -> Value:
    """On the stack. llvmlite gives an `alloca` a type, which the trip through a number removes."""
    return code.inttoptr(
        code.ptrtoint(code.variable(ir.ArrayType(WORD, words)(None)), WORD), POINTER
    )


def _call(code: Function, address: Value, *arguments: Value) -> Value:
    kind = ir.FunctionType(POINTER, [POINTER] * len(arguments)).as_pointer()
    return code.call(code.load(address, typ=kind), arguments)


def _call_xla(code: Function, box: Value, index: int, *fields: Value) -> tuple[Value, Value]:
    """Calls a function on a struct of these fields. Returns its result, and the struct."""
    words = WORD(8 * (2 + len(fields))), POINTER(None), *fields
    struct = _room(code, len(words))
    for place, word in enumerate(words):
        code.store(word, code.word(struct, place))
    return _call(code, code.word(code.field(box, _API), index), struct), struct


def _copy(code: Function, to: Value, source: Value, size: int) -> None:
    code.external("llvm.memcpy.p0.p0.i64", ir.VoidType(), to, source, WORD(size), ir.IntType(1)(0))


def _has(code: Function, box: Value, word: int) -> Value:
    return code.icmp_unsigned("!=", code.field(box, word), POINTER(None))


def _error(code: Function, box: Value) -> Value:
    return _call_xla(code, box, _ERROR_CREATE, code.field(box, _ERROR), WORD(_CANCELLED))[0]


def _deliver(code: Function, box: Value, asked: int, sizes: tuple[int, ...]) -> None:
    offsets = itertools.accumulate(sizes, initial=8 * (_RESULTS + len(sizes)) + asked)
    for index, (size, offset) in enumerate(zip(sizes, offsets, strict=False)):
        source = code.gep(box, [WORD(offset)], source_etype=ir.IntType(8))
        _copy(code, code.field(box, _RESULTS + index), source, size)


def _exchange(module: ir.Module, asked: int, sizes: tuple[int, ...]) -> None:
    """Resumes the program, and waits for its next future. That is null once it has ended."""
    code = Function(module, "exchange")
    box = code.input
    with code.if_then(_has(code, box, _HELD)), code.if_else(_has(code, box, _ERROR)) as (bad, good):
        with bad:
            _call_xla(code, box, _SET_ERROR, code.field(box, _HELD), _error(code, box))
        with good:
            _deliver(code, box, asked, sizes)
            _call_xla(code, box, _SET_AVAILABLE, code.field(box, _HELD))
    code.external("PyThread_acquire_lock", INT, code.field(box, _LOCK), INT(1))
    code.store(posted := code.field(box, _POSTED), code.word(box, _HELD))
    with code.if_then(code.not_(_has(code, box, _HELD))):  # So that no later call waits.
        code.external("PyThread_release_lock", ir.VoidType(), code.field(box, _LOCK))
    code.ret(posted)


@functools.cache
def _compiled(asked: int, sizes: tuple[int, ...]) -> tuple[str, Callable[[int], int | None]]:
    """The handler's name and `exchange`, for a question and answers of so many bytes."""
    code = Handler("_".join(map(str, ["leadline_relay", asked, *sizes])))
    box = code.field(code.argument(0), 0)
    _copy(code, code.word(box, _RESULTS + len(sizes)), code.argument(1), asked)
    code.store(code.field(code.input, API), code.word(box, _API))
    for index in range(len(sizes)):
        code.store(code.result(index), code.word(box, _RESULTS + index))
    with code.if_then(_has(code, box, _CALLBACK)):
        # XLA flushes tiny numbers to zero, and Python must not.
        code.external("fegetenv", INT, arithmetic := _room(code, 16))
        code.external("llvm.reset.fpenv", ir.VoidType())
        _call(code, code.word(box, _CALLBACK))
        code.external("fesetenv", INT, arithmetic)
        with code.if_then(_has(code, box, _ERROR)):
            code.ret(_error(code, box))
        _deliver(code, box, asked, sizes)
        code.ret(POINTER(None))
    future = code.field(_call_xla(code, box, _FUTURE_CREATE, POINTER(None))[1], 2)
    code.store(future, code.word(code.input, FUTURE))
    code.store(future, code.word(box, _POSTED))
    code.external("PyThread_release_lock", ir.VoidType(), code.field(box, _LOCK))
    _exchange(code.module, asked, sizes)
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

    def run(self, program: Callable[[], Result], answer: Answer) -> Result:
        """Runs a program, and on this thread gives each `answer`: its arrays' bytes, end to end.

        An exception there, Ctrl-C included, ends the program and is raised as it is.
        """
        self._words[:_RESULTS] = 0
        return (self._by_calls if _programs_stay.is_set() else self._by_futures)(program, answer)

    def _by_calls(self, program: Callable[[], Result], answer: Answer) -> Result:
        question, place, home = self._question, self._answer, threading.get_ident()
        errors: list[BaseException] = []

        @ctypes.CFUNCTYPE(None)
        def callback() -> None:
            try:
                if threading.get_ident() != home:
                    raise RuntimeError("XLA moved the program away from its simulator's thread.")
                place[:] = answer(question)
            except BaseException as error:
                errors.append(error)
                self._words[_ERROR] = ctypes.addressof(_STOPPED)

        self._words[_CALLBACK] = ctypes.cast(callback, ctypes.c_void_p).value or 0
        try:
            return jax.block_until_ready(program())
        except Exception:
            if not errors:
                raise
        raise errors[0]

    def _by_futures(self, program: Callable[[], Result], answer: Answer) -> Result:
        words, box = self._words, self._words.ctypes.data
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
                while self._exchange(box):
                    self._answer[:] = answer(self._question)
            finally:
                words[_ERROR] = ctypes.addressof(_STOPPED)
                while self._exchange(box):
                    continue
        _free_lock(lock)
        return playing.result()
