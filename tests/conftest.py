import os
import signal
import tempfile
from importlib.metadata import version
from pathlib import Path

import pytest

from leadline.execution.cache import compilation_cache

# Tests share compiled programs with each other, and compute as the workers that they start do.
os.environ.update(compilation_cache(), PJRT_NPROC="1", OPENBLAS_NUM_THREADS="1")
# Nothing that tests sign is trusted outside them.
os.environ["XDG_DATA_HOME"] = str(Path(tempfile.gettempdir(), "leadline-tests"))
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# Most of the tests' time is compilation, which these flags shorten. Hoisting makes dozens of copies
# of the key generator. An unknown flag aborts XLA, so the second is tied to a release.
_FLAGS = ["--xla_disable_hlo_passes=while-loop-invariant-code-motion"]
if version("jaxlib").startswith("0.10."):
    _FLAGS.append("--xla_cpu_use_fusion_emitters=false")

_LONG_FILES = ("test_survival.py", "test_manual.py", "test_behaviour.py", "test_engines.py")


@pytest.fixture
def interruptible():
    """A shell starts background jobs with SIGINT ignored, and their children would inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def pytest_configure(config):
    # The quick tests train so briefly that optimising their programs costs more than it saves.
    quick = ["--xla_backend_optimization_level=0"] * (config.option.markexpr == "not slow")
    os.environ.setdefault("XLA_FLAGS", " ".join(_FLAGS + quick))


def pytest_collection_modifyitems(items):
    """Long files go first, so that no core is left to finish one alone."""
    items.sort(key=lambda item: item.path.name not in _LONG_FILES)
