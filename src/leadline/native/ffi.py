"""Writing a handler for XLA's foreign function interface in LLVM, for this machine's CPU.

JAX caches on disk a program that calls a handler by name, but none that holds a Python callback.
"""

import contextlib
import ctypes
import functools
import threading
from collections.abc import Iterator
from typing import Any

import jax
import llvmlite.binding as llvm
from llvmlite import ir

POINTER, WORD, INT = ir.PointerType(), ir.IntType(64), ir.IntType(32)
Value = Any

# Where the structs of jaxlib's xla/ffi/api/c_api.h keep their fields, in words.
_EXTENSION, API, _ARGUMENTS, _RESULTS = 1, 2, 9, 14  # XLA_FFI_CallFrame
_DATA = _METADATA = _VERSION = 3  # XLA_FFI_Buffer, XLA_FFI_Metadata_Extension, XLA_FFI_Metadata
_INTERFACE = ir.VectorType(INT, 2)([0, 3])

_COMPILING = threading.RLock()
machine_code: dict[str, bytes] = {}
_engines: dict[str, Any] = {}  # Loaded code lives as long as its engine.


class Function(ir.IRBuilder):
    """Builds a function from a pointer to a pointer."""

    def __init__(self, module: ir.Module, name: str) -> None:
        function = ir.Function(module, ir.FunctionType(POINTER, [POINTER]), name)
        super().__init__(function.append_basic_block())
        (self.input,) = function.args

    def word(self, struct: Value, index: int) -> Value:
        """The address of a struct's field."""
        return self.gep(struct, [WORD(index)], source_etype=WORD)

    def field(self, struct: Value, *indices: int) -> Value:
        """Follows a pointer in one struct after another."""
        for index in indices:
            struct = self.load(self.word(struct, index), typ=POINTER)
        return struct

    def external(self, name: str, result: ir.Type, *arguments: Value) -> Value:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        known = self.module.globals.get(name)
        return self.call(known or ir.Function(self.module, kind, name), arguments)

    def move(self, to: Value, source: Value, size: int) -> None:
        """Copies so many bytes."""
        rest = WORD(size), ir.IntType(1)(0)
        self.external("llvm.memcpy.p0.p0.i64", ir.VoidType(), to, source, *rest)

    def variable(self, first: Value) -> Value:
        with self.goto_entry_block():
            place = self.alloca(first.type)
        self.store(first, place)
        return place

    @contextlib.contextmanager
    def loop(self, stop: int, step: int = 1) -> Iterator[Value]:
        """Over `range(0, stop, step)`, which must not be empty."""
        counter, body, after = self.variable(WORD(0)), *(self.append_basic_block() for _ in "ab")
        self.branch(body)
        self.position_at_end(body)
        yield (index := self.load(counter))
        self.store(following := self.add(index, WORD(step)), counter)
        self.cbranch(self.icmp_signed("<", following, WORD(stop)), body, after)
        self.position_at_end(after)


class Handler(Function):
    """Its input is XLA's call frame. It answers the question of its version by itself."""

    def __init__(self, name: str) -> None:
        super().__init__(ir.Module(name), name)
        extension = self.field(self.input, _EXTENSION)
        with self.if_then(self.icmp_unsigned("!=", extension, POINTER(None))):
            asked = self.load(self.word(extension, 1), typ=INT)
            with self.if_then(self.icmp_signed("==", asked, INT(1))):
                version = self.word(self.field(extension, _METADATA), _VERSION)
                self.store(_INTERFACE, version, align=4)
                self.ret(POINTER(None))

    def argument(self, index: int) -> Value:
        return self.field(self.input, _ARGUMENTS, index, _DATA)

    def result(self, index: int) -> Value:
        return self.field(self.input, _RESULTS, index, _DATA)

    def register(self) -> None:
        """Ends it, compiles its module, and makes its name a target for `jax.ffi.ffi_call`."""
        self.ret(POINTER(None))
        with _COMPILING:
            if self.function.name not in machine_code:
                load(self.function.name, _compiled(self.module))


def load(name: str, code: bytes) -> None:
    """Makes a handler's `machine_code` a target."""
    with _COMPILING:
        if name in machine_code:
            return
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly("", llvm.create_context()), _cpu())
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        address = ctypes.CFUNCTYPE(None)(engine.get_function_address(name))
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(address), platform="cpu")
        machine_code[name], _engines[name] = code, engine


@functools.cache
def cpu_features() -> str:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_features().flatten()


def _cpu() -> Any:
    features = cpu_features()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(llvm.get_host_cpu_name(), features, opt=2, jit=True)


def _compiled(source: ir.Module) -> bytes:
    machine = _cpu()
    module = llvm.parse_assembly(str(source), llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    # The code is written unrolled and vectorised, and needs only its variables in registers.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return machine.emit_object(module)
