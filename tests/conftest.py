import os

from leadline.studies.cache import compilation_cache

# Tests share compiled programs with each other, and compute as the workers that they start do.
os.environ.update(compilation_cache(), PJRT_NPROC="1", OPENBLAS_NUM_THREADS="1")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
