"""Where jobs run on this machine: in threads for the kernel and a GPU, otherwise in processes."""

import abc
import concurrent.futures
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from multiprocessing import resource_tracker

import cloudpickle
import jax
import loky
import psutil

from leadline.engines.dispatch import work
from leadline.engines.job import Done, Run, Setup
from leadline.execution import costs
from leadline.execution.cache import compilation_cache
from leadline.execution.packing import pack

Watch = Callable[[float], None]

_MOST_RUNS_ON_A_GPU = 1024
_IDLE_SECONDS = 120
# At these sizes the thread pools of XLA and BLAS only get in the way.
ONE_THREAD = {"PJRT_NPROC": "1", "OPENBLAS_NUM_THREADS": "1"}
# XLA unrolls a loop over a narrow layer before it can be vectorised, and it then runs five times
# more slowly. It ignores an extra option that it does not know.
_NO_UNROLLING = "--xla_backend_extra_options=xla_cpu_disable_loop_unrolling=true"


def xla_flags() -> str:
    """For every worker, here or on a cluster, since they change how results are rounded."""
    own = os.environ.get("XLA_FLAGS", "")
    return own if _NO_UNROLLING in own else f"{_NO_UNROLLING} {own}"


def work_on_packed(job: bytes) -> Done:
    return work(*cloudpickle.loads(job))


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

    def prepare(self, setup: Setup, announce: Callable[[str], None]) -> None:  # noqa: B027
        """Does whatever must precede the first job of a setup."""

    @abc.abstractmethod
    def submit(self, runs: Sequence[Run], seconds: float, watch: Watch) -> Future[Done]:
        """`watch` is told the job's progress, where that can be seen from here."""

    @abc.abstractmethod
    def close(self) -> None:
        """Stops all jobs promptly. Those that can, finish with a checkpoint."""


def _serve(parent: int) -> None:
    """Makes a worker leave Ctrl-C to its parent, and end when the parent does."""

    def follow_parent() -> None:
        while os.getppid() == parent and psutil.pid_exists(parent):
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)  # Standard output is for results, whatever a user's environment prints.
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # Every result is needed at once.
    threading.Thread(target=follow_parent, daemon=True).start()


# Workers outlive a study for a while, with all they have compiled. Each has an executor to
# itself, so that a crash takes no other job with it.
_idle: list[loky.ProcessPoolExecutor] = []


def _new_process() -> loky.ProcessPoolExecutor:
    # Compiled programs pile up in a worker, and loky then replaces it. That is what we want.
    warnings.filterwarnings("ignore", "A worker was restarted while some jobs", module="loky")
    environment = ONE_THREAD | compilation_cache()
    environment |= {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": xla_flags()}
    return loky.ProcessPoolExecutor(
        1, timeout=_IDLE_SECONDS, initializer=_serve, initargs=(os.getpid(),), env=environment
    )


class LocalPool(Pool):
    def __init__(self, workers: int | None) -> None:
        self._slots = workers or loky.cpu_count()
        self._threads = concurrent.futures.ThreadPoolExecutor(self._slots)
        self._processes: set[loky.ProcessPoolExecutor] = set()
        self._stopping = threading.Event()
        self._lock = threading.Lock()

    @property
    def slots(self) -> int:
        return self._slots

    @property
    def memory(self) -> int:
        return costs.machine_bytes()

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
            from leadline.engines.kernel.buffers import compile_kernel

            # Here, and not in a thread, so that Ctrl-C can interrupt it.
            notice = threading.Timer(4, announce, ["Compiling the kernel for these widths, once."])
            notice.start()
            try:
                compile_kernel(setup.agent)
            finally:
                notice.cancel()

    def submit(self, runs: Sequence[Run], seconds: float, watch: Watch) -> Future[Done]:
        def watch_and_stop(progress: float) -> bool:
            watch(progress)
            return self._stopping.is_set()

        if _in_this_process(runs[0].setup):
            return self._threads.submit(work, runs, seconds, watch_and_stop)
        return self._threads.submit(self._in_a_process, runs, seconds)

    def _in_a_process(self, runs: Sequence[Run], seconds: float) -> Done:
        job = pack((runs, seconds))
        with self._lock:
            if self._stopping.is_set():
                raise concurrent.futures.CancelledError
            process = _idle.pop() if _idle else _new_process()
            self._processes.add(process)
            if os.name == "posix":
                # loky would start this later, and starting it clears the mask.
                resource_tracker.ensure_running()
                # A new process inherits this, which covers it until `_serve` has run.
                signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            future = process.submit(work_on_packed, job)
        broken = isinstance(future.exception(), loky.BrokenProcessPool)
        with self._lock:
            self._processes.discard(process)
            if not (broken or self._stopping.is_set()):
                _idle.append(process)
        return future.result()

    def close(self) -> None:
        with self._lock:
            self._stopping.set()
            busy = list(self._processes)
        for process in busy:
            process.shutdown(kill_workers=True)
        self._threads.shutdown(cancel_futures=True)


def footprint(setup: Setup) -> int:
    """The memory that running a setup adds to this machine's."""
    return costs.bytes_for(setup) + (0 if _in_this_process(setup) else costs.PROCESS_BYTES)


def _on_gpu(setup: Setup) -> bool:
    return setup.config.engine == "jax" and jax.default_backend() != "cpu"


def _exclusive(setup: Setup) -> bool:
    """Whether it takes something that there is only one of: the GPU, or a user's live instance."""
    return _on_gpu(setup) or not getattr(setup.env, "portable", True)


def _in_this_process(setup: Setup) -> bool:
    return setup.config.engine == "kernel" or _exclusive(setup)
