"""The global random generators, from which Python environments often draw."""

import random
import sys
import threading
from typing import Any

import numpy as np

from leadline.core.keys import host_stream

_IN_USE = threading.RLock()


def seed_global_random(seed: int, name: str) -> None:
    for_python, for_numpy, for_torch = host_stream(seed, name).generate_state(3).tolist()
    random.seed(for_python)
    np.random.seed(for_numpy)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(for_torch)


def _swap(states: list[Any]) -> list[Any]:
    pairs: list[Any] = [
        (random.getstate, random.setstate),
        (np.random.get_state, np.random.set_state),
    ]
    if torch := sys.modules.get("torch"):
        pairs.append((torch.get_rng_state, torch.set_rng_state))
    before = [get() for get, _ in pairs]
    for (_, put), state in zip(pairs, states, strict=False):
        put(state)
    return before


class OwnGlobalRandom:
    """Inside it, the global generators stand as they did when it was last left.

    So a run's draws owe nothing to the runs that share its process, and it leaves the user's own
    draws alone. One thread is inside at a time.
    """

    def __init__(self) -> None:
        self._states: list[Any] = []

    def __enter__(self) -> None:
        _IN_USE.acquire()
        self._states = _swap(self._states)

    def __exit__(self, *error: object) -> None:
        self._states = _swap(self._states)
        _IN_USE.release()
