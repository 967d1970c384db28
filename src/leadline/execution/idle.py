"""Workers outlive a study for a while, with all that they have compiled."""

import contextlib
import os
import threading

from leadline.execution.process import Worker

_IDLE_SECONDS = 120
_timers: dict[Worker, threading.Timer] = {}
if hasattr(os, "register_at_fork"):  # A forked child cannot use its parent's workers.
    os.register_at_fork(after_in_child=_timers.clear)


def take() -> Worker:
    with contextlib.suppress(KeyError):
        while True:
            worker, timer = _timers.popitem()
            timer.cancel()
            if worker.alive:
                return worker
    return Worker()


def give_back(worker: Worker) -> None:
    if worker.is_worn():
        worker.kill()
    else:
        keep(worker)


def keep(worker: Worker) -> None:
    timer = _timers[worker] = threading.Timer(_IDLE_SECONDS, _retire, [worker])
    timer.daemon = True
    timer.start()


def _retire(worker: Worker) -> None:
    if _timers.pop(worker, None):
        worker.kill()
