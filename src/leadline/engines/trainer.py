"""What the three engines have in common: advancing runs chunk by chunk, and keeping accounts."""

import abc
import functools
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np

from leadline.core.graded import Path
from leadline.core.keys import stream
from leadline.engines.job import Arrays, Done, Run, Update
from leadline.engines.metrics import Chunk, RunMetrics
from leadline.engines.trees import nest, under


class Diagnosis(NamedTuple):
    finite: bool
    diagnostics: dict[str, float]


@functools.cache
def _versions() -> str:
    return ", ".join(f"{name} {version(name)}" for name in ("leadline", "jax", "numba", "numpy"))


def _optimal_path(run: Run) -> Path:
    env: Any = run.setup.env
    return jax.device_get(env.optimal_path(env.layout(stream(np.uint32(run.seed), "layout"))))


class Trainer(abc.ABC):
    """Runs of one shape that stand at the same round. The constructor does all the compiling."""

    # Chunks fall at the same rounds however a run is interrupted, so its sums round the same way.
    chunk_rounds: int = 1024
    device: str = "cpu"
    name: ClassVar[str]

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = runs
        self.ledgers = [RunMetrics(run.setup) for run in runs]
        self.paths = [_optimal_path(run) for run in runs if run.setup.config.budget.milestones]

    @abc.abstractmethod
    def begin(self, saved: list[Arrays] | None) -> None:
        """Starts the runs afresh, or from what `save` returned for each."""

    @abc.abstractmethod
    def play(self, start: int, stop: int) -> list[Chunk]:
        """Plays the rounds from `start` up to `stop`. A run that ends on the way plays fewer."""

    @abc.abstractmethod
    def examine(self) -> list[Diagnosis]: ...

    @abc.abstractmethod
    def coverage(self, index: int) -> np.ndarray | None:
        """A run's visits to each one-hot state."""

    @abc.abstractmethod
    def save(self, index: int) -> Arrays: ...

    def agent_state(self, index: int) -> Arrays:
        """A run's learner and actors."""
        raise NotImplementedError(f"The {self.name} engine keeps no agents.")

    def path_values(self) -> np.ndarray:
        """Each agent's mean values at the observations of its path: [run, step, action]."""
        raise NotImplementedError(f"The {self.name} engine measures no milestones.")

    @property
    def can_pause(self) -> bool:
        return True

    def close(self) -> None:  # noqa: B027
        """Releases whatever `begin` opened."""

    def work(self, seconds: float, watch: Callable[[float], bool] = lambda _: False) -> Done:
        """Trains for about so long, or until half of the runs have ended.

        `watch` is told the progress after each chunk, and returns whether to stop at once.
        """
        started = time.perf_counter()
        try:
            self._resume()
            before = [(ledger.env_steps, ledger.member_updates) for ledger in self.ledgers]
            # Moving a large state in and out must stay a small share of the work.
            deadline = started + (time.perf_counter() - started) * 40 * (seconds > 0) + seconds
            while True:
                self._advance()
                going = [ledger for ledger in self.ledgers if ledger.status is None]
                if 2 * len(going) <= len(self.ledgers) or watch(going[0].progress):
                    break
                # Compiled code cannot tell that a run has stopped at a milestone, and would go on.
                if len(going) < len(self.ledgers) and self.runs[0].setup.config.budget.until:
                    break
                if self.can_pause and time.perf_counter() > deadline:
                    break
            for ledger in self.ledgers:
                ledger.seconds += (time.perf_counter() - started) / len(self.ledgers)
            updates = [self._report(index, *counts) for index, counts in enumerate(before)]
        finally:
            self.close()
        return Done(time.perf_counter() - started, f"{_versions()}, on {self.device}", updates)

    def _resume(self) -> None:
        saved = [run.saved for run in self.runs if run.saved is not None]
        for ledger, arrays in zip(self.ledgers, saved, strict=False):
            ledger.restore(under("ledger", arrays))
        self.begin([under("state", arrays) for arrays in saved] or None)

    def _advance(self) -> None:
        going = [ledger.status is None for ledger in self.ledgers]
        lead = self.ledgers[going.index(True)]
        start, pause = lead.round, lead.next_pause
        stop = min(lead.next_check, start + self.chunk_rounds)
        for ledger, live, chunk in zip(self.ledgers, going, self.play(start, stop), strict=True):
            if live:
                ledger.add(chunk)
        self._judge_policies(stop)
        if stop == pause > 0:
            for ledger, live, checkup in zip(self.ledgers, going, self.examine(), strict=True):
                if live and ledger.round == pause:
                    ledger.diverged |= not checkup.finite
                    ledger.measure({name: (x, 1) for name, x in checkup.diagnostics.items()})

    def _judge_policies(self, now: int) -> None:
        due = [i for i, run in enumerate(self.ledgers) if run.round == now and run.wants_policy]
        if due:
            greedy = self.path_values().argmax(axis=2)
            for index in due:
                if np.array_equal(greedy[index], self.paths[index].actions):
                    self.ledgers[index].mark_learnt()

    def _report(self, index: int, steps_before: int, updates_before: int) -> Update:
        ledger = self.ledgers[index]
        work = ledger.env_steps - steps_before, ledger.member_updates - updates_before
        if ledger.status is not None:
            outcome = ledger.outcome(self.coverage(index))
            agent = self.agent_state(index) if self.runs[index].keep_agent else None
            return Update(1.0, *work, outcome.curves, outcome=outcome, agent=agent)
        saved = None
        if self.can_pause:
            saved = nest("ledger", ledger.save()) | nest("state", self.save(index))
        return Update(ledger.progress, *work, ledger.curves(), saved=saved)
