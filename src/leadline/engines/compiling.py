"""Compiling a function ahead of its use, once for each form of its arguments."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import numpy as np

from leadline.engines import donation, regions

_GRAPHED = "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,CONDITIONAL,WHILE"
_OPTIONS: dict[str, dict[str, Any]] = {
    # Not xla_cpu_copy_insertion_use_region_analysis, with which nested loops compute wrong results.
    "cpu": {"xla_cpu_prefer_vector_width": 512},
    # Loops and conditions join XLA's CUDA graphs. Otherwise each asks the host at every iteration.
    "gpu": {"xla_gpu_enable_command_buffer": _GRAPHED},
}
_COMPILING = threading.RLock()  # Threads that start together would each compile the same function.


def default_device() -> Any:
    """This thread's."""
    return jax.device_put(np.int32(0)).device


def _is_array(leaf: Any) -> bool:
    return eqx.is_array(leaf) or isinstance(leaf, jax.ShapeDtypeStruct)


class Compiled:
    """A function of trees, whose leaves that are not arrays are fixed. `output` has its shapes."""

    def __init__(self, function: Callable[..., Any], donate: int | None, form: tuple) -> None:
        leaves, structure = form
        shapes, fixed = eqx.partition(jax.tree.unflatten(structure, leaves), _is_array)

        @functools.wraps(function)
        def traced(*arrays: list[Any]) -> Any:
            filled = jax.tree.unflatten(jax.tree.structure(shapes), jax.tree.leaves(arrays))
            return function(*eqx.combine(filled, fixed))

        traced.__name__ += f"_{regions.TAG}"
        platform = default_device().platform
        with jax.default_matmul_precision("float32"):  # A GPU would otherwise keep ten bits.
            tracing = jax.jit(traced, donate_argnums=donate).trace(*map(jax.tree.leaves, shapes))
            lowered, mends = tracing.lower(), donate is not None and platform == "cpu"
            build: Any = donation.compile_donating if mends else jax.stages.Lowered.compile
            self.on_arrays = build(lowered, _OPTIONS.get(platform))
        self.output = tracing.out_info

    def __call__(self, *arguments: Any) -> Any:
        return self.on_arrays(*map(arrays_of, arguments))


def arrays_of(tree: Any) -> list[Any]:
    """An argument in the form that `Compiled.on_arrays` takes."""
    return [leaf for leaf in jax.tree.leaves(tree) if _is_array(leaf)]


def compiled(function: Callable[..., Any], *arguments: Any, donate: int | None = None) -> Compiled:
    """For this thread's device, and arguments like these. Their arrays may be shapes alone."""
    leaves, structure = jax.tree.flatten(arguments)
    form = tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) if _is_array(x) else x for x in leaves)
    with _COMPILING:
        return _cached(function, donate, (form, structure), default_device(), *map(type, form))


@functools.lru_cache(maxsize=256)
def _cached(function: Callable[..., Any], donate: int | None, form: tuple, *_: Any) -> Compiled:
    return Compiled(function, donate, form)
