"""Runs that wait for a worker, and which of them make up the next job."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from leadline.engines import rounds
from leadline.engines.job import Run, Setup
from leadline.errors import InputError
from leadline.execution import costs
from leadline.execution.cluster import Pool
from leadline.execution.workers import is_unique
from leadline.parts.baselines import calls_python
from leadline.store.folder import Store

_MOST_RUNS_ON_A_GPU = 4096
# An assumption, since no GPU has been measured: a round's time there, however wide the batch.
_GPU_ROUND_SECONDS = 300e-6


class Job(NamedTuple):
    runs: list[Run]
    gpu: int | None = None


def for_a_gpu(runs: Mapping[Setup, int], pool: Pool, device: str) -> set[Setup]:
    """The setups that are to train on a GPU, given how many runs each has."""
    if device == "gpu" and not pool.gpu_memories():
        raise InputError(
            'JAX finds no GPU. Install the extra with pip install ".[cuda]" wherever runs train, '
            "or use --device cpu."
        )
    able = [x for x in runs if device != "cpu" and not (x.on_a_kernel or x.has_simulator)]
    able = [x for x in able if not calls_python(x.agent)]
    needed, seconds = _GPU_ROUND_SECONDS * pool.slots, collections.defaultdict[Any, float](float)
    for setup in able:
        seconds[shape_of(setup)] += runs[setup] * costs.seconds_per_round(setup)
    wide = {setup for setup in able if device == "gpu" or seconds[shape_of(setup)] >= needed}
    return wide if wide and pool.gpu_memories() else set()


class Waiting:
    """A queue each for GPUs, for what there is only one of, and for cores. None blocks another."""

    def __init__(self, pool: Pool, store: Store) -> None:
        self._pool, self._store, self._shape = pool, store, functools.cache(shape_of)
        self.on_gpu: set[Setup] = set()
        self._for_gpus, self._unique, self._for_cores = (collections.deque[Run]() for _ in range(3))

    def __len__(self) -> int:
        return len(self._for_gpus) + len(self._unique) + len(self._for_cores)

    def add(self, runs: Iterable[Run], first: bool = False) -> None:
        for run in reversed(list(runs)) if first else runs:
            queue = self._unique if is_unique(run.setup) else self._for_cores
            queue = self._for_gpus if run.setup in self.on_gpu else queue
            queue.appendleft(run) if first else queue.append(run)

    def next_job(self, busy: Sequence[Job]) -> Job | None:
        """One that can start beside those, if there is any."""
        if self._for_gpus:
            memories, taken = self._pool.gpu_memories(), {job.gpu for job in busy}
            if not memories:  # A cluster has lost them, or been joined by a worker without one.
                self.on_gpu.clear()
                self._for_cores += self._for_gpus
                self._for_gpus.clear()
            if free := [gpu for gpu in range(len(memories)) if gpu not in taken]:
                share = -(-len(self._for_gpus) // len(free))
                return Job(self._batch(memories[free[0]], share), free[0])
        on_cores = [job.runs[0].setup for job in busy if job.gpu is None]
        for queue in (self._unique, self._for_cores):
            # On a CPU a batch gains little, and a lone run's result cannot depend on its company.
            if queue and self._pool.has_room(queue[0].setup, on_cores):
                return Job([self._resumed(queue.popleft())])
        return None

    def _batch(self, gpu_bytes: int, most: int) -> list[Run]:
        """Runs of one shape that stand at the same round. A batch is padded to a power of two."""
        queue, others = self._for_gpus, []
        batch = [lead := self._resumed(queue.popleft())]
        fit = int(min(0.8 * gpu_bytes, 0.5 * self._pool.memory)) // costs.bytes_for(lead.setup)
        width = min(1 << max(min(fit, _MOST_RUNS_ON_A_GPU), 1).bit_length() - 1, most)
        while queue and len(batch) < width:
            run = queue.popleft()
            if self._shape(run.setup) == self._shape(lead.setup):
                run = self._resumed(run)
                if _round(run) == _round(lead):
                    batch.append(run)
                    continue
            others.append(run)
        queue.extendleft(reversed(others))
        return batch

    def _resumed(self, run: Run) -> Run:
        return run if run.saved else dataclasses.replace(run, saved=self._store.checkpoint(run.id))


def shape_of(setup: Setup) -> Any:
    """Runs that agree in this can share a batch."""
    return rounds.split_settings(setup.agent)[1], id(setup.env), setup.config.budget


def _round(run: Run) -> int | None:
    return None if run.saved is None else int(run.saved["metrics/counts"][0])
