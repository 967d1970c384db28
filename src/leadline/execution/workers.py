"""Where jobs run on this machine: in threads for kernels and a GPU, otherwise in processes."""

import abc
import concurrent.futures
import functools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future

import jax

from leadline.engines.job import Done, Run, Setup
from leadline.execution import compiling, costs, idle
from leadline.execution.importing import collection_paused
from leadline.execution.machine import machine_bytes, machine_cores
from leadline.execution.packing import pack, work_here
from leadline.execution.process import Worker

Watch = Callable[[float], None]

_MOST_RUNS_ON_A_GPU = 1024


class Pool(abc.ABC):
    """Somewhere to send jobs."""

    @property
    @abc.abstractmethod
    def slots(self) -> int:
        """How many jobs can run at once."""

    @property
    @abc.abstractmethod
    def memory(self) -> int:
        """The bytes that one job may use."""

    def width(self, setup: Setup) -> int:
        """How many runs like this one a job should hold."""
        return 1

    def has_room(self, setup: Setup, busy: Sequence[Setup]) -> bool:
        """Whether a job of this setup can start beside those that are running."""
        return len(busy) < self.slots

    def await_workers(self, announce: Callable[[str], None]) -> bool:
        """Returns once there is a worker, and says whether that took a wait."""
        return False

    def prepare(self, setup: Setup, announce: Callable[[str], None]) -> None:  # noqa: B027
        """Does whatever must precede the first job of a setup."""

    @abc.abstractmethod
    def submit(self, runs: Sequence[Run], seconds: float, watch: Watch) -> Future[Done]:
        """`watch` is told the job's progress, where that can be seen from here.

        A run that has a simulator goes to the worker that had it last, where that lives.
        """

    @abc.abstractmethod
    def close(self) -> None:
        """Stops all jobs promptly. Those that can, finish with a checkpoint."""


class LocalPool(Pool):
    def __init__(self, workers: int | None) -> None:
        self._slots = workers or machine_cores()
        self._threads = concurrent.futures.ThreadPoolExecutor(self._slots)
        self._busy: set[Worker] = set()
        self._homes: dict[str, Worker] = {}  # Of resident runs, between their slices.
        self._stopping = threading.Event()
        self._lock = threading.Lock()

    @property
    def slots(self) -> int:
        return self._slots

    @property
    def memory(self) -> int:
        return machine_bytes()

    def width(self, setup: Setup) -> int:
        # On a CPU a batch gains little, and a lone run's result cannot depend on its company.
        if not _on_gpu(setup):
            return 1
        device = (jax.devices()[0].memory_stats() or {}).get("bytes_limit", self.memory)
        fit = min(device, self.memory) // 2 // costs.bytes_for(setup)
        return 1 << max(min(fit, _MOST_RUNS_ON_A_GPU), 1).bit_length() - 1

    def has_room(self, setup: Setup, busy: Sequence[Setup]) -> bool:
        if not busy:
            return True
        if _exclusive(setup) and any(map(_exclusive, busy)):
            return False
        return len(busy) < self._slots and sum(map(footprint, [setup, *busy])) < 0.8 * self.memory

    def prepare(self, setup: Setup, announce: Callable[[str], None]) -> None:
        if setup.config.engine == "kernel":
            # Here, and not in a thread, so that Ctrl-C can interrupt it.
            notice = threading.Timer(4, announce, ["Compiling the kernel for these widths, once."])
            notice.start()
            try:
                self._compile_kernel(setup)
            finally:
                notice.cancel()

    def _compile_kernel(self, setup: Setup) -> None:
        with collection_paused():
            from leadline.engines.kernel.adapters import adapter_for
            from leadline.engines.kernel.buffers import compile_kernel
            from leadline.engines.kernel.initial import Initialiser

            # Meanwhile another core can compile what draws the first weights.
            adapter = adapter_for(setup.agent)
            compile_kernel(
                setup.agent, lambda: self._threads.submit(Initialiser, adapter, setup.env)
            )

    def submit(self, runs: Sequence[Run], seconds: float, watch: Watch) -> Future[Done]:
        def watch_and_stop(progress: float) -> bool:
            watch(progress)
            return self._stopping.is_set()

        if _in_this_process(runs[0].setup):
            job = self._threads.submit(work_here, runs, seconds, watch_and_stop)
        else:
            job = self._threads.submit(self._in_a_process, runs, seconds, watch)
        job.add_done_callback(functools.partial(_mark_compiled, runs[0].setup))
        return job

    def _in_a_process(self, runs: Sequence[Run], seconds: float, watch: Watch) -> Done:
        job = pack(runs, seconds)
        with self._lock:
            if self._stopping.is_set():
                raise concurrent.futures.CancelledError
            home = self._homes.pop(runs[0].id, None)
            worker = home if home and home.alive else idle.workers.take()
            self._busy.add(worker)
        paused = False
        try:
            done = worker.work(job, watch)
            paused = runs[0].setup.has_simulator and done.updates[0].outcome is None
            return done
        finally:
            with self._lock:
                self._busy.discard(worker)
                if paused:
                    self._homes[runs[0].id] = worker
                elif not self._stopping.is_set():
                    idle.workers.give_back(worker)

    def close(self) -> None:
        with self._lock:
            self._stopping.set()
            for worker in (*self._busy, *self._homes.values()):
                worker.kill()
        self._threads.shutdown(cancel_futures=True)


def succeeded(job: Future[Done]) -> bool:
    return job.done() and not job.cancelled() and job.exception() is None


def _mark_compiled(setup: Setup, job: Future[Done]) -> None:
    if succeeded(job):
        compiling.mark_compiled(setup)


def footprint(setup: Setup) -> int:
    """The memory that running a setup adds to this machine's."""
    return costs.bytes_for(setup) + (0 if _in_this_process(setup) else costs.PROCESS_BYTES)


def _on_gpu(setup: Setup) -> bool:
    return setup.config.engine == "jax" and jax.default_backend() != "cpu"


def _exclusive(setup: Setup) -> bool:
    """Whether it takes something that there is only one of: the GPU, or what cannot be copied."""
    return _on_gpu(setup) or not getattr(setup.env, "portable", True)


def _in_this_process(setup: Setup) -> bool:
    return setup.releases_lock or _exclusive(setup)
