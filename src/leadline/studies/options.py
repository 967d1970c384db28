"""How to run a study, which is no part of any run's identity."""

import dataclasses
import os
from collections.abc import Callable
from typing import Any

from leadline.errors import InputError, unknown

_MOST_WORKERS = 1024
_DEVICES = ("auto", "cpu", "gpu")


@dataclasses.dataclass(frozen=True)
class Options:
    out: str | os.PathLike[str]
    workers: int | None = None
    scheduler: Any = None  # A Dask scheduler's address, or a client or a cluster.
    keep_agents: bool = False
    tensorboard: bool = False
    callback: Callable[[Any], object] | None = None
    checkpoint_seconds: float = 5.0
    progress: bool = True
    fresh: bool = False
    device: str = "auto"

    def __post_init__(self) -> None:
        if self.device not in _DEVICES:
            raise unknown("device", str(self.device), _DEVICES)
        if self.workers is not None and not 1 <= self.workers <= _MOST_WORKERS:
            raise InputError(f"workers={self.workers} must be from 1 to {_MOST_WORKERS}.")
        if self.workers and self.scheduler:
            raise InputError("A cluster has its own workers. Give workers or scheduler, not both.")
        if not (self.callback is None or callable(self.callback)):
            raise InputError(f"callback={self.callback!r} must be a function of one point.")
        if not self.checkpoint_seconds >= 0:
            raise InputError(f"checkpoint_seconds={self.checkpoint_seconds} must be 0 or more.")
