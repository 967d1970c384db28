"""A worker process, which does one job at a time and whose death is always noticed."""

import contextlib
import multiprocessing.util
import os
import signal
import sys
import threading
import time
import traceback
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection

import cloudpickle
import jax
import psutil
from loky.backend import get_context

from leadline.engines.dispatch import work
from leadline.engines.job import Done
from leadline.execution.cache import compilation_cache

# At these sizes the thread pools of XLA and BLAS only get in the way.
ONE_THREAD = {"PJRT_NPROC": "1", "OPENBLAS_NUM_THREADS": "1"}
# XLA unrolls a loop over a narrow layer before it can be vectorised, and it then runs five times
# more slowly. It ignores an extra option that it does not know.
_NO_UNROLLING = "--xla_backend_extra_options=xla_cpu_disable_loop_unrolling=true"
_POLL_SECONDS = 0.5


def xla_flags() -> str:
    """For every worker, here or on a cluster, since they change how results are rounded."""
    own = os.environ.get("XLA_FLAGS", "")
    return own if _NO_UNROLLING in own else f"{_NO_UNROLLING} {own}"


class WorkerDied(RuntimeError):
    pass


class WorkerTraceback(Exception):
    """Where an error arose in a worker, as its cause."""


class Worker:
    """loky starts it without forking, and without running the user's script again.

    loky's executor is not used: it does not watch a worker that it starts after an idle one has
    left, and waits for ever if that one dies.
    """

    def __init__(self) -> None:
        context = get_context("loky")
        self._pipe, theirs = context.Pipe()
        environment = ONE_THREAD | compilation_cache()
        environment |= {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": xla_flags()}
        self._process = context.Process(target=_serve, args=(theirs, os.getpid()), env=environment)
        if os.name == "posix":
            # loky would start this later, and starting it clears the mask.
            resource_tracker.ensure_running()
            # The new process inherits this, which covers it until `_serve` has run.
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        self._process.start()
        theirs.close()
        self._watched = psutil.Process(self._process.pid)
        # Python waits for its children as it exits, after it has run these.
        self.kill = multiprocessing.util.Finalize(self, _kill, [self._watched], exitpriority=1)

    @property
    def alive(self) -> bool:
        return self._process.is_alive()

    @property
    def memory(self) -> int:
        with contextlib.suppress(psutil.Error):
            return self._watched.memory_info().rss
        return 0

    def work(self, job: bytes) -> Done:
        try:
            self._pipe.send_bytes(job)
            # A process that the job started may hold the pipe open, so that alone cannot tell.
            while not self._pipe.poll(_POLL_SECONDS):
                if not self.alive:
                    raise EOFError
            answer = cloudpickle.loads(self._pipe.recv_bytes())
        except (EOFError, OSError):
            self._process.join(_POLL_SECONDS)
            code = self._process.exitcode
            self.kill()
            how = f"signal {-code}" if code and code < 0 else f"exit status {code}"
            raise WorkerDied(
                f"The worker process ended in the middle of a run, by {how}."
            ) from None
        if isinstance(answer, Done):
            return answer
        error, where = answer
        raise error from WorkerTraceback(f"\n{where}")


def _kill(process: psutil.Process) -> None:
    with contextlib.suppress(psutil.Error):
        for member in [*process.children(recursive=True), process]:
            with contextlib.suppress(psutil.Error):
                member.kill()


def _serve(pipe: Connection, parent: int) -> None:
    """Leaves Ctrl-C to its parent, and ends when the parent does."""

    def follow_parent() -> None:
        while os.getppid() == parent and psutil.pid_exists(parent):
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)  # Standard output is for results, whatever a user's environment prints.
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # Every result is needed at once.
    threading.Thread(target=follow_parent, daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            pipe.send_bytes(_answer(pipe.recv_bytes()))
            sys.stdout.flush()


def _answer(job: bytes) -> bytes:
    try:
        return cloudpickle.dumps(work(*cloudpickle.loads(job)))
    except Exception as error:  # It may be the user's code, and fail in any way.
        where = traceback.format_exc()
        with contextlib.suppress(Exception):
            cloudpickle.loads(answer := cloudpickle.dumps((error, where)))
            return answer
        return cloudpickle.dumps((RuntimeError(f"{type(error).__name__}: {error}"), where))
