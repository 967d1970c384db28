"""The `kernel` engine: one run at a time, with the interpreter's lock released."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from leadline.agents.ensembles import EnsembleAgent
from leadline.core.environment import FiniteModel
from leadline.engines import rounds
from leadline.engines.job import Arrays, Run
from leadline.engines.kernel import packing
from leadline.engines.kernel.draws import Draws
from leadline.engines.ledger import Chunk
from leadline.engines.training import Checkup, Training
from leadline.engines.trees import flatten, unflatten
from leadline.kernel import activations, entry, state

# A chunk's random bits should stay in the CPU's cache beside the weights.
_DRAWS_PER_CHUNK = 2**17


def _buffers(agent: Any, states: int, actions: int) -> tuple[state.Learner, state.Scratch]:
    activation = activations.CODES[agent.activation]
    online = state.new_ensemble(agent.members, states, actions, agent.hidden_sizes, activation)
    learner = state.new_learner(online, agent.replay_capacity)
    return learner, state.new_scratch(learner, agent.batch_size, agent.actors)


class KernelTraining(Training):
    name = "kernel"

    def __init__(self, runs: Sequence[Run]) -> None:
        super().__init__(runs)
        (run,) = runs
        agent, seed = run.setup.agent, np.uint32(run.seed)
        assert isinstance(agent, EnsembleAgent)
        self._agent: Any = agent
        phase = int(Draws(run.seed, "judging", 1).rows(0, 1)[0, 0])
        self._settings = packing.kernel_settings(
            agent, run.setup.config.budget.until_discovery, phase
        )
        numbers, shape = rounds.split_settings(agent)
        origins = packing.compile_origins(shape, run.setup.env, *rounds.shapes_of(numbers))
        self._origins = lambda: jax.device_get(origins(numbers, seed))
        per_update = agent.members * agent.batch_size
        self.member_draws = Draws(run.seed, "members", agent.actors)
        self.batch_draws = Draws(run.seed, "batches", per_update)
        self.probe_draws = Draws(run.seed, "probes", agent.diversity_probes)
        per_round = agent.actors + per_update * agent.actors / agent.update_period
        self.chunk_rounds = max(1, int(_DRAWS_PER_CHUNK / per_round))
        compile_kernel()

    def begin(self, saved: list[Arrays] | None) -> None:
        agent = self._agent
        ((online, prior), (target, target_prior)), model = self._origins()
        self.observations = packing.reachable(model)
        self._metrics = {name: x[self.observations[:-1]] for name, x in model.metrics.items()}
        self.world = packing.new_world(model, self.observations, agent.actors)
        self.learner, self._scratch = _buffers(agent, len(self.observations), agent.task.actions)
        self._probes = np.zeros(agent.diversity_probes, state.INDEX)
        self._coverage = np.zeros(agent.task.observations.size, np.int64)
        if saved is not None:
            jax.tree.map(np.copyto, self._state(), unflatten(self._state(), saved[0]))
            return

        def values(ensemble: Any) -> np.ndarray:
            if ensemble is None:
                return np.zeros_like(self.learner.prior)
            packing.pack(self.learner.online, ensemble, self.observations)
            return self.values()

        self.learner.target[:, :-1] = (values(target) + values(target_prior)).max(axis=2)[:, :-1]
        self.learner.prior[...] = values(prior)
        packing.pack(self.learner.online, online, self.observations)
        # The row before the warm-up's first holds each actor's first member.
        draws = self.member_draws.rows(-agent.warmup_rounds - 1, 1)[0, : agent.actors]
        self.world.actors["member"] = draws.astype(np.int64) * agent.members >> 32

    def values(self) -> np.ndarray:
        """The online values: [member, state, action]."""
        values = np.empty_like(self.learner.prior)
        entry.tabulate(self.learner, self._settings.activation, self._scratch, values)
        return values

    def play(self, start: int, stop: int) -> list[Chunk]:
        agent, counters, world = self._agent, self.learner.counters[0], self.world
        episodes, updates = int(counters["episodes"]), int(counters["updates"])
        world.visits[...], world.tally[...] = 0, 0
        # Probes come from replay as it stands after the first round, and when learning starts.
        probing = {1, -(-agent.first_learning_step // agent.actors)}
        now = start
        for pause in sorted({stop, *(mark for mark in probing if start < mark < stop)}):
            most_updates = (pause - now) * agent.actors // agent.update_period + 1
            member_draws = self.member_draws.rows(now, pause - now)
            batch_draws = self.batch_draws.rows(int(counters["updates"]), most_updates * (now >= 0))
            now += entry.train(
                self._settings, self.learner, world, self._scratch, now, member_draws, batch_draws
            )
            if now in probing:
                self._choose_probes()
            if self._settings.until_discovery and counters["discovery"] >= 0:
                break

        episodes, updates = int(counters["episodes"]) - episodes, int(counters["updates"]) - updates
        steps, tally = (now - start) * agent.actors, world.tally[0]
        self._coverage[self.observations[:-1]] += world.visits.sum(axis=1)
        events = {**self._metrics, "goal": world.success}
        sums = {
            "return": (tally["return"], episodes),
            **{name: (tally[name], updates) for name in ("loss", "q_replay")},
            **{name: (tally[name], tally["sampled_steps"]) for name in state.DECISION_SUMS},
            **{name: ((world.visits * table).sum(), steps) for name, table in events.items()},
        }
        found = int(counters["discovery"]), int(counters["discovery_episode"])
        return [Chunk(now - start, episodes, updates, sums, found if found[0] >= 0 else None)]

    def _choose_probes(self) -> None:
        size = min(self.learner.counters[0]["added"], len(self.learner.replay))
        draws = self.probe_draws.rows(0, 1)[0, : len(self._probes)].astype(np.int64)
        self._probes[...] = self.learner.replay["successor"][draws * size >> 32]

    def examine(self) -> list[Checkup]:
        values = self.values()
        with np.errstate(all="ignore"):
            diversity = float(values[:, self._probes].std(axis=0).mean())
        return [Checkup(bool(np.isfinite(values).all()), {"q_diversity": diversity})]

    def path_values(self) -> np.ndarray:
        states = np.searchsorted(self.observations, self.paths[0].observations)
        return self.values()[None, :, states].mean(axis=1)

    def coverage(self, index: int) -> np.ndarray:
        return self._coverage

    def _state(self) -> dict[str, Any]:
        return {
            "learner": self.learner,
            "actors": self.world.actors,
            "probes": self._probes,
            "coverage": self._coverage,
        }

    def save(self, index: int) -> Arrays:
        return flatten(self._state())


def compile_kernel() -> None:
    """Loads the kernel from its cache, or compiles it. One compilation serves every shape."""
    if entry.train.signatures and entry.tabulate.signatures:
        return
    learner = state.new_learner(state.new_ensemble(1, 2, 2, (8, 8), 0), 1)
    scratch, draws = state.new_scratch(learner, 1, 1), np.zeros((0, 2), np.uint32)
    table = np.ones((1, 2))
    world = packing.new_world(FiniteModel(0, table.astype(int), table, table, {}), np.arange(2), 1)
    entry.train(
        state.Settings(0, 1, 1.0, 1.0, 0.0, 1, 1, 1, False, 0),
        learner,
        world,
        scratch,
        0,
        draws,
        draws,
    )
    entry.tabulate(learner, 0, scratch, np.empty_like(learner.prior))
