"""Compiling a function ahead of its use, once for each form of its arguments."""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any
from unittest import mock

import equinox as eqx
import jax
import numpy as np
from jaxlib import xla_client

from leadline.engines import donation, programs, regions

_GRAPHED = "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,CONDITIONAL,WHILE"
_OPTIONS: dict[str, dict[str, Any]] = {
    # Not xla_cpu_copy_insertion_use_region_analysis, with which nested loops compute wrong results.
    "cpu": {"xla_cpu_prefer_vector_width": 512},
    # Loops and conditions join XLA's CUDA graphs. Otherwise each asks the host at every iteration.
    "gpu": {"xla_gpu_enable_command_buffer": _GRAPHED},
}
_COMPILING = threading.RLock()  # Threads that start together would each compile the same function.


@functools.cache
def own_cpu() -> Any:
    """The CPU through a client of our own, whose programs stay on the thread that calls them.

    A simulator needs that, and at an agent's sizes XLA's threads cost more than they save.
    """
    with mock.patch.dict(os.environ, PJRT_NPROC="1"):
        client: Any = xla_client.make_cpu_client(asynchronous=False)
    return client.local_devices()[0]


def default_device() -> Any:
    """This thread's."""
    device = jax.device_put(np.int32(0)).device
    return own_cpu() if (device.platform, device.id) == ("cpu", 0) else device


def _is_array(leaf: Any) -> bool:
    return eqx.is_array(leaf) or isinstance(leaf, jax.ShapeDtypeStruct)


class Compiled:
    """A function of trees, whose leaves that are not arrays are fixed. `output` has its shapes."""

    def __init__(
        self, function: Callable[..., Any], donate: int | None, form: tuple, device: Any
    ) -> None:
        on_a_cpu = device.platform == "cpu"
        place = programs.place_of(function, donate, form) if on_a_cpu else None
        if kept := place and programs.load(place, device):
            self.on_arrays, self.output = kept
            return
        leaves, structure = form
        shapes, fixed = eqx.partition(jax.tree.unflatten(structure, leaves), _is_array)

        @functools.wraps(function)
        def traced(*arrays: list[Any]) -> Any:
            filled = jax.tree.unflatten(jax.tree.structure(shapes), jax.tree.leaves(arrays))
            return function(*eqx.combine(filled, fixed))

        traced.__name__ += f"_{regions.TAG}"
        options = _OPTIONS.get(device.platform)
        # A GPU would otherwise keep ten bits in matrix products.
        with jax.default_device(device), jax.default_matmul_precision("float32"):
            tracing = jax.jit(traced, donate_argnums=donate).trace(*map(jax.tree.leaves, shapes))
            lowered = tracing.lower()
            if on_a_cpu and (place or donate is not None):
                program, whole = donation.compile_whole(lowered, options, donate is not None)
            else:
                program, whole = lowered.compile(options), b""
        self.on_arrays, self.output = program, tracing.out_info
        if place and whole and programs.stands_alone(lowered):
            programs.save(place, program, whole, self.output)

    def __call__(self, *arguments: Any) -> Any:
        return self.on_arrays(*map(arrays_of, arguments))


def arrays_of(tree: Any) -> list[Any]:
    """An argument in the form that `Compiled.on_arrays` takes."""
    return [leaf for leaf in jax.tree.leaves(tree) if _is_array(leaf)]


def compiled(
    function: Callable[..., Any], *arguments: Any, donate: int | None = None, device: Any = None
) -> Compiled:
    """For arguments like these, whose arrays may be shapes alone."""
    leaves, structure = jax.tree.flatten(arguments)
    form = tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) if _is_array(x) else x for x in leaves)
    with _COMPILING:
        device = device or default_device()
        return _cached(function, donate, (form, structure), device, *map(type, form))


@functools.lru_cache(maxsize=256)
def _cached(*key: Any) -> Compiled:
    return Compiled(*key[:4])


def copied(tree: Any, device: Any) -> Any:
    """The tree with its arrays on a device, where a program may write over them."""
    arrays, rest = eqx.partition(tree, eqx.is_array)
    # A program whose inputs are still on their way would be run later, by another thread.
    return eqx.combine(jax.block_until_ready(jax.device_put(arrays, device, may_alias=False)), rest)
