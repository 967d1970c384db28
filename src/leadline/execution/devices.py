"""The GPUs that this process can use, and computing on one of them or on the CPU."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import jax

from leadline.engines.compiling import own_cpu


def leave_gpu_memory_free() -> None:
    """JAX would take 75% of each GPU as it starts, even to draw a kernel's first weights."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def gpus() -> list[Any]:
    return [device for device in jax.local_devices() if device.platform != "cpu"]


def gpu_memories() -> list[int]:
    return [(gpu.memory_stats() or {}).get("bytes_limit", sys.maxsize) for gpu in gpus()]


@contextlib.contextmanager
def usual_numerics() -> Iterator[None]:
    """In this thread, sets aside those of the user's JAX options that would change a result."""
    with (
        jax.enable_x64(False),
        jax.default_prng_impl("threefry2x32"),
        jax.threefry_partitionable(True),
    ):
        yield


@contextlib.contextmanager
def computing_on(gpu: int | None) -> Iterator[None]:
    """Has this thread compute on the GPU with that number, or else on the CPU."""
    device = gpus()[gpu] if gpu is not None else own_cpu() if gpus() else None
    with usual_numerics(), jax.default_device(device) if device else contextlib.nullcontext():
        yield
