"""Where jobs run on this machine: in threads for kernels and a GPU, otherwise in processes."""

import concurrent.futures
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from leadline.engines.job import Done, Run, Setup
from leadline.execution import costs, devices, idle
from leadline.execution.machine import machine_bytes, machine_cores
from leadline.execution.packing import pack, work_here
from leadline.execution.process import Worker
from leadline.identity.observing import MODULE, OPENING

Watch = Callable[[float], None]

_STOPPING_SECONDS = 5  # For a job to reach the end of its chunk, and hand over a checkpoint.
_MOST_GPUS = 64  # Each takes a thread, beside those for the cores.


class LocalPool:
    """It has `slots` for jobs, each of which may use `memory` bytes."""

    def __init__(self, workers: int | None) -> None:
        self.slots, self.memory = workers or machine_cores(), machine_bytes()
        self._threads = concurrent.futures.ThreadPoolExecutor(self.slots + _MOST_GPUS)
        self._busy: set[Worker] = set()
        self._homes: dict[str, Worker] = {}  # Of resident runs, between their slices.
        self._read_data: set[Worker] = set()  # A library in one may keep that for a later study.
        self._stopping = threading.Event()
        self._lock = threading.Condition()

    def gpu_memories(self) -> list[int]:
        return devices.gpu_memories()

    def has_room(self, setup: Setup, busy: Sequence[Setup]) -> bool:
        """Whether a job of this setup can start on a core, beside those on the others."""
        if not busy:
            return True
        if is_unique(setup) and any(map(is_unique, busy)):
            return False
        return len(busy) < self.slots and sum(map(footprint, [setup, *busy])) < 0.8 * self.memory

    def prepare(self, setup: Setup, announce: Callable[[str], None]) -> None:
        """Kernels compile here, so that Ctrl-C can interrupt them and no worker repeats it."""
        if setup.on_a_kernel:
            from leadline.engines.kernel.buffers import compile_kernel  # It imports Numba.

            notice = threading.Timer(4, announce, ["Compiling the kernel for these widths, once."])
            try:
                compile_kernel(setup.agent, notice.start)
            finally:
                notice.cancel()

    def submit(
        self, runs: Sequence[Run], seconds: float, watch: Watch, gpu: int | None
    ) -> Future[Done]:
        """`watch` is told the job's progress. A simulator's run goes back to its worker."""

        def watch_and_stop(progress: float) -> bool:
            watch(progress)
            return self._stopping.is_set()

        if gpu is not None or _in_this_process(runs[0].setup):
            return self._threads.submit(_work_on, gpu, runs, seconds, watch_and_stop)
        return self._threads.submit(self._in_a_process, runs, seconds, watch_and_stop)

    def _in_a_process(self, runs: Sequence[Run], seconds: float, watch: Any) -> Done:
        job = pack(runs, seconds)
        with self._lock:
            if self._stopping.is_set():
                raise concurrent.futures.CancelledError
            home = self._homes.pop(runs[0].id, None)
            worker = home if home and home.alive else idle.take()
            self._busy.add(worker)
        paused = False
        try:
            done = worker.work(job, watch)
            paused = runs[0].setup.has_simulator and done.updates[0].outcome is None
            if not all(name.startswith((MODULE, OPENING)) for name in done.marks):
                self._read_data.add(worker)
            return done
        finally:
            with self._lock:
                self._busy.discard(worker)
                self._lock.notify_all()
                if self._stopping.is_set():
                    worker.kill()
                elif paused:
                    self._homes[runs[0].id] = worker
                else:
                    idle.give_back(worker)

    def close(self) -> None:
        """Stops all jobs promptly. Those that can, finish with a checkpoint."""
        with self._lock:
            self._stopping.set()
            try:
                self._lock.wait_for(
                    lambda: not any(x.training for x in self._busy), _STOPPING_SECONDS
                )
            finally:  # A second Ctrl-C does not wait.
                for worker in (*self._busy, *self._homes.values(), *self._read_data):
                    worker.kill()
        self._threads.shutdown(cancel_futures=True)


def footprint(setup: Setup) -> int:
    """The memory that running a setup adds to this machine's."""
    return costs.bytes_for(setup) + (0 if _in_this_process(setup) else costs.PROCESS_BYTES)


def is_unique(setup: Setup) -> bool:
    """Whether its environment cannot be copied, so that its runs take turns in this process."""
    return not getattr(setup.env, "portable", True)


def _in_this_process(setup: Setup) -> bool:
    return setup.on_a_kernel or is_unique(setup)


def _work_on(gpu: int | None, *job: Any) -> Done:
    with devices.computing_on(gpu):
        return work_here(*job)
