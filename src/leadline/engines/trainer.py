"""What the engines share: advancing runs chunk by chunk, and summing their metrics."""

import abc
import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Container, Sequence
from importlib.metadata import version
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np

from leadline.core.graded import Path
from leadline.core.keys import stream
from leadline.engines.episodes import (
    SEED_OFFSET,
    Episode,
    Episodes,
    falls_short,
    fresh_seed,
    mean_return,
)
from leadline.engines.job import Arrays, Best, Done, Run, Update
from leadline.engines.metrics import Chunk, RunMetrics
from leadline.engines.trees import nest, under
from leadline.parts.baselines import calls_python

_CONFIRMING = 10  # Times as many episodes as an evaluation has.
_EVALUATED_LATE = (
    "A run that ended before others in its batch trained on for up to 1,024 rounds before its last "
    "evaluation. A budget in steps avoids that."
)


class Diagnosis(NamedTuple):
    finite: bool
    diagnostics: dict[str, float]


@functools.cache
def _versions() -> str:
    return ", ".join(f"{name} {version(name)}" for name in ("leadline", "jax", "numba", "numpy"))


def _optimal_path(run: Run) -> Path:
    env: Any = run.setup.env
    key = stream(np.uint32(run.setup.layout_seed(run.seed)), "layout")
    return jax.device_get(env.optimal_path(env.layout(key)))


