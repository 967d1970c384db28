"""The `jax` engine on a Python environment: the same loop, and the care of its simulator."""

import contextlib
import json
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from leadline.core.environment import HostEnvironment
from leadline.engines.episodes import Episodes
from leadline.engines.jax import greedy, simulation
from leadline.engines.jax.engine import JaxTrainer
from leadline.engines.jax.environments import PythonEnv
from leadline.engines.jax.program import Carry, ChunkSums
from leadline.engines.jax.simulation import Simulation
from leadline.engines.job import Arrays, Run
from leadline.engines.metrics import Chunk, RunMetrics
from leadline.engines.trees import nest, under

_FROZEN = "The normalising wrappers keep the parent's statistics, which no longer change."
_RESCALED = "The parent trained under other normalising wrappers, and so learnt on other scales."


class SimulatorTrainer(JaxTrainer):
    def __init__(self, runs: Sequence[Run]) -> None:
        super().__init__(runs)
        (self._run,) = runs
        self._setup = self._run.setup
        assert isinstance(self._setup.env, HostEnvironment)
        self._source = self._setup.env
        self._simulation: Simulation | None = None
        self._paused, self._next_beat = False, 0.0
        self._inside = contextlib.ExitStack()

    @property
    def can_pause(self) -> bool:
        return self._source.portable

    def _enter(self, paused: Simulation | None) -> Simulation:
        """Takes up a paused simulation, or else a new one."""
        self.close()
        actors = self._setup.agent.actors
        self._simulation = paused or Simulation(self._source, self._run.training_seed, actors)
        self._inside.enter_context(self._simulation.own_random)
        if self._setup.parent and not paused:
            self._simulation.simulator.freeze(self._setup.parent.normalisers)
        return self._simulation

    def _beat(self) -> None:
        """A chunk of a slow environment is long, so this shows within it that the run moves."""
        if (now := time.monotonic()) > self._next_beat:
            self._next_beat = now + 1
            self.watch(self.metrics[0].progress)

    def _resumes(self, saved: Arrays) -> bool:
        alive = simulation.unpause(self._run.id, saved)
        if self._enter(alive) is alive or self._running.replays(saved, self._beat):
            return True
        self.metrics[0] = RunMetrics(self._setup)
        self.metrics[0].note(
            "An interrupted run started again from its first step, since the environment did not "
            "repeat itself from the same seed and actions."
        )
        return False

    @property
    def _running(self) -> Simulation:
        assert self._simulation is not None
        return self._simulation

    def begin(self, saved: list[Arrays] | None, position: Any = None) -> None:
        started = time.perf_counter()
        if saved is None or not self._resumes(under("simulator", saved[0])):
            assert isinstance(self._env, PythonEnv)
            saved, obs = None, self._enter(None).start()
            position = self._env.start(self._running.simulator, obs)
        self.simulator_seconds = time.perf_counter() - started
        super().begin(saved, position)

    def _play_rounds(self, start: int, stop: int) -> tuple[Carry, ChunkSums]:
        play, step, beat = super()._play_rounds, self._running.step, self._beat

        def answer(actions: np.ndarray) -> bytes:
            beat()
            return step(actions)

        return self._relay.run(lambda: play(start, stop), answer)

    def play(self, start: int, stop: int) -> list[Chunk]:
        (chunk,) = super().play(start, stop)
        return [chunk._replace(sums={**chunk.sums, **self._running.simulator.drain()})]

    def greedy_episodes(self, index: int, seed: int) -> Episodes:
        """A new copy each time, so that a checkpoint need hold nothing of it."""
        training = self._running.simulator
        normalisers = training.normalisers()
        with self._source.open_apart(seed, training) as simulator:
            simulator.freeze(normalisers)
            for episode in greedy.simulated_episodes(self._game(0, seed), simulator, self._beat):
                self.metrics[0].note(*simulator.notes())
                yield episode

    def save(self, index: int) -> Arrays:
        self._paused = self.can_pause
        return super().save(index) | nest("simulator", self._running.save()) | self._normalisers()

    def agent_state(self, index: int) -> Arrays:
        return super().agent_state(index) | self._normalisers()

    def _normalisers(self) -> Arrays:
        return {"normalisers": np.array(json.dumps(self._running.simulator.normalisers()))}

    def notes(self) -> list[str]:
        simulator, parent = self._running.simulator, self._setup.parent
        if parent is None:
            return simulator.notes()
        then, now = parent.normalisers.keys(), simulator.normalisers().keys()
        return [*simulator.notes(), *[_FROZEN] * bool(then & now), *[_RESCALED] * (then != now)]

    def close(self) -> None:
        self._inside.close()
        running, self._simulation = self._simulation, None
        if running and self._paused:
            simulation.pause(self._run.id, running)
        elif running:
            running.close()
