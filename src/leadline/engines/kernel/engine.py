"""The `kernel` engine: one run at a time, with the interpreter's lock released."""

import contextlib
import dataclasses
import math
import operator
import time
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from leadline.core.task import OneHot
from leadline.engines.episodes import Episodes
from leadline.engines.evaluation_schedule import episode_limit
from leadline.engines.jax import greedy
from leadline.engines.jax.environments import stepped
from leadline.engines.job import Arrays, Run
from leadline.engines.kernel import packing, unpacking
from leadline.engines.kernel.adapters import adapter_for
from leadline.engines.kernel.buffers import compile_kernel, new_learner
from leadline.engines.kernel.draws import Rng, normal
from leadline.engines.kernel.initial import Initialiser
from leadline.engines.metrics import Chunk
from leadline.engines.soundness import check_ranges
from leadline.engines.trainer import Diagnosis, Trainer
from leadline.engines.trees import flatten, unflatten
from leadline.kernel import state
from leadline.kernel.entry import Kernel

# It decides where chunks end, and so how a run's sums are rounded.
_DRAWS_PER_CHUNK = 2**17
# Between calls a run reports its progress, and can be stopped.
_SECONDS_PER_CALL, _MOST_CHUNKS_PER_CALL = 0.2, 32


class KernelTrainer(Trainer):
    name = "kernel"

    def __init__(self, runs: Sequence[Run]) -> None:
        super().__init__(runs)
        (run,) = runs
        self._agent: Any = run.setup.agent
        self.adapter, self.rng = adapter_for(self._agent), Rng(run.seed)
        phase = int(self.rng.bits("judging", 0, 1, 1)[0, 0])
        until_discovery = run.setup.config.budget.until_discovery
        self._settings = packing.kernel_settings(self.adapter, until_discovery, phase)
        self._initialiser = Initialiser(self.adapter, run.setup.env)
        self._probes = np.zeros(self.adapter.probes, state.INDEX)
        self.chunk_rounds = max(1, int(_DRAWS_PER_CHUNK / self.adapter.draws_per_round))
        self._chunks_at_once = 1
        # Probes come from replay as it stands after the first round, and when learning starts.
        self._probing = {1, -(-self._settings.first_learning_step // self._agent.actors)}
        compile_kernel(self._agent)
        if count := run.setup.config.budget.eval_episodes:
            seen: Any = self._agent.task.observations
            states = seen.size + 1 if isinstance(seen, OneHot) else len(seen.table)
            self._policy = greedy.ListedPolicy(np.zeros(states, np.int32))
            env = stepped(run.setup.env, self._agent.task, 1)
            seed = np.uint32(run.seed)
            self._game = greedy.Game(self._policy, env, seed, seed, episode_limit(run.setup))
            greedy.prepare(self._game, count)

    def begin(self, saved: list[Arrays] | None) -> None:
        agent, adapter, seed = self._agent, self.adapter, self.runs[0].seed
        model = self._initialiser.model(seed)
        observed = agent.task.observations
        one_hot = isinstance(observed, OneHot)
        self.observations = (
            packing.reachable(model) if one_hot else np.arange(len(observed.table) + 1)
        )
        self.inputs = self.observations if one_hot else np.arange(observed.shape[0] + 1)
        self._slip: Any = None if model.chance is None else model.chance.probability
        self.env = packing.new_env_state(
            model, self.observations, agent.actors, adapter.frozen_episodes
        )
        sizes = agent.members, len(self.inputs), agent.replay_capacity
        self.learner = learner = new_learner(agent, *sizes, adapter.masked, adapter.pixels)
        scratch = state.new_scratch(learner, agent.batch_size, agent.actors, adapter.pixels)
        run = state.Run(self._settings, learner, scratch, self.env)
        self._kernel = Kernel(run, adapter.allocate(learner))
        events = {name: np.asarray(x)[self.observations[:-1]] for name, x in model.metrics.items()}
        events["goal"] = self.env.success
        self._event_names = list(events)
        self._events = np.array(list(events.values()), float, order="C")
        self._visits = np.zeros_like(self.env.visits)
        self._coverage = np.zeros(observed.size, np.int64) if one_hot else None
        self._weigh_probes()
        if saved is not None:
            jax.tree.map(np.copyto, self._state(), unflatten(self._state(), saved[0]))
            self._check_restored()
            self._weigh_probes()
            return

        def values(ensemble: Any) -> np.ndarray:
            if ensemble is None:
                return np.zeros_like(self.learner.prior)
            packing.pack(self.learner.online, ensemble, self.inputs)
            return self.values()

        (online, prior), (target, target_prior) = self._initialiser.networks(seed)
        adapter.set_first_targets(learner, values(target) + values(target_prior))
        self.learner.prior[...] = values(prior)
        packing.pack(self.learner.online, online, self.inputs)
        # The row before the warm-up's first holds each actor's first member.
        draws = self.rng.bits("members", -agent.warmup_rounds - 1, 1, agent.actors)[0]
        self.env.actors["member"] = draws.astype(np.int64) * agent.members >> 32

    def _check_restored(self) -> None:
        learner, env, counters = self.learner, self.env, self.learner.counters[0]
        members, states, actions = learner.prior.shape
        records: Any = {"replay": learner.replay, "actors": env.actors}
        arrays = {f"{k}/{x}": each[x] for k, each in records.items() for x in each.dtype.names}
        arrays |= {"policies/action": env.policies, "probes/state": self._probes}
        arrays["gaps"] = counters["updates"] - np.append(learner.touched, counters["settled"])
        ends = {"actors/state": states - 1, "state": states, "successor": states, "action": actions}
        ends |= {"member": members, "added": 2**62, "gaps": len(learner.gaps)}
        check_ranges(arrays | {"added": counters["added"]}, ends, f"Checkpoint {self.runs[0].id}")

    def values(self) -> np.ndarray:
        """The online values: [member, state, action]."""
        return self._kernel.values(np.arange(len(self.observations)))

    def _advance(self) -> None:
        """Plays several chunks in one call, unless Python has work to do between them."""
        metrics, started = self.metrics[0], time.perf_counter()
        stops = [] if self.paths else self._stops_ahead()
        if not stops:
            self._chunks_at_once = 1
            return super()._advance()
        chunks = self._new_chunks(stops)
        for chunk, row in zip(self._play(metrics.round, chunks), chunks.rows, strict=False):
            metrics.add(chunk)
            if row["diagnosed"] and row["reached"] == row["stop"]:
                metrics.add_diagnosis(*self._diagnosis(float(row["diversity"])))
        self._evaluate([0])
        # How chunks are grouped changes no result, so it may follow the clock.
        fitting = int(len(stops) * _SECONDS_PER_CALL / (time.perf_counter() - started))
        self._chunks_at_once = max(min(fitting, 4 * len(stops), _MOST_CHUNKS_PER_CALL), 1)

    def _stops_ahead(self) -> list[tuple[int, bool]]:
        """As `Trainer._advance` would find them, up to an evaluation or a choice of probes."""
        stops: list[tuple[int, bool]] = []
        now = self.metrics[0].round
        for pause in self.metrics[0].pauses_ahead():
            while now < pause:
                start, now = now, min(pause, now + self.chunk_rounds)
                probing = any(start < mark <= now for mark in self._probing)
                if probing or len(stops) == self._chunks_at_once:
                    return stops
                stops.append((now, now == pause > 0))
            if self.metrics[0].is_evaluated_at(pause):
                break
        return stops

    def _new_chunks(self, stops: list[tuple[int, bool]]) -> state.Chunks:
        probes = self._probed, self._shares, self._agent.members
        return state.new_chunks(stops, self._events, self._visits, *probes)

    def play(self, start: int, stop: int) -> list[Chunk]:
        return self._play(start, self._new_chunks([(stop, False)]))

    def _play(self, start: int, chunks: state.Chunks) -> list[Chunk]:
        """Those of the chunks that the run reaches. Probes may be chosen only within the first."""
        counters, stop = self.learner.counters[0], int(chunks.rows["stop"][-1])
        before = start, int(counters["episodes"]), int(counters["updates"])
        now, at_random, ended = start, [], 0
        for pause in sorted({stop, *(mark for mark in self._probing if start < mark < stop)}):
            drawn = self._draw(now, pause - now)
            ended = self._kernel.train(now, drawn, chunks)
            at_random.append(np.count_nonzero(drawn.random_actions >= 0, axis=1))
            now = int(chunks.rows["reached"][ended - 1]) if ended else pause
            if now in self._probing:
                self._choose_probes()
            if ended:
                break

        step, episode = int(counters["discovery"]), int(counters["discovery_episode"])
        random_steps, played = np.concatenate(at_random), []
        rows = chunks.rows[["reached", "episodes", "updates"]][:ended].tolist()
        for after, totals, events in zip(
            rows, chunks.sums.tolist(), chunks.counts.tolist(), strict=False
        ):
            rounds, episodes, updates = map(operator.sub, after, before)
            steps = rounds * len(self.env.actors)
            sums = self._averages(totals, episodes, updates)
            sums |= {name: (n, steps) for name, n in zip(self._event_names, events, strict=True)}
            if "random_action" in self.adapter.diagnostics:
                own = random_steps[before[0] - start : after[0] - start]
                sums["random_action"] = int(own.sum()), steps
            found = (step, episode) if 0 <= step <= after[0] * len(self.env.actors) else None
            played.append(Chunk(rounds, episodes, updates, sums, found))
            before = after
        return played

    def _averages(self, values: tuple, episodes: int, updates: int) -> dict[str, Any]:
        """Pairs each of a chunk's sums with the number of values in it."""
        totals = dict(zip(state.SUMS + state.DECISION_SUMS, values, strict=True))
        sums = {
            "return": (totals["return"], episodes),
            **{name: (totals[name], updates) for name in ("loss", "q_replay")},
            **{name: (totals[name], totals["sampled_steps"]) for name in state.DECISION_SUMS},
        }
        if "uncertainty" not in self.adapter.diagnostics:
            del sums["uncertainty"]
        return sums

    def _draw(self, start: int, count: int) -> state.RandomDraws:
        rng, actors, adapter = self.rng, self._agent.actors, self.adapter
        done = int(self.learner.counters[0]["updates"])
        most_updates = (count * actors // self._settings.update_period + 1) * (start >= 0)
        drawn = adapter.draw(rng, start, count, self.runs[0].setup.period_at(start))
        drawn["members"] = rng.bits("members", start, count, actors)
        width = adapter.draws_per_update
        if "batches" in rng.streams:  # They were put there, to repeat another engine's run.
            drawn["batches"] = rng.bits("batches", done, most_updates, width)
        else:
            drawn["batches"] = np.zeros((1, width + width % 2), np.uint32)
            drawn["generator"] = rng.generator("batches", done, width)
        if self._slip is not None:
            slip, noise = np.hsplit(rng.uniform("moves", start, count, 2 * actors), 2)
            drawn |= {"slips": slip < self._slip, "noise": normal(noise)}
        if adapter.pixels is not None:
            shown = rng.uniform("starts", start, count, actors) * len(adapter.pixels)
            drawn["starts"] = shown.astype(state.INDEX)
        return state.NO_DRAWS._replace(**drawn)

    def _choose_probes(self) -> None:
        size = min(self.learner.counters[0]["added"], len(self.learner.replay))
        draws = self.rng.bits("probes", 0, 1, len(self._probes))[0].astype(np.int64)
        self._probes[...] = self.learner.replay["successor"][draws * size >> 32]
        self._weigh_probes()

    def _weigh_probes(self) -> None:
        self._probed, counts = np.unique(self._probes, return_counts=True)
        self._shares = counts / len(self._probes)

    def diagnose(self) -> list[Diagnosis]:
        return [self._diagnosis(self._kernel.diagnose(self._probed, self._shares)[1])]

    def _diagnosis(self, diversity: float) -> Diagnosis:
        # A weight that is not finite reaches a bias within one step, and so every state's values.
        diagnostics = (
            {"q_diversity": diversity} if "q_diversity" in self.adapter.diagnostics else {}
        )
        return Diagnosis(math.isfinite(diversity), diagnostics)

    def _mean_values(self, observations: Any) -> np.ndarray:
        return self._kernel.values(np.searchsorted(self.observations, observations)).mean(axis=0)

    @contextlib.contextmanager
    def _unnoticed(self) -> Iterator[None]:
        """Valuing settles the lazy rows again after a diagnosis, and adds to their moments."""
        rows = self.learner.online.first.copy()
        yield
        self.learner.online.first[...] = rows

    def greedy_episodes(self, index: int, seed: int) -> Episodes:
        reachable, count = self.observations[:-1], self.runs[0].setup.config.budget.eval_episodes
        with self._unnoticed():
            self._policy.actions[reachable] = self._mean_values(reachable).argmax(axis=1)
        return greedy.jax_episodes(dataclasses.replace(self._game, seed=np.uint32(seed)), count)

    def path_values(self) -> np.ndarray:
        return self._mean_values(self.paths[0].observations)[None]

    def coverage(self, index: int) -> np.ndarray | None:
        if self._coverage is not None:
            self._coverage[self.observations[:-1]] += self._visits.sum(axis=1)
            self._visits.fill(0)
        return self._coverage

    def _state(self) -> dict[str, Any]:
        # A run without masks or frozen episodes stores nothing for them.
        masks, policies = (x if len(x) else None for x in (self.learner.masks, self.env.policies))
        return {
            "learner": self.learner._asdict() | {"masks": masks},
            "actors": self.env.actors,
            "policies": policies,
            "probes": self._probes,
            "coverage": self.coverage(0),
            **self.adapter.state(),
        }

    def save(self, index: int) -> Arrays:
        return flatten(self._state())

    def agent_state(self, index: int) -> Arrays:
        seed = self.runs[0].seed
        first = self._initialiser.networks(seed)[0]
        numbering = self.inputs, self.observations, self._probes
        with self._unnoticed():
            self._kernel.values(self._probed)  # This settles every row.
            state = unpacking.agent_state(self.adapter, self.learner, first, *numbering, seed)
            return flatten(state)
