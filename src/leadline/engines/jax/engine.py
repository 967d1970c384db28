"""The `jax` engine: a batch of runs in one compiled loop, on a CPU or a GPU."""

import functools
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np

from leadline.core.keys import round_key
from leadline.engines import checks, rounds
from leadline.engines.compiling import arrays_of, compiled, copied, default_device, own_cpu
from leadline.engines.episodes import Episodes
from leadline.engines.evaluation_schedule import episode_limit
from leadline.engines.jax import greedy, program
from leadline.engines.jax.environments import Position, PythonEnv, stepped
from leadline.engines.jax.program import Carry, ChunkSums, RunInputs
from leadline.engines.job import Arrays, Run
from leadline.engines.metrics import Chunk
from leadline.engines.soundness import check_indices
from leadline.engines.trainer import Diagnosis, Trainer
from leadline.engines.trees import flatten, nest, under, unflatten


def _inputs(run: Run, period: range) -> RunInputs:
    budget = run.setup.config.budget
    return RunInputs(
        seed=np.uint32(run.training_seed),
        layout_seed=np.uint32(run.setup.layout_seed(run.seed)),
        numbers=rounds.split_settings(run.setup.agent)[0],
        first_round=np.int32(period.start),
        rounds=np.int32(len(period)),
        episodes=np.int32(budget.episodes or 1),
        until_discovery=np.bool_(budget.until_discovery),
    )


@functools.lru_cache(maxsize=64)
def _compiled_widths(*program: Any) -> set[int]:
    return set()


def _width(runs: int, known: set[int]) -> int:
    """A batch repeats its last run up to a power of two, or to a width that needs no compiling."""
    if runs == 1:
        return 1
    usable = (width for width in known if runs <= width <= 16 * runs)
    known.add(width := min(usable, default=1 << (runs - 1).bit_length()))
    return width


