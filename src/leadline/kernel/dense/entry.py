"""The dense kernel's entry point, compiled once and cached on disk."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numba

from leadline.kernel import entry
from leadline.kernel.dense import loop
from leadline.kernel.dense.state import Learner
from leadline.kernel.dense.worlds import World

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))


def compile_kernel(learner: Learner, world: World) -> Callable[..., int]:
    """`loop.enter`. Every learner and world has the same types, whatever its sizes."""
    kinds = numba.typeof(learner), numba.typeof(world), *[numba.int64] * 3, numba.float64
    with entry._COMPILING:
        return entry._compile(loop.enter, hashlib.sha256(_SOURCES).hexdigest()[:12], kinds)
