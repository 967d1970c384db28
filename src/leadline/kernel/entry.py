"""The kernel's entry points, compiled once for each network's widths and cached on disk."""

import functools
import hashlib
import logging
import threading
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.registry import cpu_target

from leadline.kernel.chunks import diagnose
from leadline.kernel.loop import train
from leadline.kernel.matrix import Matrix
from leadline.kernel.network import Network
from leadline.kernel.state import INDEX, NO_DRAWS, Chunks, RandomDraws, Run, new_chunks
from leadline.kernel.thompson import Bayes
from leadline.kernel.vector import OPTIONS

log = logging.getLogger("leadline")

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_TARGET = repr((numba.__version__, cpu_target.target_context.codegen().magic_tuple()))
_DIGEST = hashlib.sha256(_SOURCES + _TARGET.encode()).hexdigest()[:12]
_COMPILING = threading.Lock()
_ONE_PROBE = np.zeros(1, INDEX), np.ones(1)


class Kernel:
    """The compiled functions, bound to one run's arrays."""

    def __init__(self, run: Run, bayes: Bayes | None) -> None:
        if bayes is not None:
            roots, sampled = Matrix(bayes.posterior.roots), Matrix(bayes.posterior.sampled)
            bayes = bayes._replace(posterior=bayes.posterior._replace(roots=roots, sampled=sampled))
        online = Network(*(Matrix(layer, layer.shape[2] // 3) for layer in run.learner.online))
        learner = run.learner._replace(online=online, prior=Matrix(run.learner.prior))
        self._run, self._bayes = run._replace(learner=learner), bayes
        self._members, _, self._actions = run.scratch.member_values.shape
        widths = "_".join(str(layer.array.shape[2] // 3) for layer in online) + f"_{self._actions}"
        widths += "_images" * (run.scratch.work.images is not None) + "_bayes" * bool(bayes)
        chunks = new_chunks([], np.zeros((1, 1, 1)), run.env.visits, *_ONE_PROBE, self._members)
        with _COMPILING:
            self._train, self._diagnose = (
                _compile(function, widths, tuple(map(numba.typeof, (self._run, *rest))))
                for function, rest in (
                    (train, (0, NO_DRAWS, chunks, bayes)),
                    (diagnose, (chunks.probes, chunks.shares, chunks.values)),
                )
            )

    def train(self, first_round: int, drawn: RandomDraws, chunks: Chunks) -> int:
        return self._train(self._run, first_round, drawn, chunks, self._bayes)

    def values(self, states: np.ndarray) -> np.ndarray:
        """The online values, prior included: [member, state, action]."""
        return self.diagnose(states, np.zeros(len(states)))[0]

    def diagnose(self, states: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, float]:
        values = np.empty((self._members, len(states), self._actions), np.float32)
        return values, self._diagnose(self._run, states.astype(INDEX), shares, values)


@functools.cache
def _compile(function: Callable[..., Any], widths: str, kinds: tuple) -> Callable[..., Any]:
    # Numba names a cache file after the function. The digest makes it notice a change in any of
    # the kernel's files. It and the widths also keep apart processes that compile different code:
    # Numba takes no lock, so on a shared disk one CPU's index could name another's instructions.
    function = getattr(function, "py_func", function)
    copy = types.FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ = f"{function.__name__}_{widths}_{_DIGEST}"
    # Calling the result directly skips Numba's slow inspection of the arguments' types.
    try:
        return numba.njit(cache=True, nogil=True, **OPTIONS)(copy).compile(kinds)
    except (OSError, RuntimeError):  # No folder can be written to, or the disk is full.
        compiled = numba.njit(nogil=True, **OPTIONS)(copy).compile(kinds)
        _say_uncached()
        return compiled


@functools.cache
def _say_uncached() -> None:
    log.warning(
        "The kernel cannot be cached, so each process compiles it again. "
        "Set NUMBA_CACHE_DIR to a folder that you can write to."
    )