class JaxTrainer(Trainer):
    name = "jax"

    def __init__(self, runs: Sequence[Run]) -> None:
        super().__init__(runs)
        setup = runs[0].setup
        self._device = device = own_cpu() if setup.has_simulator else default_device()
        build = functools.partial(compiled, device=device)
        self.device = device.device_kind
        self._env = env = stepped(setup.env, setup.agent.task, setup.agent.actors)
        shape, position = rounds.split_settings(setup.agent)[1], None
        rules = eqx.filter(env, eqx.is_array, inverse=True)
        width = _width(len(runs), _compiled_widths(shape, rules, device))
        self._slots = [min(slot, len(runs) - 1) for slot in range(width)]
        if isinstance(env, PythonEnv):
            position, (env, self._relay) = env.position_shape, env.connected()
        self._fixed = shape, env
        self._enter_period(setup.period_at(0))
        self._begin = build(program.begin, *self._inputs, position)
        shapes, index = (*self._inputs, self._begin.output), np.int32(0)
        self._play = build(program.play, *shapes, index, index, donate=3)
        self._diagnose = build(program.diagnose, *shapes)
        if setup.config.budget.milestones:
            self._path_values = build(program.path_values, *shapes)
        if count := setup.config.budget.eval_episodes:
            learner = jax.eval_shape(self._of_run, self._begin.output.agent.learner, 0)
            greedy.prepare(self._game(0, 0, learner), count)

    def _enter_period(self, period: range) -> None:
        inputs = self._stack([_inputs(run, period) for run in self.runs])
        self._period, self._inputs = period, (*self._fixed, copied(inputs, self._device))
        self._arrays = list(map(arrays_of, self._inputs))

    def _stack(self, trees: list[Any]) -> Any:
        if len(trees) == 1:
            return trees[0]
        return jax.tree.map(lambda *leaves: np.stack(leaves), *(trees[i] for i in self._slots))

    def _of_run(self, tree: Any, index: int) -> Any:
        return jax.tree.map(lambda leaf: leaf[index], tree) if len(self.runs) > 1 else tree

    def _fetch(self, tree: Any) -> Any:
        """The tree on the host, with a leading axis over runs."""
        axis = () if len(self.runs) > 1 else None
        return jax.tree.map(lambda leaf: np.asarray(leaf)[axis], tree)

    def begin(self, saved: list[Arrays] | None, position: Position | None = None) -> None:
        if saved is None:
            self._carry: Carry = self._begin(*self._inputs, position)
            if any(run.setup.parent for run in self.runs):
                fresh = self._fetch(flatten(self._carry))
                saved = [
                    self._inherited(run, {name: x[index, ...] for name, x in fresh.items()})
                    for index, run in enumerate(self.runs)
                ]
        if saved is not None:
            for run, arrays in zip(self.runs, saved, strict=True):
                check_indices(arrays, run.setup.agent.task, f"Checkpoint {run.id}")
            self._carry = copied(unflatten(self._begin.output, self._stack(saved)), self._device)
        jax.block_until_ready(self._carry)

    def _inherited(self, run: Run, fresh: Arrays) -> Arrays:
        """A new run's state with any parent's learner, and with actors that follow that."""
        if run.setup.parent is None:
            return fresh
        arrays = run.setup.parent.over(under("agent", fresh))
        learner = jax.device_put(unflatten(self._begin.output.agent, arrays).learner)
        actors = rounds.new_actors(
            run.setup.agent, learner, round_key(run.training_seed, "actors", 0)
        )
        return fresh | nest("agent", flatten(rounds.AgentState(learner, actors)))

    def _play_rounds(self, start: int, stop: int) -> tuple[Carry, ChunkSums]:
        changing = jax.tree.leaves(self._carry), [np.int32(start)], [np.int32(stop)]
        return self._play.on_arrays(*self._arrays, *changing)

    def play(self, start: int, stop: int) -> list[Chunk]:
        if (period := self.runs[0].setup.period_at(start)) != self._period:
            self._enter_period(period)
        vars(self).pop("_state", None)
        self._carry, totals = self._play_rounds(start, stop)
        totals, episodes, discoveries = self._fetch(
            (totals, self._carry.episodes, self._carry.discovery)
        )
        checks.refuse_strays(self.runs[0].setup.env, totals.strays.max(axis=0))

        def chunk(index: int) -> Chunk:
            played, steps, returns, per_step, per_update = jax.tree.map(
                lambda x: x[index].item(), totals[:5]
            )
            ended = int(episodes[index]) - self.metrics[index].episodes
            sums = rounds.averages(per_step, per_update, steps)
            step, episode = discoveries[index].tolist()
            found = (step, episode) if step else None
            sums["return"] = returns, ended
            return Chunk(played, ended, int(per_update["updates"]), sums, found)

        return [chunk(index) for index in range(len(self.runs))]

    def diagnose(self) -> list[Diagnosis]:
        diagnosis = self._diagnose.on_arrays(*self._arrays, jax.tree.leaves(self._carry))
        finite, stats = self._fetch(diagnosis)
        return [
            Diagnosis(bool(finite[index]), {name: float(x[index]) for name, x in stats.items()})
            for index in range(len(self.runs))
        ]

    def _game(self, index: int, seed: int, learner: Any = None) -> greedy.Game:
        run = self.runs[index]
        if learner is None:
            learner = self._of_run(self._carry.agent.learner, index)
        policy = greedy.AgentPolicy(rounds.traced(run.setup.agent, self._env.task), learner)
        seeds = np.uint32(run.setup.layout_seed(run.seed)), np.uint32(seed)
        env = self._env
        if isinstance(env, PythonEnv):  # One copy is enough, unless they come as a vector.
            env = stepped(run.setup.env, env.task, getattr(run.setup.env, "actors", None) or 1)
        return greedy.Game(policy, env, *seeds, episode_limit(run.setup))

    def greedy_episodes(self, index: int, seed: int) -> Episodes:
        count = self.runs[index].setup.config.budget.eval_episodes
        return greedy.jax_episodes(self._game(index, seed), count)

    def path_values(self) -> np.ndarray:
        return self._fetch(self._path_values(*self._inputs, self._carry))

    def coverage(self, index: int) -> np.ndarray | None:
        visits = self._carry.visits
        return None if visits is None else self._fetch(visits)[index]

    @functools.cached_property
    def _state(self) -> Arrays:
        """Fetched at most once between chunks, for all the runs of a batch."""
        return self._fetch(flatten(self._carry))

    def save(self, index: int) -> Arrays:
        return {name: array[index, ...] for name, array in self._state.items()}

    def agent_state(self, index: int) -> Arrays:
        return under("agent", JaxTrainer.save(self, index))
