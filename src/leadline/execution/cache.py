"""Where compiled JAX programs are kept between processes."""

import contextlib
import hashlib
import os
import platform
from pathlib import Path

import platformdirs

_CPU_INFO = Path("/proc/cpuinfo")


def compilation_cache() -> dict[str, str]:
    """Environment variables for a process that has yet to import JAX. The user's own come first."""
    folder = platformdirs.user_cache_path("leadline") / "jax" / _instruction_set()
    defaults = {
        "JAX_COMPILATION_CACHE_DIR": str(folder),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.2",
    }
    return {name: os.environ.get(name, value) for name, value in defaults.items()}


def _instruction_set() -> str:
    """Machines that share a home folder must not run each other's instructions."""
    features = b""
    with contextlib.suppress(OSError), _CPU_INFO.open("rb") as lines:
        features = next((line for line in lines if line.startswith((b"flags", b"Features"))), b"")
    return f"{platform.machine()}-{hashlib.sha256(features).hexdigest()[:8]}"
