import os

import platformdirs

# Tests share compiled programs with each other and with the workers that they start.
os.environ.setdefault(
    "JAX_COMPILATION_CACHE_DIR", str(platformdirs.user_cache_path("leadline") / "jax")
)
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
os.environ.setdefault("PJRT_NPROC", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
