"""The `host` engine: the agent's compiled functions around a Python environment's `step`."""

import collections
import contextlib
import itertools
import json
import time
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import numpy as np

from leadline.core.environment import Advance, HostEnvironment
from leadline.core.task import OneHot
from leadline.core.transition import Transition
from leadline.engines.greedy import schedule, simulated
from leadline.engines.greedy.episodes import SEED_OFFSET, Episode
from leadline.engines.host import simulation
from leadline.engines.host.simulation import Simulation
from leadline.engines.host.stepper import Stepper
from leadline.engines.job import Arrays, Run
from leadline.engines.metrics import Chunk, RunMetrics
from leadline.engines.trainer import Diagnosis, Trainer
from leadline.engines.trees import flatten, nest, under

_FROZEN = "The normalising wrappers keep the parent's statistics, which no longer change."
_RESCALED = "The parent trained under other normalising wrappers, and so learnt on other scales."


class HostTrainer(Trainer):
    name = "host"
    stepper_class: ClassVar[Any] = Stepper

    def __init__(self, runs: Sequence[Run]) -> None:
        super().__init__(runs)
        (self._run,) = runs
        self._setup = self._run.setup
        assert isinstance(self._setup.env, HostEnvironment)
        self._env = self._setup.env
        self._stepper = self.stepper_class(self._setup.agent, self._run.training_seed)
        self._simulation: Simulation | None = None
        self._paused, self._next_beat = False, 0.0
        self._inside = contextlib.ExitStack()

    @property
    def can_pause(self) -> bool:
        return self._env.portable

    def _enter(self, paused: Simulation | None) -> Simulation:
        """Takes up a paused simulation, or else a new one."""
        self.close()
        actors = self._setup.agent.actors
        self._simulation = paused or Simulation(self._env, self._run.training_seed, actors)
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

    def begin(self, saved: list[Arrays] | None) -> None:
        actors, observations = self._setup.agent.actors, self._env.task.observations
        # Transitions wait here when some actors spent a call on a reset, until a round is full.
        self._waiting: Any = None
        started = time.perf_counter()
        if saved is not None and not self._resumes(under("simulator", saved[0])):
            saved = None
        obs = self._enter(None).start() if saved is None else None
        self.simulator_seconds = time.perf_counter() - started
        if saved is None:
            self._stepper.begin()
            if parent := self._setup.parent:
                self._stepper.begin(parent.over(self._stepper.save()))
                self._stepper.redraw()
            states = observations.size + 1 if isinstance(observations, OneHot) else 0
            self._env_state: dict[str, Any] = {
                "obs": obs,
                "first": np.ones(actors, bool),
                "earned": np.zeros(actors),
                "visits": np.zeros(states, np.int64),
            }
        else:
            self._stepper.begin(under("agent", saved[0]))
            self._env_state = {name: x.copy() for name, x in under("env", saved[0]).items()}
            if waiting := under("waiting", saved[0]):
                self._waiting = Transition(**waiting)

    def play(self, start: int, stop: int) -> list[Chunk]:
        self._totals: dict[str, float] = collections.defaultdict(float, {"goal": 0.0})
        self._returns, self._episodes, self._steps = 0.0, 0, 0
        self._discovery = self.metrics[0].discovery
        self._play_rounds(stop)
        updates, sums = self._stepper.drain()
        sums |= {name: (total, self._steps) for name, total in self._totals.items()}
        sums["return"] = self._returns, self._episodes
        sums |= self._running.simulator.drain()
        return [Chunk(self._stepper.round - start, self._episodes, updates, sums, self._discovery)]

    def _play_rounds(self, stop: int) -> None:
        stepper, env_state, metrics = self._stepper, self._env_state, self.metrics[0]
        budget, rounds = self._setup.config.budget, self._setup.rounds
        while stepper.round < stop and not (budget.until_discovery and self._discovery):
            episodes = metrics.episodes + self._episodes
            progress = stepper.round / rounds if rounds else episodes / (budget.episodes or 1)
            if progress >= 1:
                break
            allowed = self._running.simulator.allowed()
            actions = stepper.act(env_state["obs"], env_state["first"], progress, allowed)
            advance = self._running.step(actions)
            self._beat()
            self._count(advance, episodes)
            step: Any = advance.step
            seen = Transition(
                env_state["obs"],
                actions,
                step.reward,
                step.obs,
                step.terminated,
                step.truncated,
                None,
                step.action_mask,
            )
            if (full := self._full_round(seen, advance.real)) is not None:
                stepper.observe(full, progress)
            env_state["obs"], env_state["first"] = advance.obs, advance.first

    def _count(self, advance: Advance, episodes_before: int) -> None:
        """Adds up the metrics of one call to the simulator."""
        step: Any = advance.step
        env_state, now = self._env_state, self._stepper.round
        for actor, real in enumerate(advance.real.tolist()):
            if not real:
                env_state["earned"][actor] = 0
                continue
            self._steps += 1
            env_state["earned"][actor] += step.reward[actor]
            for name, values in step.metrics.items():
                self._totals[name] += values[actor]
            if now >= 0 and len(env_state["visits"]):
                env_state["visits"][env_state["obs"][actor]] += 1
            if now >= 0 and step.success[actor]:
                self._totals["goal"] += 1
                found = now * len(advance.real) + actor + 1, episodes_before + actor + 1
                self._discovery = self._discovery or found
            if step.terminated[actor] or step.truncated[actor]:
                self._returns += env_state["earned"][actor]
                self._episodes += now >= 0
                env_state["earned"][actor] = 0

    def _full_round(self, seen: Transition, real: np.ndarray) -> Transition | None:
        """As many real transitions as there are actors, oldest first, once there are so many."""
        if self._waiting is None and all(real.tolist()):
            return seen
        queued = jax.tree.map(lambda column: column[real], seen)
        if self._waiting is not None:
            queued = jax.tree.map(lambda *pair: np.concatenate(pair), self._waiting, queued)
        taken = len(real) if len(queued.action) >= len(real) else 0
        rest = jax.tree.map(lambda column: column[taken:], queued)
        self._waiting = rest if len(rest.action) else None
        return jax.tree.map(lambda column: column[:taken], queued) if taken else None

    def diagnose(self) -> list[Diagnosis]:
        return [Diagnosis(*self._stepper.diagnose())]

    def greedy_episodes(self, index: int) -> list[Episode]:
        """A new copy each time, so that a checkpoint need hold nothing of it."""

        def values_of(observations: np.ndarray) -> np.ndarray:
            self._beat()
            return np.array([self._stepper.values(obs)[0] for obs in observations])

        limit = self._env.fallback_limit and schedule.episode_limit(self._setup)
        normalisers = self._running.simulator.normalisers()
        with self._env.open_apart(SEED_OFFSET + self._run.seed) as simulator:
            simulator.freeze(normalisers)
            played = simulated.episodes(simulator, values_of, limit)
            episodes = list(itertools.islice(played, self._setup.config.budget.eval_episodes))
            self.metrics[0].note(*simulator.notes())
        return episodes

    def coverage(self, index: int) -> np.ndarray | None:
        return self._env_state["visits"][:-1] if len(self._env_state["visits"]) else None

    def save(self, index: int) -> Arrays:
        self._paused = True
        return (
            nest("agent", self._stepper.save())
            | nest("simulator", self._running.save())
            | nest("env", self._env_state)
            | nest("waiting", flatten(self._waiting))
        )

    def agent_state(self, index: int) -> Arrays:
        normalisers = json.dumps(self._running.simulator.normalisers())
        return self._stepper.save() | {"normalisers": np.array(normalisers)}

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
