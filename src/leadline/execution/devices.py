"""The GPUs that this process can use, and computing on one of them or on the CPU."""

import contextlib
import os
import sys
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


def computing_on(gpu: int | None) -> contextlib.AbstractContextManager:
    """Has this thread compute on the GPU with that number, or else on the CPU."""
    if gpu is None:
        return jax.default_device(own_cpu()) if gpus() else contextlib.nullcontext()
    return jax.default_device(gpus()[gpu])
