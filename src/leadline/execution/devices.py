"""The GPUs that this process can use, and computing on one of them or on the CPU."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import jax


def leave_gpu_memory_free() -> None:
    """JAX would take 75% of each GPU as it starts, even to draw a kernel's first weights."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def gpus() -> list[Any]:
    return [device for device in jax.local_devices() if device.platform != "cpu"]


def gpu_memories() -> list[int]:
    return [(gpu.memory_stats() or {}).get("bytes_limit", sys.maxsize) for gpu in gpus()]


@contextlib.contextmanager
def computing_on(gpu: int | None) -> Iterator[None]:
    """Has this thread compute on the GPU with that number, or else on the CPU."""
    if gpu is None and not gpus():
        yield
        return
    # A GPU would otherwise keep ten bits in some matrix products.
    with (
        jax.default_device(_cpu() if gpu is None else gpus()[gpu]),
        jax.default_matmul_precision("float32"),
    ):
        yield


def _cpu() -> Any:
    with contextlib.suppress(RuntimeError):  # JAX_PLATFORMS may leave it out.
        return jax.local_devices(backend="cpu")[0]
    return None
