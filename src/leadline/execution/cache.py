"""Where compiled JAX programs are kept between processes."""

import os

import platformdirs


def compilation_cache() -> dict[str, str]:
    """Environment variables for a process that has yet to import JAX. The user's own come first."""
    defaults = {
        "JAX_COMPILATION_CACHE_DIR": str(platformdirs.user_cache_path("leadline") / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.2",
    }
    return {name: os.environ.get(name, value) for name, value in defaults.items()}
