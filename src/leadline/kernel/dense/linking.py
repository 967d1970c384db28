"""Decorators for functions that only compiled code calls, so that they are optimised once.

Numba would optimise each function together with all that it calls, and make machine code of that,
at every level on the way up. That took most of the time to compile the dense kernel.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from leadline.kernel.vector import OPTIONS, Function, njit


class _Unoptimised(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _ForLinking(Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # Numba wants a distinct built-in function to know each one by, and never calls it.
        context = self.state.targetctx.subtarget(get_executable=lambda *_: object().__sizeof__)
        self.state.targetctx, self.state.library = (
            context,
            _Unoptimised(context.codegen(), "linked"),
        )


def compiled(function: Function, inline: bool = False) -> Function:
    options = {"forceinline": inline, "no_cpython_wrapper": True, "pipeline_class": _ForLinking}
    return njit(**options, **OPTIONS)(function)


def inlined(function: Function) -> Function:
    return compiled(function, inline=True)
