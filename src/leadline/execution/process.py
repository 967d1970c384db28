"""A worker process, which does one job at a time and whose death is always noticed."""

import contextlib
import gc
import multiprocessing.util
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cloudpickle
import psutil
from loky.backend import get_context

from leadline.execution.cache import compilation_cache

# At these sizes the thread pools of XLA and BLAS only get in the way.
ONE_THREAD = {"PJRT_NPROC": "1", "OPENBLAS_NUM_THREADS": "1"}
# XLA unrolls a loop over a narrow layer before it can be vectorised, and it then runs five times
# more slowly. It ignores an extra option that it does not know.
_NO_UNROLLING = "--xla_backend_extra_options=xla_cpu_disable_loop_unrolling=true"
# Otherwise glibc cannot give a run the memory that the compiler's threads have freed.
_ONE_HEAP = {"MALLOC_ARENA_MAX": "1"}
_POLL_SECONDS = 0.5
_MOST_GROWTH = 300 * 2**20


def xla_flags() -> str:
    """For every worker, here or on a cluster, since they change how results are rounded."""
    flags = os.environ.get("XLA_FLAGS", "")
    return flags if _NO_UNROLLING in flags else f"{_NO_UNROLLING} {flags}"


def _worker_environment() -> dict[str, str]:
    for_jax = compilation_cache() | {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": xla_flags()}
    return ONE_THREAD | _ONE_HEAP | for_jax


class Worker:
    """loky starts it without forking, and without running the user's script again.

    loky's executor is not used: it does not watch a worker that it starts after an idle one has
    left, and waits for ever if that one dies.
    """

    def __init__(self) -> None:
        context = get_context("loky")
        self._pipe, theirs = context.Pipe()
        lifeline, self._lifeline = context.Pipe(duplex=False)
        self._first_memory, self.training = 0, False
        arguments = theirs, lifeline, os.getpid()
        self._process = context.Process(target=_serve, args=arguments, env=_worker_environment())
        with _interrupts_blocked():
            self._process.start()
            theirs.close()
            lifeline.close()
            self._watched = psutil.Process(self._process.pid)
            # Python waits for its children as it exits, after it has run these.
            self.kill = multiprocessing.util.Finalize(self, _kill, [self._watched], exitpriority=1)

    @property
    def alive(self) -> bool:
        return self._process.is_alive()

    def is_worn(self) -> bool:
        """Whether compiled programs have piled up in it, or a simulator has left it children."""
        with contextlib.suppress(psutil.Error):
            memory = self._watched.memory_info().rss
            self._first_memory = self._first_memory or memory
            return memory > self._first_memory + _MOST_GROWTH or bool(self._watched.children())
        return True

    def work(self, job: bytes, watch: Callable[[float], bool | None]) -> Any:
        """`watch` is told the job's progress about once a second, for as long as it makes any.

        If it returns true, the job ends early with a checkpoint, and then the process ends.
        """
        self.training = False
        # A worker outlives its study, and by the next the user may have changed any of these.
        surroundings = Path.cwd(), sys.path, {**os.environ, **_worker_environment()}
        try:
            self._pipe.send(surroundings)
            self._pipe.send_bytes(job)
            while isinstance(answer := self._receive(), float):
                self.training = True
                if watch(answer):
                    self._pipe.send(None)
        except (EOFError, OSError):
            self._process.join(_POLL_SECONDS)
            code = self._process.exitcode
            self.kill()
            if sys.platform == "linux":  # Whatever it started is in its process group.
                with contextlib.suppress(OSError):
                    os.killpg(self._watched.pid, signal.SIGKILL)
            how = f"signal {-code}" if code and code < 0 else f"exit status {code}"
            raise RuntimeError(
                f"The worker process ended in the middle of a run, by {how}."
            ) from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _receive(self) -> Any:
        # A process that the job started may hold the pipe open, so that alone cannot tell.
        while not self._pipe.poll(_POLL_SECONDS):
            if not self.alive:
                raise EOFError
        return cloudpickle.loads(self._pipe.recv_bytes())


@contextlib.contextmanager
def _interrupts_blocked() -> Iterator[None]:
    """A new process inherits the mask, which covers it until `_serve` has run."""
    if os.name != "posix":
        yield
        return
    # loky would start this later, and starting it clears the mask.
    resource_tracker.ensure_running()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _kill(process: psutil.Process) -> None:
    with contextlib.suppress(psutil.Error):
        for member in [*process.children(recursive=True), process]:
            with contextlib.suppress(psutil.Error):
                member.kill()


def _end_with(parent: int, lifeline: Connection) -> None:
    """Ends this process, and any that it starts, when the parent ends."""

    def follow_parent() -> None:
        while os.getppid() == parent and psutil.pid_exists(parent):
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    if sys.platform == "linux":
        import fcntl

        # That thread cannot run while native code holds the interpreter's lock. So have the system
        # itself kill this process group, once the parent's end of the lifeline closes.
        os.setpgid(0, 0)
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _serve(pipe: Connection, lifeline: Connection, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent.
    _end_with(parent, lifeline)
    os.dup2(2, 1)  # Standard output is for results, whatever a user's environment prints.
    multiprocessing.set_start_method(None, force=True)  # As in a script, and not loky's.
    gc.disable()  # Imports leave little to collect, and much to look through.
    # These are imported here so that a command can start a worker before it imports JAX itself.
    import leadline.envs.gymnasium.environment  # noqa: F401
    from leadline.engines import compiling, programs
    from leadline.execution.packing import answer

    programs.enable()
    compiling.default_device()
    gc.freeze()
    gc.enable()
    with contextlib.suppress(EOFError, ConnectionError):
        while surroundings := pipe.recv():
            folder, sys.path[:], environment = surroundings
            os.chdir(folder)
            os.environ.clear()
            os.environ.update(environment)
            result = answer(pipe.recv_bytes(), pipe)
            sys.stdout.flush()
            pipe.send_bytes(result)