class Trainer(abc.ABC):
    """Runs of one shape that stand at the same round. The constructor does all the compiling."""

    # Chunks fall at the same rounds however a run is interrupted, so its sums round the same way.
    chunk_rounds: int = 1024
    device: str = "cpu"
    simulator_seconds: float = 0.0  # What `begin` spent on building or replaying a simulator.
    name: ClassVar[str]

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = runs
        self.watch: Callable[[float], bool] = lambda _: False
        self.metrics = [RunMetrics(run.setup) for run in runs]
        self._best: dict[int, Best] = {}
        self.paths = [_optimal_path(run) for run in runs if run.setup.config.budget.milestones]

    @abc.abstractmethod
    def begin(self, saved: list[Arrays] | None) -> None:
        """Starts the runs afresh, or from what `save` returned for each."""

    @abc.abstractmethod
    def play(self, start: int, stop: int) -> list[Chunk]:
        """Plays the rounds from `start` up to `stop`. A run that ends on the way plays fewer."""

    @abc.abstractmethod
    def diagnose(self) -> list[Diagnosis]: ...

    @abc.abstractmethod
    def greedy_episodes(self, index: int, seed: int) -> Episodes:
        """Plays a run's policy on a copy of its environment, and leaves its training as it was."""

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
        """No checkpoint could hold the state of a policy in plain Python."""
        return not calls_python(self.runs[0].setup.agent)

    def notes(self) -> list[str]:
        """What the environment has had cut short or assumed."""
        return []

    def close(self) -> None:  # noqa: B027
        """Releases whatever `begin` opened."""

    def work(self, seconds: float, watch: Callable[[float], bool] = lambda _: False) -> Done:
        """Trains for about so long, or until half of the runs have ended.

        `watch` is told the progress after each chunk, and returns whether to stop at once.
        """
        started, self.watch = time.perf_counter(), watch
        try:
            self._resume()
            before = [(metrics.env_steps, metrics.member_updates) for metrics in self.metrics]
            # Moving a large state in and out must stay a small share of the work.
            moving = time.perf_counter() - started - self.simulator_seconds
            deadline = started + self.simulator_seconds + moving * 40 * (seconds > 0) + seconds
            ended: dict[int, Update] = {}
            while True:
                self._advance()
                going = [metrics for metrics in self.metrics if metrics.status is None]
                if 2 * len(going) <= len(self.metrics) or watch(going[0].progress):
                    break
                if self.can_pause and time.perf_counter() > deadline:
                    break
                # Compiled code cannot tell that a run has stopped at a milestone or a return.
                budget = self.runs[0].setup.config.budget
                if budget.may_stop and not budget.until_discovery:
                    ended |= self._report_ended(ended, before, time.perf_counter() - started)
            for metrics in self.metrics:
                metrics.seconds += (time.perf_counter() - started) / len(self.metrics)
            updates = [ended.get(i) or self._report(i, *counts) for i, counts in enumerate(before)]
        finally:
            self.close()
        return Done(time.perf_counter() - started, f"{_versions()}, on {self.device}", updates)

    def _resume(self) -> None:
        saved = [run.saved for run in self.runs if run.saved is not None and self.can_pause]
        for metrics, arrays in zip(self.metrics, saved, strict=False):
            metrics.restore(under("metrics", arrays))
        self.watch(self.metrics[0].progress)  # Compiling is over.
        self.begin([under("state", arrays) for arrays in saved] or None)

    def _advance(self) -> None:
        going = [metrics.status is None for metrics in self.metrics]
        lead = self.metrics[going.index(True)]
        start, pause = lead.round, lead.next_pause
        stop = min(lead.next_check, start + self.chunk_rounds)
        for metrics, live, chunk in zip(self.metrics, going, self.play(start, stop), strict=True):
            if live:
                metrics.add(chunk)
        self._evaluate_policies(stop)
        if stop == pause > 0:
            for metrics, live, diagnosis in zip(self.metrics, going, self.diagnose(), strict=True):
                if live and metrics.round == pause:
                    metrics.add_diagnosis(*diagnosis)
        self._evaluate([index for index, live in enumerate(going) if live])

    def _evaluate(self, indices: list[int]) -> None:
        for index in indices:
            if (metrics := self.metrics[index]).wants_episodes:
                self._check(index, self.runs[index], metrics)
                if metrics.round < max(other.round for other in self.metrics):
                    metrics.note(_EVALUATED_LATE)

    def _check(self, index: int, run: Run, metrics: RunMetrics) -> None:
        """Evaluates a policy. Other episodes then score a new best, and confirm a target."""
        budget, draws = run.setup.config.budget, (run.seed, metrics.round)
        count, target = budget.eval_episodes, budget.until_return
        # With the same draws each time, a few hard episodes could hide a good policy for ever.
        seed = SEED_OFFSET + run.seed if target is None else fresh_seed("check", *draws)
        in_full = budget.eval_every or metrics.status
        episodes = self._episodes(index, seed, count, None if in_full else target)
        metrics.add_episodes(episodes)
        earned = mean_return(episodes)
        if run.keep_agent and budget.eval_every and earned >= metrics.best:
            score = mean_return(self._episodes(index, fresh_seed("score", *draws), count))
            agent = {name: array.copy() for name, array in self.agent_state(index).items()}
            metrics.best, self._best[index] = earned, Best(agent, metrics.env_steps, score)
        if target is not None and earned >= target:
            fresh = self._episodes(
                index, fresh_seed("confirm", *draws), _CONFIRMING * count, target
            )
            metrics.confirmed = mean_return(fresh) if mean_return(fresh) >= target else None

    def _episodes(
        self, index: int, seed: int, count: int, target: float | None = None
    ) -> list[Episode]:
        """So many, unless the first of them clearly fall short of a `target`."""
        episodes = []
        fewest = max(3, 3 * self.runs[index].setup.config.budget.eval_episodes // 10)
        with contextlib.closing(self.greedy_episodes(index, seed)) as played:
            for episode in itertools.islice(played, count):
                episodes.append(episode)
                if target is None or len(episodes) % fewest:
                    continue
                if falls_short(episodes, target):
                    break
        return episodes

    def _evaluate_policies(self, now: int) -> None:
        due = [i for i, run in enumerate(self.metrics) if run.round == now and run.wants_policy]
        if due:
            greedy = self.path_values().argmax(axis=2)
            for index in due:
                if np.array_equal(greedy[index], self.paths[index].actions):
                    self.metrics[index].mark_learnt()

    def _report_ended(
        self, known: Container[int], before: list[tuple[int, int]], seconds: float
    ) -> dict[int, Update]:
        new = [i for i, metrics in enumerate(self.metrics) if metrics.status and i not in known]
        for index in new:
            self.metrics[index].seconds += seconds / len(self.metrics)
        return {index: self._report(index, *before[index]) for index in new}

    def _report(self, index: int, steps_before: int, updates_before: int) -> Update:
        metrics, best = self.metrics[index], self._best.pop(index, None)
        work = metrics.env_steps - steps_before, metrics.member_updates - updates_before
        if metrics.status is not None:
            metrics.note(*self.notes())
            outcome = metrics.outcome(self.coverage(index))
            agent = self.agent_state(index) if self.runs[index].keep_agent else None
            return Update(1.0, *work, outcome.curves, outcome, agent=agent, best=best)
        # A run that cannot pause is here only if it was interrupted, and its agent is still of use.
        saved = nest("metrics", metrics.save()) | nest("state", self.save(index))
        return Update(
            metrics.progress, *work, metrics.curves(), None, saved, None, best, metrics.notes
        )
