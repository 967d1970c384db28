"""Where jobs run on a Dask cluster. Everything travels with the job, so no files are shared."""

import collections
import concurrent.futures
import contextlib
import functools
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from importlib.metadata import version
from pathlib import Path
from typing import Any

from leadline.engines.jax.simulation import abandon_paused
from leadline.engines.job import Done, Run, Setup
from leadline.errors import InputError, import_extra
from leadline.execution import devices
from leadline.execution.packing import pack, work_packed
from leadline.execution.process import ONE_THREAD, xla_flags
from leadline.execution.workers import LocalPool, Watch
from leadline.identity.checksums import digest
from leadline.identity.modules import library_version

_CONNECT_SECONDS, _POLL_SECONDS, _REMINDER_SECONDS = 10, 0.5, 300
_MOST_RESIDENTS, _MOST_LOSSES = 4096, 3
_LIBRARIES = ("jax", "jaxlib", "equinox", "optax", "numba", "numpy", "gymnasium", "cloudpickle")


@functools.cache
def software(packages: frozenset[str]) -> dict[str, str]:
    """All that decides what a job computes, whose code names these packages."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix)
    code = digest(*(file.read_text("utf-8") for file in files))
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    ours = {"Leadline": f"{version('leadline')} (code {code[:8]})", "Python": python}
    return ours | {name: library_version(name) for name in (*_LIBRARIES, *sorted(packages))}


def _work_remotely(job: bytes, expected: dict[str, str], on_gpu: bool = False) -> Done:
    found = software(frozenset(expected.keys() - {"Leadline", "Python"}))
    for name, ours in expected.items():
        if (theirs := found[name] or "not installed") != (ours or theirs):
            raise InputError(
                f"A Dask worker has {name} {theirs}, but this machine has {ours}, so their results "
                "could differ. Install the same on both, and start the workers again."
            )
    _set_up_xla()
    with devices.computing_on(0 if on_gpu and devices.gpus() else None):
        return work_packed(job)


def _set_up_xla() -> None:
    """XLA reads these when it starts, which on a fresh worker is yet to happen."""
    os.environ.setdefault("PJRT_NPROC", ONE_THREAD["PJRT_NPROC"])
    os.environ["XLA_FLAGS"] = xla_flags()
    devices.leave_gpu_memory_free()


def _first_gpu_memory() -> int:
    _set_up_xla()
    return next(iter(devices.gpu_memories()), 0)


class ClusterPool:
    def __init__(self, address: Any) -> None:
        """A client or a cluster in place of the address brings its own security."""
        distributed = import_extra("distributed", "cluster", "--scheduler")
        self._borrowed = isinstance(address, distributed.Client)
        options = {"timeout": _CONNECT_SECONDS, "set_as_default": False}
        try:
            self._client = address if self._borrowed else distributed.Client(address, **options)
        except (OSError, TypeError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address!r} ({error}). Start one with "
                "`dask scheduler`, and give the address that it prints."
            ) from None
        # Scattering, which Dask suggests instead, would lose the job along with its worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        self._address = getattr(self._client.scheduler, "address", address)
        self._executor = self._client.get_executor(pure=False)
        self._threads = concurrent.futures.ThreadPoolExecutor(_MOST_RESIDENTS)
        self._stopping, self._lock = threading.Event(), threading.Lock()
        self._homes: dict[str, str] = {}  # The worker that holds each run's simulator.
        self._known: dict[str, dict[str, Any]] = {}
        self._gpu_bytes: dict[str, int] = {}  # Of each worker that has been asked, or 0.

    def _workers(self) -> dict[str, dict[str, Any]]:
        with contextlib.suppress(OSError):
            if self._client.status == "running":
                self._known = dict(self._client.scheduler_info(n_workers=-1)["workers"])
                return self._known
        raise ConnectionError(
            f"The Dask scheduler at {self._address} stopped answering. Finished runs are safe, "
            "and the same command will continue."
        )

    def await_workers(self, announce: Callable[[str], None]) -> bool:
        """Returns once there is a worker, and says whether that took a wait."""
        polls = 0
        while not self._workers():
            if polls % (_REMINDER_SECONDS / _POLL_SECONDS) == 0:
                announce(f"The Dask scheduler at {self._address} has no workers. Waiting for one.")
            polls += 1
            time.sleep(_POLL_SECONDS)
        return polls > 0

    @property
    def slots(self) -> int:
        """Workers come and go."""
        return max(sum(worker["nthreads"] for worker in self._workers().values()), 1)

    @property
    def memory(self) -> int:
        """This machine's own says nothing of the workers', so without theirs there is no limit."""
        limits = [worker["memory_limit"] or sys.maxsize for worker in self._workers().values()]
        return max(limits, default=sys.maxsize)

    def gpu_memories(self) -> list[int]:
        """Dask chooses a job's worker, so GPUs count only if each has one, and as the smallest."""
        workers = self._workers()
        if new := [worker for worker in workers if worker not in self._gpu_bytes]:
            answers = self._client.run(_first_gpu_memory, workers=new, on_error="ignore")
            self._gpu_bytes |= {worker: answers.get(worker, 0) for worker in new}
        least = min(map(self._gpu_bytes.__getitem__, workers), default=0)
        return [least] * len(workers) if least else []

    def has_room(self, setup: Setup, busy: Sequence[Setup]) -> bool:
        return len(busy) < self.slots

    def submit(
        self, runs: Sequence[Run], seconds: float, watch: Watch, gpu: int | None
    ) -> Future[Done]:
        if not getattr(runs[0].setup.env, "portable", True):
            raise InputError(
                "This environment cannot be copied, so it cannot go to a cluster. Give its "
                "Gymnasium ID, or a function that makes it."
            )
        job = pack(runs, seconds), software(runs[0].setup.used.packages)
        if runs[0].setup.has_simulator:
            return self._threads.submit(self._at_home, runs[0].id, *job)
        return self._executor.submit(_work_remotely, *job, gpu is not None)

    def _home_of(self, run_id: str) -> str | None:
        """The run's worker if that still lives, and otherwise the one with the most room."""
        with self._lock:
            if (workers := self._known) and self._homes.get(run_id) not in workers:
                load = collections.Counter(self._homes.values())
                self._homes[run_id] = min(workers, key=lambda w: load[w] / workers[w]["nthreads"])
            return self._homes[run_id] if workers else None

    def _at_home(self, run_id: str, *job: Any) -> Done:
        """Dask waits for ever for a named worker that is lost, and steals from a preferred one."""
        paused = False
        try:
            for _ in range(_MOST_LOSSES):
                while (home := self._home_of(run_id)) is None:
                    self._pause(_POLL_SECONDS)
                task = self._client.submit(_work_remotely, *job, workers=home, pure=False)
                while home in self._known:
                    with contextlib.suppress(TimeoutError):
                        task.exception(_POLL_SECONDS)  # Returns once the task has ended.
                        done = task.result(_CONNECT_SECONDS)
                        paused = done.updates[0].outcome is None
                        return done
                    self._pause(0)
                task.cancel()
            raise RuntimeError(
                f"{_MOST_LOSSES} workers in turn were lost in the middle of this run."
            )
        finally:
            if not (paused or self._stopping.is_set()):
                with self._lock:
                    self._homes.pop(run_id, None)

    def _pause(self, seconds: float) -> None:
        if self._stopping.wait(seconds):
            raise concurrent.futures.CancelledError

    def close(self) -> None:
        self._stopping.set()
        self._threads.shutdown(cancel_futures=True)
        self._executor.shutdown(wait=False)
        if self._homes:
            with contextlib.suppress(Exception):  # Workers that miss this give up by themselves.
                self._client.run(abandon_paused, list(self._homes), on_error="ignore")
        if not self._borrowed:
            self._client.close()


Pool = LocalPool | ClusterPool
