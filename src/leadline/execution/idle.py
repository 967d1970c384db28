"""Worker processes between studies."""

import contextlib
import threading
import weakref

from leadline.execution.process import Worker

_IDLE_SECONDS = 120
# Compiled programs pile up in a worker. Once it has grown by this much, it is replaced.
_MOST_GROWTH = 300 * 2**20


class IdleWorkers:
    """Workers outlive a study for a while, with all that they have compiled."""

    def __init__(self) -> None:
        self._timers: dict[Worker, threading.Timer] = {}
        self._first_memory: weakref.WeakKeyDictionary[Worker, int] = weakref.WeakKeyDictionary()

    def take(self) -> Worker:
        with contextlib.suppress(KeyError):
            while True:
                worker, timer = self._timers.popitem()
                timer.cancel()
                if worker.alive:
                    return worker
        return Worker()

    def give_back(self, worker: Worker) -> None:
        grown = worker.memory - self._first_memory.setdefault(worker, worker.memory)
        if grown > _MOST_GROWTH or worker.has_children:  # A simulator may have left those.
            worker.kill()
        elif worker.alive:
            timer = self._timers[worker] = threading.Timer(_IDLE_SECONDS, self._retire, [worker])
            timer.daemon = True
            timer.start()

    def _retire(self, worker: Worker) -> None:
        if self._timers.pop(worker, None):
            worker.kill()


workers = IdleWorkers()
