"""The `jax` engine: a batch of runs in one compiled loop, on a CPU or a GPU."""

import functools
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np

from leadline.core.keys import stream
from leadline.engines import checks, rounds
from leadline.engines.greedy import compiled, schedule
from leadline.engines.greedy.episodes import SEED_OFFSET, Episode
from leadline.engines.jax.greedy import compile_episodes
from leadline.engines.jax.program import Carry, RunInputs, compile_path_values, compile_program
from leadline.engines.job import Arrays, Run
from leadline.engines.metrics import Chunk
from leadline.engines.trainer import Diagnosis, Trainer
from leadline.engines.trees import flatten, nest, under, unflatten


def _inputs(run: Run) -> RunInputs:
    budget = run.setup.config.budget
    return RunInputs(
        seed=np.uint32(run.training_seed),
        layout_seed=np.uint32(run.setup.layout_seed(run.seed)),
        numbers=rounds.split_settings(run.setup.agent)[0],
        rounds=np.int32(run.setup.rounds or 0),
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
        device = jax.device_put(np.int32(0)).device  # This thread's default.
        self.device = device.device_kind
        data, rules = eqx.partition(setup.env, eqx.is_array)
        shape, task = rounds.split_settings(setup.agent)[1], setup.agent.task
        fixed = shape, rules, task.masked, device
        width = _width(len(runs), _compiled_widths(*fixed))
        self._slots = [min(slot, len(runs) - 1) for slot in range(width)]
        self._inputs = jax.device_put((data, self._stack([_inputs(run) for run in runs])))
        self._program = compile_program(*fixed, *rounds.shapes_of(self._inputs))
        if setup.config.budget.milestones:
            shapes = rounds.shapes_of((self._inputs[1], self._program.carry_shape))
            self._path_values = compile_path_values(shape, setup.env, task, device, *shapes)
        if count := setup.config.budget.eval_episodes:
            shapes = rounds.shapes_of((*self._inputs, self._program.carry_shape))
            limit = schedule.episode_limit(setup)
            self._episodes = compile_episodes(*fixed, count, limit, *shapes)

    def _stack(self, trees: list[Any]) -> Any:
        if len(trees) == 1:
            return trees[0]
        return jax.tree.map(lambda *leaves: np.stack(leaves), *(trees[i] for i in self._slots))

    def _fetch(self, tree: Any) -> Any:
        """The tree on the host, with a leading axis over runs."""
        tree = jax.device_get(tree)
        return tree if len(self.runs) > 1 else jax.tree.map(lambda leaf: leaf[None], tree)

    def begin(self, saved: list[Arrays] | None) -> None:
        if saved is None:
            self._carry: Carry = self._program.begin(*self._inputs)
            if any(run.setup.parent for run in self.runs):
                fresh = self._fetch(flatten(self._carry))
                saved = [
                    self._inherited(run, {name: x[index, ...] for name, x in fresh.items()})
                    for index, run in enumerate(self.runs)
                ]
        if saved is not None:
            carry = unflatten(self._program.carry_shape, self._stack(saved))
            self._carry = jax.device_put(carry)
        jax.block_until_ready(self._carry)

    def _inherited(self, run: Run, fresh: Arrays) -> Arrays:
        """A new run's state with any parent's learner, and with actors that follow that."""
        if run.setup.parent is None:
            return fresh
        arrays = run.setup.parent.over(under("agent", fresh))
        learner = jax.device_put(unflatten(self._program.carry_shape.agent, arrays).learner)
        key = stream(np.uint32(run.training_seed), "actors")
        actors = rounds.new_actors(run.setup.agent, learner, key)
        return fresh | nest("agent", flatten(rounds.AgentState(learner, actors)))

    def play(self, start: int, stop: int) -> list[Chunk]:
        self._carry, totals = self._program.play(
            *self._inputs, self._carry, np.int32(start), np.int32(stop)
        )
        totals, episodes, discoveries = self._fetch(
            (totals, self._carry.episodes, self._carry.discovery)
        )

        observation, action, stuck = totals.strays.max(axis=0).view(np.int32).tolist()
        env = self.runs[0].setup.env
        if stuck:
            raise checks.mask_error(env)
        if action:
            raise rounds.stray_action(action, env.task.actions)
        if observation:
            raise checks.observation_error(env, observation)

        def chunk(index: int) -> Chunk:
            played, returns, per_step, per_update = jax.tree.map(
                lambda x: x[index].item(), totals[:4]
            )
            ended = int(episodes[index]) - self.metrics[index].episodes
            sums = rounds.averages(per_step, per_update, played * self.runs[0].setup.agent.actors)
            step, episode = discoveries[index].tolist()
            found = (step, episode) if step else None
            sums["return"] = returns, ended
            return Chunk(played, ended, int(per_update["updates"]), sums, found)

        return [chunk(index) for index in range(len(self.runs))]

    def diagnose(self) -> list[Diagnosis]:
        finite, stats = self._fetch(self._program.diagnose(*self._inputs, self._carry))
        return [
            Diagnosis(bool(finite[index]), {name: float(x[index]) for name, x in stats.items()})
            for index in range(len(self.runs))
        ]

    def greedy_episodes(self, index: int) -> list[Episode]:
        seed = np.uint32(SEED_OFFSET + self.runs[index].seed)
        ends = self._episodes(*self._inputs, self._carry, np.int32(index), seed)
        return compiled.results(self.runs[0].setup.env, ends)

    def path_values(self) -> np.ndarray:
        return self._fetch(self._path_values(self._inputs[1], self._carry))

    def coverage(self, index: int) -> np.ndarray | None:
        visits = self._carry.env.visits
        return None if visits is None else self._fetch(visits)[index]

    @functools.cached_property
    def _final_state(self) -> Arrays:
        """Fetched once, when the job is over."""
        return self._fetch(flatten(self._carry))

    def save(self, index: int) -> Arrays:
        return {name: array[index, ...] for name, array in self._final_state.items()}

    def agent_state(self, index: int) -> Arrays:
        return under("agent", self.save(index))
