"""Keeping workers busy with a study's runs, and putting all that they return in the store."""

import collections
import concurrent.futures
import dataclasses
import functools
import itertools
import logging
import time
from collections.abc import Callable
from concurrent.futures import Future

from leadline.engines.job import Done, Run, Setup, Update
from leadline.errors import InputError
from leadline.execution import costs
from leadline.execution.cluster import ClusterPool, Pool
from leadline.execution.stalls import Stalls
from leadline.execution.waiting import Job, Waiting, for_a_gpu
from leadline.execution.workers import LocalPool
from leadline.records.outcome import Verdict
from leadline.reports.progress import Progress
from leadline.store.schema import to_row
from leadline.studies.agenda import Agenda

log = logging.getLogger("leadline")

Listener = Callable[[Run, Update], None]


@dataclasses.dataclass
class Work:
    """What one call did. `train_seconds` is the wall time in which some job was training."""

    env_steps: int = 0
    member_updates: int = 0
    train_seconds: float = 0.0
    failures: dict[str, str] = dataclasses.field(default_factory=dict)


class Scheduler:
    """A job lasts a few seconds, and returns each of its runs finished or as a checkpoint."""

    def __init__(
        self, agenda: Agenda, pool: Pool, progress: Progress, listeners: list[Listener]
    ) -> None:
        self._agenda, self._store, self._pool, self._progress = agenda, agenda.store, pool, progress
        self._seconds, self._device = agenda.options.checkpoint_seconds, agenda.options.device
        self._listeners = listeners
        self._queue = Waiting(pool, agenda.store)
        self._running: dict[Future[Done], Job] = {}
        self._cost = functools.cache(costs.seconds_for)
        self._begun: dict[str, tuple[float, float]] = {}  # A run's cost, and how far it is.
        self._stalls, self._say_once = Stalls(), functools.cache(progress.say)
        self._finished = 0
        self._bad_input: InputError | None = None
        self._cost_done = self._cost_asked = self._cost_to_come = 0.0
        self._spans: list[tuple[float, float]] = []
        self.work = Work()

    def run(self) -> None:
        try:
            self._take_new_runs(self._agenda.examples())
            while self._queue or self._running:
                self._await_workers()
                self._start_jobs()
                self._show_progress()
                done, _ = concurrent.futures.wait(self._running, 0.5, "FIRST_COMPLETED")
                ended = [(future, self._running.pop(future).runs) for future in done]
                self._collect(ended, refill=True)
                if ended and len(self._queue) < 4 * self._pool.slots:
                    self._take_new_runs([])
        finally:
            # However this ends, keep what is finished and checkpoint what can be.
            self._pool.close()
            over = (f for f in self._running if f.done() and not f.cancelled())
            self._collect([(f, self._running[f].runs) for f in over if not f.exception()], False)
        reached = 0.0
        for start, end in sorted(self._spans):
            self.work.train_seconds += max(end - max(start, reached), 0)
            reached = max(reached, end)
        self._store.note_fresh_start(self._agenda.key, None)
        self._store.tidy()
        if self._bad_input:
            raise InputError(str(self._bad_input))

    def _take_new_runs(self, also_check: list[Setup]) -> None:
        runs = self._agenda.new_runs()
        if not runs:
            return
        self._await_workers()
        setups, memory = collections.Counter(run.setup for run in runs), self._pool.memory
        for setup in [*setups, *also_check]:
            costs.check_memory(setup, memory)
        self._queue.on_gpu |= for_a_gpu(setups, self._pool, self._device)
        self._agenda.note_start()
        self._store.expect([to_row(run.setup.config, run.seed) for run in runs])
        for setup in setups:
            where = ", on a GPU" * (setup in self._queue.on_gpu)
            config = setup.config
            self._say_once(f"Training {config.agent} on the {config.engine} engine{where}.")
            if isinstance(self._pool, LocalPool):
                self._pool.prepare(setup, self._progress.say)
        if not self._cost_asked:
            self._progress.restart_clock()
        self._queue.add(runs)
        self._cost_asked += sum(self._cost(run.setup) for run in runs)
        likely = self._agenda.outlook()[1]
        self._cost_to_come = sum(n * costs.seconds_for(setup) for setup, n in likely.items())

    def _await_workers(self) -> None:
        if isinstance(self._pool, ClusterPool) and self._pool.await_workers(self._progress.say):
            for job in self._running.values():
                self._stalls.started(job.runs[0], self._seconds)

    def _start_jobs(self) -> None:
        while job := self._queue.next_job(list(self._running.values())):
            runs = job.runs
            for run in runs:
                self._begun.setdefault(run.id, (self._cost(run.setup), 0.0))
            # Handing a large batch back and forth is slow, so it is done less often.
            seconds = self._seconds * min(len(runs), 6)
            self._stalls.started(runs[0], seconds)
            watch = functools.partial(self._hear, runs)
            self._running[self._pool.submit(runs, seconds, watch, job.gpu)] = job

    def _hear(self, runs: list[Run], progress: float) -> None:
        self._stalls.heard(runs[0])
        for run in runs:
            self._begun[run.id] = self._begun[run.id][0], progress

    def _collect(self, ended: list[tuple[Future[Done], list[Run]]], refill: bool) -> None:
        rows, paused, updates = [], [], []
        for future, runs in ended:
            self._stalls.ended(runs[0])
            try:
                done = future.result()
                for run in runs:
                    run.setup.used.confirm(done.marks)
            except Exception as error:  # A user's code, or a worker's death. The others go on.
                self._fail(runs, error)
                continue
            now = time.perf_counter()
            self._spans.append((now - done.seconds, now))
            for run, update in zip(runs, done.updates, strict=True):
                self.work.env_steps += update.env_steps
                self.work.member_updates += update.member_updates
                updates.append((run, update))
                if update.outcome is not None:
                    facts = (getattr(update.outcome, name) for name in Verdict._fields)
                    if run.id not in self._agenda.verdicts:
                        config, used = run.setup.config, run.setup.used.marks
                        rows.append(to_row(config, run.seed, update.outcome, done.versions, used))
                    else:  # It was trained again only to keep its agent.
                        self._store.drop_checkpoint(run.id)
                    self._agenda.verdicts[run.id] = Verdict(*facts)
                    self._retire(run)
                elif update.saved is not None:
                    self._begun[run.id] = self._begun[run.id][0], update.progress
                    for note in update.notes:
                        self._say_once(note)
                    paused.append(dataclasses.replace(run, saved=update.saved))
        # Near the end, runs take turns, so that all the workers finish together. One whose
        # simulator is alive in a worker keeps that worker.
        turns = refill and len(self._queue) < self._pool.slots
        self._queue.add(r for r in paused if turns and not r.setup.has_simulator)
        self._queue.add((r for r in paused if not turns or r.setup.has_simulator), first=True)
        try:
            # Writing takes a moment, which a free worker should not spend waiting.
            if refill:
                self._start_jobs()
        finally:
            if rows:
                self._store.add(rows)
        # A run that resumed from a checkpoint would not hand over an earlier best agent again.
        try:
            for listener, (run, update) in itertools.product(self._listeners, updates):
                listener(run, update)
        finally:
            for run in paused:
                self._save_checkpoint(run)

    def _save_checkpoint(self, run: Run) -> None:
        from leadline.config.kept import checkpoint_facts  # It imports Gymnasium.

        assert run.saved is not None
        marks, facts = run.setup.used.marks, checkpoint_facts(run)
        self._store.save_checkpoint(run.id, run.saved, marks, as_agent=facts)

    def _retire(self, run: Run) -> None:
        self._finished += 1
        self._cost_done += self._begun.pop(run.id)[0]

    def _fail(self, runs: list[Run], error: Exception) -> None:
        message = f"{type(error).__name__}: {error}"
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in message:
            error = InputError(f"A run ran out of memory ({error}). Lower agent.replay_capacity.")
        if isinstance(error, InputError):
            self._bad_input = self._bad_input or error
        elif message not in self.work.failures.values():
            config, seed = runs[0].setup.config, runs[0].seed
            log.error("%s on %s failed at seed %d.", config.agent, config.env, seed, exc_info=error)
        for run in runs:
            self.work.failures[run.id] = message
            self._retire(run)

    def _show_progress(self) -> None:
        done = self._cost_done + sum(cost * share for cost, share in list(self._begun.values()))
        total = self._cost_asked + self._cost_to_come
        count = f"{self._finished + self._agenda.reused:,} of {len(self._agenda.asked):,} runs"
        text = f"{count} so far" if self._cost_to_come else count
        stalled = self._stalls.check()
        text += f", {stalled} stalled" if stalled else ""
        self._progress.show(done, total, text, not stalled)
