"""The `kernel` engine: one run at a time, with the interpreter's lock released."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from leadline.agents.dqn import DQN
from leadline.agents.ensembles import EnsembleAgent
from leadline.core.task import OneHot
from leadline.engines.job import Arrays, Run
from leadline.engines.kernel import packing
from leadline.engines.kernel.buffers import compile_kernel, new_buffers
from leadline.engines.kernel.draws import Dice, Draws
from leadline.engines.kernel.origins import Origins
from leadline.engines.metrics import Chunk
from leadline.engines.trainer import Diagnosis, Trainer
from leadline.engines.trees import flatten, unflatten
from leadline.kernel import state
from leadline.kernel.entry import Kernel, spread

# A chunk's random bits should stay in the CPU's cache beside the weights.
_DRAWS_PER_CHUNK = 2**17


class KernelTrainer(Trainer):
    name = "kernel"

    def __init__(self, runs: Sequence[Run]) -> None:
        super().__init__(runs)
        (run,) = runs
        agent: Any = run.setup.agent
        self._agent = agent
        phase = int(Draws(run.seed, "judging", 1).rows(0, 1)[0, 0])
        self._settings = packing.kernel_settings(
            agent, run.setup.config.budget.until_discovery, phase
        )
        self._origins = Origins(agent, run.setup.env)
        self._probes = np.zeros(getattr(agent, "diversity_probes", 1), state.INDEX)
        per_update = agent.batch_size * (1 if self._settings.shared_batch else agent.members)
        self.member_draws = Draws(run.seed, "members", agent.actors)
        self.batch_draws = Draws(run.seed, "batches", per_update)
        self.probe_draws = Draws(run.seed, "probes", len(self._probes))
        self.dice = Dice(run.seed, agent, run.setup.rounds or 1)
        self._per_update = per_update
        self.chunk_rounds = max(1, int(_DRAWS_PER_CHUNK / self._draws_per_round()))
        compile_kernel(agent)

    def _draws_per_round(self) -> float:
        agent = self._agent
        return agent.actors * (agent.members + self._per_update / agent.update_period)

    def begin(self, saved: list[Arrays] | None) -> None:
        agent, seed = self._agent, self.runs[0].seed
        model = self._origins.model(seed)
        observed = agent.task.observations
        one_hot = isinstance(observed, OneHot)
        self.observations = (
            packing.reachable(model) if one_hot else np.arange(len(observed.table) + 1)
        )
        self.inputs = self.observations if one_hot else np.arange(observed.shape[0] + 1)
        self._slip: Any = None if model.chance is None else model.chance.probability
        frozen = getattr(agent, "freeze_episodes", False)
        self.world = packing.new_world(model, self.observations, agent.actors, frozen)
        self.learner, scratch, self.bayes = new_buffers(agent, len(self.observations))
        self._kernel = Kernel(self._settings, self.learner, self.world, scratch, self.bayes)
        events = {name: np.asarray(x)[self.observations[:-1]] for name, x in model.metrics.items()}
        events["goal"] = self.world.success
        self._event_names = list(events)
        self._events = np.array([table.ravel() for table in events.values()], float)
        self._visits = np.zeros_like(self.world.visits)
        self._coverage = np.zeros(observed.size, np.int64) if one_hot else None
        self._weigh_probes()
        if saved is not None:
            jax.tree.map(np.copyto, self._state(), unflatten(self._state(), saved[0]))
            self._weigh_probes()
            return

        def values(ensemble: Any) -> np.ndarray:
            if ensemble is None:
                return np.zeros_like(self.learner.prior)
            packing.pack(self.learner.online, ensemble, self.inputs)
            return self.values()

        (online, prior), (target, target_prior) = self._origins.networks(seed)
        self._aim_at(values(target) + values(target_prior))
        self.learner.prior[...] = values(prior)
        packing.pack(self.learner.online, online, self.inputs)
        # The row before the warm-up's first holds each actor's first member.
        draws = self.member_draws.rows(-agent.warmup_rounds - 1, 1)[0, : agent.actors]
        self.world.actors["member"] = draws.astype(np.int64) * agent.members >> 32

    def _aim_at(self, values: np.ndarray) -> None:
        """Sets the first targets, from the target network's values: [member, state, action]."""
        self.learner.target[:, :-1] = values.max(axis=2)[:, :-1]

    def values(self) -> np.ndarray:
        """The online values: [member, state, action]."""
        return self._kernel.values(np.arange(len(self.observations)))

    def play(self, start: int, stop: int) -> list[Chunk]:
        # A short run comes here a hundred times in a quarter of a second, so NumPy calls count.
        settings, counters, world = self._settings, self.learner.counters[0], self.world
        episodes, updates = int(counters["episodes"]), int(counters["updates"])
        actors, now, dithered = len(world.actors), start, 0
        world.visits.fill(0)
        world.tally.fill(0)
        # Probes come from replay as it stands after the first round, and when learning starts.
        probing = {1, -(-settings.first_learning_step // actors)}
        for pause in sorted({stop, *(mark for mark in probing if start < mark < stop)}):
            luck = self._luck(now, pause - now)
            played = self._kernel.train(now, luck)
            now += played
            if len(luck.dithers):
                dithered += int(np.count_nonzero(luck.dithers[:played] >= 0))
            if now in probing:
                self._choose_probes()
            if settings.until_discovery and counters["discovery"] >= 0:
                break

        episodes, updates = int(counters["episodes"]) - episodes, int(counters["updates"]) - updates
        steps = (now - start) * actors
        tally = dict(zip(state.SUMS + state.DECISION_SUMS, world.tally.item(), strict=True))
        events = (self._events @ world.visits.ravel()).tolist()
        self._visits += world.visits
        sums = {
            "return": (tally["return"], episodes),
            **{name: (tally[name], updates) for name in ("loss", "q_replay")},
            **{name: (tally[name], tally["sampled_steps"]) for name in state.DECISION_SUMS},
            **{name: (n, steps) for name, n in zip(self._event_names, events, strict=True)},
        }
        if isinstance(self._agent, DQN):
            sums["random_action"] = dithered, steps
            del sums["uncertainty"]
        found = int(counters["discovery"]), int(counters["discovery_episode"])
        return [Chunk(now - start, episodes, updates, sums, found if found[0] >= 0 else None)]

    def _luck(self, start: int, rounds: int) -> state.RandomDraws:
        most_updates = (rounds * self._agent.actors // self._settings.update_period + 1) * (
            start >= 0
        )
        return self.dice.roll(start, rounds, self._slip)._replace(
            members=self.member_draws.rows(start, rounds),
            batches=self.batch_draws.rows(int(self.learner.counters[0]["updates"]), most_updates),
        )

    def _choose_probes(self) -> None:
        size = min(self.learner.counters[0]["added"], len(self.learner.replay))
        draws = self.probe_draws.rows(0, 1)[0, : len(self._probes)].astype(np.int64)
        self._probes[...] = self.learner.replay["successor"][draws * size >> 32]
        self._weigh_probes()

    def _weigh_probes(self) -> None:
        self._probed, counts = np.unique(self._probes, return_counts=True)
        self._shares = counts / len(self._probes)

    def examine(self) -> list[Diagnosis]:
        # A weight that is not finite reaches a bias within one step, and so every state's values.
        diversity = spread(self._kernel.values(self._probed), self._shares)
        diagnostics = {"q_diversity": diversity} if isinstance(self._agent, EnsembleAgent) else {}
        return [Diagnosis(math.isfinite(diversity), diagnostics)]

    def path_values(self) -> np.ndarray:
        states = np.searchsorted(self.observations, self.paths[0].observations)
        return self._kernel.values(states).mean(axis=0)[None]

    def coverage(self, index: int) -> np.ndarray | None:
        if self._coverage is not None:
            self._coverage[self.observations[:-1]] += self._visits.sum(axis=1)
            self._visits.fill(0)
        return self._coverage

    def _state(self) -> dict[str, Any]:
        # A run without masks or frozen episodes stores nothing for them.
        masks, policies = (x if len(x) else None for x in (self.learner.masks, self.world.policies))
        return {
            "learner": self.learner._asdict() | {"masks": masks},
            "actors": self.world.actors,
            "policies": policies,
            "probes": self._probes,
            "coverage": self.coverage(0),
        }

    def save(self, index: int) -> Arrays:
        return flatten(self._state())
