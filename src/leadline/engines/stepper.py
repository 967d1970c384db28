"""An agent's compiled functions, for calling one round at a time from Python."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from leadline.core.agent import Agent, Clock, Stats, Transition
from leadline.core.task import Task
from leadline.engines import rounds
from leadline.engines.job import Arrays
from leadline.engines.rounds import Mind
from leadline.engines.trees import flatten, unflatten

Leaves = list[Array]


class _State(NamedTuple):
    numbers: Any
    seed: Array
    mind: Mind
    per_update: Stats


class _Functions(NamedTuple):
    """They pass the state as a flat list, since taking modules apart costs more than a step."""

    structure: Any
    actor_leaves: slice
    per_step_names: list[str]
    begin: Callable[..., Leaves]
    act: Callable[..., tuple[Leaves, Array]]
    absorb: Callable[..., Leaves]
    values: Callable[..., tuple[Array, Array]]
    examine: Callable[..., tuple[Array, Stats]]


@functools.lru_cache(maxsize=64)
def _compile(shape: Agent, task: Task, structure: Any, leaves: tuple) -> _Functions:
    numbers = jax.tree.unflatten(structure, leaves)
    actors, blank = shape.actors, task.observations.blank()

    def batch(example: Any) -> Any:
        return jax.ShapeDtypeStruct((actors, *jnp.shape(example)), jnp.result_type(example))

    # A call costs more for each array it takes. So the round, the number of calls to `act` and
    # the progress travel as one array, and so do each actor's action, reward and flag.
    header, scalars = jax.ShapeDtypeStruct((3,), jnp.int32), batch(jnp.zeros(3, jnp.float32))

    def clock_of(header: Array) -> Clock:
        return rounds.clock_at(header[0], actors, header[2].view(jnp.float32))

    def learn(state: _State, obs: Array, next_obs: Array, scalars: Array, header: Array) -> Any:
        action, reward, terminated = scalars.T
        seen = Transition(obs, action.astype(jnp.int32), reward, next_obs, terminated > 0)
        agent = rounds.join_settings(state.numbers, shape, task)
        return rounds.absorb(agent, state.mind, seen, clock_of(header), state.seed)

    def begin(numbers: Agent, seed: Array) -> _State:
        mind = rounds.new_mind(rounds.join_settings(numbers, shape, task), seed)
        state = _State(numbers, seed, mind, {})
        _, stats = jax.eval_shape(learn, state, batch(blank), batch(blank), scalars, header)
        return state._replace(per_update=jax.tree.map(jnp.zeros_like, stats))

    beginning = jax.jit(begin).trace(numbers, jax.ShapeDtypeStruct((), jnp.uint32))
    flat, tree = jax.tree.flatten(beginning.out_info)
    per_step_names: list[str] = []

    def opened(leaves: Leaves) -> tuple[Agent, _State]:
        state = jax.tree.unflatten(tree, leaves)
        return rounds.join_settings(state.numbers, shape, task), state

    def act(leaves: Leaves, obs: Array, first: Array, header: Array) -> tuple[Leaves, Array]:
        agent, state = opened(leaves)
        key = rounds.round_key(state.seed, "act", header[1])
        chosen, actions, stats = rounds.choose(agent, state.mind, obs, first, clock_of(header), key)
        per_step_names[:] = stats
        return jax.tree.leaves(chosen), jnp.append(
            actions.astype(float), jnp.array([*stats.values()])
        )

    def absorb(leaves: Leaves, *arguments: Array) -> Leaves:
        _, state = opened(leaves)
        mind, stats = learn(state, *arguments)
        per_update = jax.tree.map(jnp.add, state.per_update, stats)
        return jax.tree.leaves(state._replace(mind=mind, per_update=per_update))

    def values(leaves: Leaves, obs: Array) -> tuple[Array, Array]:
        agent, state = opened(leaves)
        return agent.values(state.mind.learner, obs)

    def examine(leaves: Leaves) -> tuple[Array, Stats]:
        agent, state = opened(leaves)
        return rounds.checkup(agent, state.mind)

    start = beginning.lower().compile()
    end = len(flat) - len(beginning.out_info.per_update)
    absorb_arguments = batch(blank), batch(blank), scalars, header
    return _Functions(
        structure=beginning.out_info,
        actor_leaves=slice(end - len(jax.tree.leaves(beginning.out_info.mind.actors)), end),
        per_step_names=per_step_names,
        begin=lambda numbers, seed: jax.tree.leaves(start(numbers, seed)),
        act=jax.jit(act).lower(flat, batch(blank), batch(True), header).compile(),
        absorb=jax.jit(absorb, donate_argnums=0).lower(flat, *absorb_arguments).compile(),
        values=jax.jit(values),
        examine=jax.jit(examine).lower(flat).compile(),
    )


class Stepper:
    """Holds one agent's state. `round` counts calls to `absorb`, from the start of any warm-up."""

    def __init__(self, agent: Agent, seed: int) -> None:
        self._numbers, shape = rounds.split_settings(agent)
        self._seed, self._actors = np.uint32(seed), agent.actors
        self._functions = _compile(shape, agent.task, *rounds.shapes_of(self._numbers))
        self._per_step = np.zeros(len(self._functions.per_step_names))
        self._decisions = 0
        self.round, self._calls = -agent.warmup_rounds, 0

    def begin(self, saved: Arrays | None = None) -> None:
        """Starts afresh, or from what `save` returned."""
        self._leaves = self._functions.begin(self._numbers, self._seed)
        if saved is not None:
            mind = unflatten(self._functions.structure.mind, saved)
            self._put(self._state()._replace(mind=jax.tree.map(jnp.array, mind)))
            self.round, self._calls = saved["counters"].tolist()

    def save(self) -> Arrays:
        return flatten(self._state().mind) | {"counters": np.array([self.round, self._calls])}

    def act(self, obs: np.ndarray, first: np.ndarray, progress: float) -> np.ndarray:
        actors, output = self._functions.act(self._leaves, obs, first, self._header(progress))
        self._leaves[self._functions.actor_leaves] = actors
        output = np.asarray(output)
        self._per_step += output[self._actors :]
        self._decisions += self._actors
        self._calls += 1
        return output[: self._actors].astype(np.int32)

    def absorb(self, seen: Transition, progress: float) -> None:
        scalars = np.empty((self._actors, 3), np.float32)
        scalars[:, 0], scalars[:, 1], scalars[:, 2] = seen.action, seen.reward, seen.terminated
        header = self._header(progress)
        self._leaves = self._functions.absorb(
            self._leaves, seen.obs, seen.next_obs, scalars, header
        )
        self.round += 1

    def drain(self) -> tuple[int, dict[str, tuple[float, float]]]:
        """The gradient steps taken, and the diagnostics summed, since the last call."""
        state = self._state()
        per_step = dict(zip(self._functions.per_step_names, self._per_step, strict=True))
        sums = rounds.averages(per_step, state.per_update, self._decisions)
        self._per_step[...], self._decisions = 0, 0
        zeros = {
            name: jax.device_put(np.zeros((), x.dtype)) for name, x in state.per_update.items()
        }
        self._put(state._replace(per_update=zeros))
        return int(state.per_update["updates"]), sums

    def values(self, obs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, std = self._functions.values(self._leaves, obs)
        return np.array(mean), np.array(std)

    def examine(self) -> tuple[bool, dict[str, float]]:
        finite, stats = self._functions.examine(self._leaves)
        return bool(finite), {name: float(value) for name, value in stats.items()}

    def _header(self, progress: float) -> np.ndarray:
        header = np.array([self.round, self._calls, 0], np.int32)
        header.view(np.float32)[2] = progress
        return header

    def _state(self) -> _State:
        return jax.tree.unflatten(jax.tree.structure(self._functions.structure), self._leaves)

    def _put(self, state: _State) -> None:
        self._leaves = jax.tree.leaves(state)
