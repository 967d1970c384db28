"""What must be compiled before a run's first step, and how long that will take.

Neither JAX's cache nor Numba's can be asked without doing much of the work. So each program that
has been compiled leaves an empty file inside its cache, which goes when that is cleared.
"""

import collections
import contextlib
import functools
import os
import time
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from leadline.core.task import Rows
from leadline.engines.job import Setup
from leadline.execution import costs
from leadline.execution.cache import compilation_cache
from leadline.identity.checksums import digest, stamp

# In `costs`' seconds: to compile, and to trace or load what is cached.
_SECONDS = {
    "kernel": (14.0, 0.2),
    "dense": (25.0, 0.2),
    "first weights": (3.0, 0.5),
    "jax": (7.0, 1.5),
    "host": (5.0, 1.5),
}
_ENSEMBLE_FACTOR = 1.7  # Drawing and training several networks makes for a longer program.
_BY_NUMBA = ("kernel", "dense")
_KERNEL = Path(__file__).parents[1] / "kernel"


class Program(NamedTuple):
    kind: str
    shape: str  # All that would make it another program.
    factor: float = 1.0

    @property
    def is_cached(self) -> bool:
        return _marker(self).exists()

    @property
    def seconds(self) -> float:
        return self.factor * _SECONDS[self.kind][self.is_cached]


def programs(setup: Setup) -> list[Program]:
    """No float setting, such as a learning rate, makes a new one."""
    config, task = setup.config, setup.agent.task
    factor = _ENSEMBLE_FACTOR if setup.agent.members > 1 else 1.0
    if not setup.on_a_kernel:
        fixed = {k: x for k, x in config.settings.items() if not isinstance(x, float)}
        shape = repr((config.agent, config.env, config.checksum, fixed))
        return [Program(config.engine, shape, factor)]
    agent: Any = setup.agent
    layers = config.agent, agent.hidden_sizes, agent.activation, agent.weight_init
    weights = repr((config.engine, *layers, task.observations.shape, task.actions))
    loop: tuple = ()
    if config.engine == "kernel":
        widths = [-(-width // 8) for width in agent.hidden_sizes]
        kinds = config.agent == "bayesian-dqn", isinstance(task.observations, Rows)
        loop = widths, agent.activation == "glu", task.actions, *kinds
    return [Program(config.engine, repr(loop)), Program("first weights", weights, factor)]


def core_seconds(runs: Mapping[Setup, int], workers: int) -> dict[Program, float]:
    """What each program costs, for so many runs of each setup.

    Each process compiles for itself, and threads wait for the one that compiles.
    """
    held_up: collections.Counter[Program] = collections.Counter()
    for setup, count in runs.items():
        held_up.update(dict.fromkeys(programs(setup), workers if setup.releases_lock else count))
    return {program: program.seconds * min(count, workers) for program, count in held_up.items()}


class Outlook:
    """A study's compilation as a part of its work, for the time left."""

    def __init__(self) -> None:
        self._programs = functools.cache(programs)
        self._costs: dict[Program, float] = {}
        self._under_way: dict[Program, tuple[float, float]] = {}  # Since when, and for how long.
        self._compiled: set[Program] = set()

    def expect(self, runs: Mapping[Setup, int], workers: int) -> None:
        for program, cost in core_seconds(runs, workers).items():
            # A kernel is ready by now, and the clock did not run meanwhile.
            self._costs.setdefault(program, 0.0 if program.kind in _BY_NUMBA else cost)

    def started(self, setup: Setup) -> None:
        for program in self._programs(setup):
            if program not in self._under_way:
                self._under_way[program] = time.monotonic(), program.seconds * costs.slowness()

    def ended(self, setup: Setup) -> None:
        self._compiled.update(self._programs(setup))

    @property
    def total(self) -> float:
        return sum(self._costs.values())

    @property
    def done(self) -> float:
        """A compiler reports no progress, so it is taken to go as fast as was expected."""
        now = time.monotonic()
        return sum(
            self._costs[program] * (1 if program in self._compiled else min((now - t) / takes, 0.9))
            for program, (t, takes) in self._under_way.items()
        )


def mark_compiled(setup: Setup) -> None:
    with contextlib.suppress(OSError):
        for marker in map(_marker, programs(setup)):
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()


def _marker(program: Program) -> Path:
    folder, software = compilation_cache()["JAX_COMPILATION_CACHE_DIR"], _jax()
    if program.kind in _BY_NUMBA:
        beside = str(_KERNEL / "__pycache__") if os.access(_KERNEL, os.W_OK) else folder
        folder, software = os.environ.get("NUMBA_CACHE_DIR") or beside, _numba()
    return Path(folder, "compiled", digest(program.kind, program.shape, software))


@functools.cache
def _jax() -> str:
    return f"{version('jax')} {version('leadline')}"


@functools.cache
def _numba() -> str:
    return repr((version("numba"), [stamp(str(file)) for file in sorted(_KERNEL.rglob("*.py"))]))
