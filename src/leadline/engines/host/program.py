"""An agent's functions, compiled for calling from Python at every step.

Such a call costs several microseconds for each array that it takes. So the state travels as a
bundle, of which `act` takes only what it reads, and small inputs are packed together.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from leadline.core.agent import Agent, Stats
from leadline.core.task import Task
from leadline.core.transition import Transition
from leadline.engines import rounds
from leadline.engines.host.bundles import Bundle, Bundling
from leadline.engines.rounds import AgentState

Actors = list[Array]  # The leaves of their hypotheses.


class State(NamedTuple):
    """All that acting leaves unchanged."""

    numbers: Any
    seed: Array
    learner: Any
    per_update: Stats


class Program(NamedTuple):
    state_shape: AgentState
    bundling: Bundling
    read_in_acting: list[int]
    per_step_names: list[str]
    begin: Callable[..., tuple[Bundle, Actors]]
    act: Callable[..., list[Array]]
    observe: Callable[..., Bundle]
    redraw: Callable[..., Actors]
    values: Callable[..., tuple[Array, Array]]
    diagnose: Callable[..., tuple[Array, Stats]]


def new_queue(shape: Agent, task: Task) -> tuple[np.ndarray, np.ndarray]:
    """Room for the rounds that the learner has yet to see.

    Observations are [round, before or after, actor, ...]. A round's scalars are its number and
    progress, then every actor's action, `terminated`, `truncated` and reward, all in 32 bits, and
    any masks for the next actions. An extra row begins with the number of rounds.
    """
    blank = jax.eval_shape(task.observations.blank)
    length = min(-(-min(shape.learning_periods) // shape.actors), 16)
    return (
        np.zeros((length, 2, shape.actors, *blank.shape), blank.dtype),
        np.zeros((length + 1, 2 + (4 + task.masked * task.actions) * shape.actors), np.int32),
    )


def new_header(shape: Agent, task: Task) -> np.ndarray:
    return np.zeros(3 + (1 + task.masked * task.actions) * shape.actors, np.int32)


@functools.lru_cache(maxsize=64)
def compile_program(shape: Agent, task: Task, structure: Any, leaves: tuple) -> Program:
    """`structure` and `leaves` give the shapes of the agent's float settings."""
    observations, scalars = new_queue(shape, task)

    def agent_of(numbers: Agent) -> Agent:
        return rounds.join_settings(numbers, shape, task)

    def mask_in(flags: Array) -> Array | None:
        return flags.reshape(shape.actors, -1) > 0 if task.masked else None

    def learn(state: State, actors: Any, observations: Array, scalars: Array) -> State:
        clock = rounds.clock_at(scalars[0], shape.actors, scalars[1].view(jnp.float32))
        action, terminated, truncated, reward = scalars[2 : 2 + 4 * shape.actors].reshape(4, -1)
        obs, next_obs = observations
        seen = Transition(
            obs,
            action,
            reward.view(jnp.float32),
            next_obs,
            terminated > 0,
            truncated > 0,
            next_allowed=mask_in(scalars[2 + 4 * shape.actors :]),
        )
        agent_state, stats = rounds.observe(
            agent_of(state.numbers), AgentState(state.learner, actors), seen, clock, state.seed
        )
        totals = {name: state.per_update.get(name, 0) + stats[name] for name in stats}
        return state._replace(learner=agent_state.learner, per_update=totals)

    def begin(numbers: Agent, seed: Array) -> tuple[Bundle, Actors]:
        agent_state = rounds.new_agent_state(agent_of(numbers), seed)
        state = State(numbers, seed, agent_state.learner, {})
        after = jax.eval_shape(learn, state, agent_state.actors, observations[0], scalars[0])
        state = state._replace(per_update=jax.tree.map(jnp.zeros_like, after.per_update))
        shapes.extend(jax.eval_shape(lambda: (state, agent_state)))
        return Bundling(state).pack(state), jax.tree.leaves(agent_state.actors)

    shapes: list[Any] = []
    beginning = jax.jit(begin).trace(jax.tree.unflatten(structure, leaves), np.uint32(0))
    bundle_shape, actors_shape = beginning.out_info
    bundling, state_shape = Bundling(shapes[0]), shapes[1]
    per_step_names: list[str] = []

    def opened(bundle: Bundle, actors: Actors) -> tuple[State, AgentState]:
        state = bundling.unpack(bundle)
        hypotheses = jax.tree.unflatten(jax.tree.structure(state_shape.actors), actors)
        return state, AgentState(state.learner, hypotheses)

    def act(bundle: Bundle, actors: Actors, obs: Array, header: Array) -> list[Array]:
        """`header` is the round, count of calls and progress, then all `first` flags and masks.

        Returns the actions and diagnostics in one array, and then the actors.
        """
        state, agent_state = opened(bundle, actors)
        clock = rounds.clock_at(header[0], shape.actors, header[2].view(jnp.float32))
        key = rounds.round_key(state.seed, "act", header[1])
        first, allowed = header[3 : 3 + shape.actors] > 0, mask_in(header[3 + shape.actors :])
        actors, actions, stats = rounds.select_actions(
            agent_of(state.numbers), agent_state, obs, first, clock, key, allowed
        )
        per_step_names[:] = stats
        output = jnp.append(actions.astype(float), jnp.array([*stats.values()]))
        return [output, *jax.tree.leaves(actors)]

    def observe(bundle: Bundle, actors: Actors, observations: Array, scalars: Array) -> Bundle:
        state, agent_state = opened(bundle, actors)

        def one_round(index: Array, state: State) -> State:
            return learn(state, agent_state.actors, observations[index], scalars[index])

        return bundling.pack(jax.lax.fori_loop(0, scalars[-1, 0], one_round, state))

    def redraw(bundle: Bundle, calls: Array) -> Actors:
        state = bundling.unpack(bundle)
        key = rounds.round_key(state.seed, "redraw", calls)
        return jax.tree.leaves(rounds.new_actors(agent_of(state.numbers), state.learner, key))

    def values(bundle: Bundle, obs: Array) -> tuple[Array, Array]:
        state = bundling.unpack(bundle)
        with jax.default_matmul_precision("float32"):
            return rounds.action_values(agent_of(state.numbers), state.learner, obs)

    def diagnose(bundle: Bundle, actors: Actors) -> tuple[Array, Stats]:
        state, agent_state = opened(bundle, actors)
        return rounds.diagnose(agent_of(state.numbers), agent_state)

    inputs = observations[0, 0], new_header(shape, task)
    acting = jax.make_jaxpr(act)(bundle_shape, actors_shape, *inputs).jaxpr
    used = {id(var) for equation in acting.eqns for var in equation.invars}
    used |= {id(var) for var in acting.outvars}
    read = [i for i in range(len(bundle_shape)) if id(acting.invars[i]) in used]

    def lean_act(obs: Array, header: Array, *arrays: Array) -> list[Array]:
        """`arrays` are those of the bundle that acting reads, and then the actors."""
        given = dict(zip(read, arrays, strict=False))
        bundle = [given.get(i, jnp.zeros_like(x)) for i, x in enumerate(bundle_shape)]
        return act(bundle, list(arrays[len(read) :]), obs, header)

    lean_arguments = *inputs, *(bundle_shape[i] for i in read), *actors_shape
    observing = jax.jit(observe, donate_argnums=0)
    return Program(
        state_shape=state_shape,
        bundling=bundling,
        read_in_acting=read,
        per_step_names=per_step_names,
        begin=beginning.lower().compile(),
        act=jax.jit(lean_act).lower(*lean_arguments).compile(),
        observe=observing.lower(bundle_shape, actors_shape, observations, scalars).compile(),
        redraw=jax.jit(redraw),
        values=jax.jit(values),
        diagnose=jax.jit(diagnose).lower(bundle_shape, actors_shape).compile(),
    )
