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
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from leadline.kernel import loop, thompson
from leadline.kernel.chunks import spread, tabulate
from leadline.kernel.matrix import Matrix
from leadline.kernel.network import Network
from leadline.kernel.state import (
    INDEX,
    NO_DRAWS,
    Chunks,
    EnvState,
    Learner,
    RandomDraws,
    Scratch,
    Settings,
    new_chunks,
)
from leadline.kernel.vector import OPTIONS

log = logging.getLogger("leadline")

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_TARGET = repr((numba.__version__, cpu_target.target_context.codegen().magic_tuple()))
_DIGEST = hashlib.sha256(_SOURCES + _TARGET.encode()).hexdigest()[:12]
_COMPILING = threading.Lock()
_ONE_PROBE = np.zeros(1, INDEX), np.ones(1)


class Kernel:
    """The compiled functions, bound to one run's arrays."""

    def __init__(
        self,
        settings: Settings,
        learner: Learner,
        env: EnvState,
        scratch: Scratch,
        bayes: thompson.Bayes | None,
    ) -> None:
        train: Any = loop.train
        self._bayes: tuple = ()
        if bayes is not None:
            posterior = bayes.posterior
            posterior = posterior._replace(
                roots=Matrix(posterior.roots), sampled=Matrix(posterior.sampled)
            )
            train, self._bayes = thompson.train, (bayes._replace(posterior=posterior),)
        online = Network(*(Matrix(layer, layer.shape[2] // 3) for layer in learner.online))
        learner = learner._replace(online=online, prior=Matrix(learner.prior))
        self._learning, self._world = (settings, learner, scratch), env
        self._members, _, self._actions = scratch.member_values.shape
        widths = "_".join(str(layer.array.shape[2] // 3) for layer in online) + f"_{self._actions}"
        widths += "" if scratch.work.images is None else "_images"
        kinds = tuple(map(numba.typeof, self._learning))
        chunks = new_chunks([], np.zeros((1, 1, 1)), env.visits, *_ONE_PROBE, self._members)
        with _COMPILING:
            self._train, self._diagnose = (
                _compile(function, widths, (*kinds, *map(numba.typeof, rest)))
                for function, rest in (
                    (train, (env, 0, NO_DRAWS, chunks, *self._bayes)),
                    (_diagnose, (chunks.probes, chunks.shares, chunks.values)),
                )
            )

    def train(self, first_round: int, drawn: RandomDraws, chunks: Chunks) -> int:
        """See `loop.train`."""
        return self._train(*self._learning, self._world, first_round, drawn, chunks, *self._bayes)

    def values(self, states: np.ndarray) -> np.ndarray:
        """The online values, prior included: [member, state, action]."""
        return self._values_and_spread(states, np.zeros(len(states)))[0]

    def spread(self, states: np.ndarray, shares: np.ndarray) -> float:
        """See `chunks.spread`."""
        return self._values_and_spread(states, shares)[1]

    def _values_and_spread(self, states: np.ndarray, shares: np.ndarray) -> tuple[Any, float]:
        out = np.empty((self._members, len(states), self._actions), np.float32)
        states, shares = np.ascontiguousarray(states, INDEX), np.ascontiguousarray(shares, float)
        return out, self._diagnose(*self._learning, states, shares, out)


def _diagnose(
    settings: Settings,
    learner: Learner,
    scratch: Scratch,
    states: np.ndarray,
    shares: np.ndarray,
    values: np.ndarray,
) -> float:
    tabulate(settings.activation, learner, scratch, states, values)
    return spread(values, shares)


@functools.cache
def _compile(function: Callable[..., Any], widths: str, kinds: tuple) -> Callable[..., Any]:
    # Numba names a cache file after the function. The digest makes it notice a change in any of
    # the kernel's files. It and the widths also keep apart processes that compile different code:
    # Numba takes no lock, so on a shared disk one CPU's index could name another's instructions.
    copy = types.FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ = f"{function.__name__}_{widths}_{_DIGEST}"
    # Calling the result directly skips Numba's slow inspection of the arguments' types.
    try:
        if loaded := _cached(copy, kinds):
            return loaded
        return numba.njit(cache=True, nogil=True, **OPTIONS)(copy).compile(kinds)
    except (OSError, RuntimeError):  # No folder can be written to, or the disk is full.
        compiled = numba.njit(nogil=True, **OPTIONS)(copy).compile(kinds)
        _say_uncached()
        return compiled


def _cached(function: Callable[..., Any], kinds: tuple) -> Callable[..., Any] | None:
    """Numba's own loading first imports all that it can compile, with SciPy: half a second."""
    context = cpu_target.target_context
    cache: Any = FunctionCache(function)
    if not hasattr(cache, "_load_overload"):
        return None
    with global_compiler_lock:
        rtsys.initialize(context)
        found = cache._load_overload(kinds, context)
    return found and found.entry_point


@functools.cache
def _say_uncached() -> None:
    log.warning(
        "The kernel cannot be cached, so each process compiles it again. "
        "Set NUMBA_CACHE_DIR to a folder that you can write to."
    )
