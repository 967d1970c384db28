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

from leadline.kernel import loop, thompson
from leadline.kernel.matrix import Matrix
from leadline.kernel.network import Network
from leadline.kernel.state import INDEX, NO_DRAWS, EnvState, Learner, RandomDraws, Scratch, Settings
from leadline.kernel.vector import OPTIONS

log = logging.getLogger("leadline")

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_TARGET = repr((numba.__version__, cpu_target.target_context.codegen().magic_tuple()))
_DIGEST = hashlib.sha256(_SOURCES + _TARGET.encode()).hexdigest()[:12]
_COMPILING = threading.Lock()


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
        states, values = np.zeros(1, INDEX), np.zeros((1, 1, 1), np.float32)
        with _COMPILING:
            self._train, self._tabulate = (
                _compile(function, widths, (*kinds, *map(numba.typeof, rest)))
                for function, rest in (
                    (train, (env, 0, NO_DRAWS, *self._bayes)),
                    (loop.tabulate, (states, values)),
                )
            )
            self._spread = _compile(_spread, "", (numba.typeof(values), numba.float64[::1]))

    def train(self, first_round: int, drawn: RandomDraws) -> int:
        """See `loop.train`."""
        return self._train(*self._learning, self._world, first_round, drawn, *self._bayes)

    def values(self, states: np.ndarray) -> np.ndarray:
        """The online values, prior included: [member, state, action]."""
        out = np.empty((self._members, len(states), self._actions), np.float32)
        self._tabulate(*self._learning, np.ascontiguousarray(states, INDEX), out)
        return out

    def spread(self, states: np.ndarray, shares: np.ndarray) -> float:
        """The standard deviation over members, averaged over actions and by each state's share."""
        return self._spread(self.values(states), np.ascontiguousarray(shares, np.float64))


def _spread(values: np.ndarray, shares: np.ndarray) -> float:
    members, states, actions = values.shape
    total = 0.0
    for i in range(states):
        for a in range(actions):
            mean = squares = 0.0
            for k in range(members):
                mean += values[k, i, a]
            for k in range(members):
                squares += (values[k, i, a] - mean / members) ** 2
            total += shares[i] * np.sqrt(squares / members)
    return total / actions


@functools.cache
def _compile(function: Callable[..., Any], widths: str, kinds: tuple) -> Callable[..., Any]:
    # Numba names a cache file after the function. The digest makes it notice a change in any of
    # the kernel's files. It and the widths also keep apart processes that compile different code:
    # Numba takes no lock, so on a shared disk one CPU's index could name another's instructions.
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
