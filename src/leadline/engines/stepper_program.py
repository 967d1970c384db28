"""An agent's functions, compiled for calling from Python at every step.

Such a call costs several microseconds for each array that it takes. So the state travels as a flat
list, of which `act` takes only what it reads and returns only the actors, and small inputs are
packed together.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from leadline.core.agent import Agent, Stats, Transition
from leadline.core.task import Task
from leadline.engines import rounds
from leadline.engines.rounds import Mind

Leaves = list[Array]

# The columns of an inbox's `facts`. They are 32-bit integers, or floats viewed as such.
ROUND, ACTION, TERMINATED, REWARD, PROGRESS = range(5)


class State(NamedTuple):
    numbers: Any
    seed: Array
    mind: Mind
    per_update: Stats


class Inbox(NamedTuple):
    """Rounds of transitions that the learner has yet to see."""

    observations: Any  # [round, before or after, actor, ...]
    facts: Any  # [round, actor, column]


class Program(NamedTuple):
    state_shape: State
    actor_leaves: slice
    acting_leaves: list[int]
    per_step_names: list[str]
    begin: Callable[..., Leaves]
    act: Callable[..., tuple[Leaves, Array]]
    absorb: Callable[..., Leaves]
    values: Callable[..., tuple[Array, Array]]
    examine: Callable[..., tuple[Array, Stats]]


def new_inbox(shape: Agent, task: Task) -> Inbox:
    blank = jax.eval_shape(task.observations.blank)
    length = min(-(-min(shape.learning_periods) // shape.actors), 16)
    return Inbox(
        np.zeros((length, 2, shape.actors, *blank.shape), blank.dtype),
        np.zeros((length, shape.actors, 5), np.int32),
    )


@functools.lru_cache(maxsize=64)
def compile_program(shape: Agent, task: Task, structure: Any, leaves: tuple) -> Program:
    """`structure` and `leaves` give the shapes of the agent's float settings."""
    inbox = new_inbox(shape, task)

    def agent_of(numbers: Agent) -> Agent:
        return rounds.join_settings(numbers, shape, task)

    def learn(state: State, observations: Array, facts: Array) -> tuple[Mind, Stats]:
        floats = facts.view(jnp.float32)
        clock = rounds.clock_at(facts[0, ROUND], shape.actors, floats[0, PROGRESS])
        obs, next_obs = observations
        seen = Transition(
            obs, facts[:, ACTION], floats[:, REWARD], next_obs, facts[:, TERMINATED] > 0
        )
        return rounds.absorb(agent_of(state.numbers), state.mind, seen, clock, state.seed)

    def begin(numbers: Agent, seed: Array) -> State:
        state = State(numbers, seed, rounds.new_mind(agent_of(numbers), seed), {})
        _, stats = jax.eval_shape(learn, state, inbox.observations[0], inbox.facts[0])
        return state._replace(per_update=jax.tree.map(jnp.zeros_like, stats))

    beginning = jax.jit(begin).trace(jax.tree.unflatten(structure, leaves), np.uint32(0))
    flat, tree = jax.tree.flatten(beginning.out_info)
    per_step_names: list[str] = []

    def act(leaves: Leaves, obs: Array, header: Array) -> tuple[Leaves, Array]:
        """`header` is the round, the count of calls, the progress, and each actor's `first`."""
        state = jax.tree.unflatten(tree, leaves)
        clock = rounds.clock_at(header[0], shape.actors, header[2].view(jnp.float32))
        key = rounds.round_key(state.seed, "act", header[1])
        actors, actions, stats = rounds.choose(
            agent_of(state.numbers), state.mind, obs, header[3:] > 0, clock, key
        )
        per_step_names[:] = stats
        return jax.tree.leaves(actors), jnp.append(
            actions.astype(float), jnp.array([*stats.values()])
        )

    def absorb(leaves: Leaves, observations: Array, facts: Array, count: Array) -> Leaves:
        def one_round(index: Array, state: State) -> State:
            mind, stats = learn(state, observations[index], facts[index])
            return state._replace(
                mind=mind, per_update=jax.tree.map(jnp.add, state.per_update, stats)
            )

        return jax.tree.leaves(
            jax.lax.fori_loop(0, count, one_round, jax.tree.unflatten(tree, leaves))
        )

    def values(leaves: Leaves, obs: Array) -> tuple[Array, Array]:
        state = jax.tree.unflatten(tree, leaves)
        return agent_of(state.numbers).values(state.mind.learner, obs)

    def examine(leaves: Leaves) -> tuple[Array, Stats]:
        state = jax.tree.unflatten(tree, leaves)
        return rounds.checkup(agent_of(state.numbers), state.mind)

    start = beginning.lower().compile()
    end = len(flat) - len(beginning.out_info.per_update)
    header = np.zeros(3 + shape.actors, np.int32)
    acting = jax.make_jaxpr(act)(flat, inbox.observations[0, 0], header).jaxpr
    read = {id(var) for equation in acting.eqns for var in equation.invars}
    read |= {id(var) for var in acting.outvars}
    acting_leaves = [i for i in range(len(flat)) if id(acting.invars[i]) in read]

    def lean_act(obs: Array, header: Array, *needed: Array) -> tuple[Leaves, Array]:
        given = dict(zip(acting_leaves, needed, strict=True))
        return act([given.get(i, jnp.zeros_like(x)) for i, x in enumerate(flat)], obs, header)

    act_arguments = inbox.observations[0, 0], header, *(flat[i] for i in acting_leaves)
    return Program(
        acting_leaves=acting_leaves,
        state_shape=beginning.out_info,
        actor_leaves=slice(end - len(jax.tree.leaves(beginning.out_info.mind.actors)), end),
        per_step_names=per_step_names,
        begin=lambda numbers, seed: jax.tree.leaves(start(numbers, seed)),
        act=jax.jit(lean_act).lower(*act_arguments).compile(),
        absorb=jax.jit(absorb, donate_argnums=0).lower(flat, *inbox, np.int32(0)).compile(),
        values=jax.jit(values),
        examine=jax.jit(examine).lower(flat).compile(),
    )
