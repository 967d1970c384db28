"""The `jax` engine's compiled program: act, step, record and learn, for a batch of runs."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array

from leadline.core.agent import Agent, Stats
from leadline.core.environment import Environment
from leadline.core.keys import stream
from leadline.core.task import OneHot, Task
from leadline.core.transition import Transition
from leadline.engines import checks, rounds
from leadline.engines.rounds import AgentState
from leadline.errors import InputError

_RESERVED = ("step", "return", "goal", "coverage")
# Loops and conditions join XLA's CUDA graphs. Otherwise each asks the host at every iteration.
_LOOPS_ON_THE_GPU = {
    "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,CONDITIONAL,WHILE"
}


class RunInputs(NamedTuple):
    """What differs between the runs of a batch, and stays fixed through each."""

    seed: Any
    layout_seed: Any
    numbers: Any
    rounds: Any  # The budget in rounds, or 0 if it is in episodes of unknown length.
    episodes: Any
    until_discovery: Any


class EnvState(NamedTuple):
    """The environment's side of a run. All but `layout` and `visits` have an axis over actors."""

    layout: Any
    state: Any
    obs: Array
    first: Array
    earned: Array
    visits: Array | None
    allowed: Array | None


class Carry(NamedTuple):
    agent: AgentState
    env: EnvState
    episodes: Array
    discovery: Array  # Its step and episode, or zeros.


class ChunkSums(NamedTuple):
    """Sums over one chunk.

    `strays` holds an observation and an action out of range and a flag for an empty mask, or zeros.
    """

    rounds: Array
    returns: Array
    per_step: Stats
    per_update: Stats
    strays: Array


def begin(agent: Agent, env: Environment, run: RunInputs) -> Carry:
    layout = env.layout(stream(run.layout_seed, "layout"))
    state, obs, allowed = _reset(agent, env, layout, stream(run.seed, "first reset"))
    observations = env.task.observations
    env_state = EnvState(
        layout,
        state,
        obs,
        first=jnp.ones(agent.actors, bool),
        earned=jnp.zeros(agent.actors),
        visits=jnp.zeros(observations.size, jnp.int32)
        if isinstance(observations, OneHot)
        else None,
        allowed=allowed,
    )
    agent_state = rounds.new_agent_state(agent, run.seed)
    return Carry(
        agent_state, rounds.strongly_typed(env_state), jnp.int32(0), jnp.zeros(2, jnp.int32)
    )


def _reset(agent: Agent, env: Environment, layout: Any, key: Array) -> tuple[Any, Array, Any]:
    def reset_one(key: Array) -> tuple[Any, Array, Any]:
        return checks.checked_reset(env, env.reset(layout, key), agent.task.masked)

    return jax.vmap(reset_one)(jr.split(key, agent.actors))


def is_live(run: RunInputs, carry: Carry) -> Array:
    found = run.until_discovery & (carry.discovery[0] > 0)
    return ~found & ((run.rounds > 0) | (carry.episodes < run.episodes))


def play_round(
    agent: Agent, env: Environment, run: RunInputs, carry: Carry, now: Array
) -> tuple[Carry, ChunkSums]:
    """One round of one run. A run that has ended keeps playing, but none of it counts."""
    agent_state, env_state, seed = carry.agent, carry.env, run.seed
    progress = jnp.where(run.rounds > 0, now / run.rounds, carry.episodes / run.episodes)
    clock = rounds.clock_at(now, agent.actors, progress)
    act_key = rounds.round_key(seed, "act", now)
    actors, actions, per_step = rounds.select_actions(
        agent, agent_state, env_state.obs, env_state.first, clock, act_key, env_state.allowed
    )

    def step_one(state: Any, action: Array, key: Array) -> tuple[Any, Any]:
        state, step = env.step(env_state.layout, state, action, key)
        return state, checks.checked_step(env, step, agent.task.masked)

    step_keys = jr.split(rounds.round_key(seed, "step", now), agent.actors)
    state, step = jax.vmap(step_one)(env_state.state, actions, step_keys)
    transitions = Transition(
        *(env_state.obs, actions, step.reward, step.obs, step.terminated, step.truncated),
        next_allowed=step.action_mask,
    )
    agent_state, per_update = rounds.observe(
        agent, AgentState(agent_state.learner, actors), transitions, clock, seed
    )

    live = is_live(run, carry)
    counts = live & (now >= 0)
    over, earned = jnp.logical_or(step.terminated, step.truncated), env_state.earned + step.reward
    fresh = _reset(agent, env, env_state.layout, rounds.round_key(seed, "reset", now))
    state, obs, allowed = jax.vmap(_pick)(over, fresh, (state, step.obs, step.action_mask))
    visits = env_state.visits
    if visits is not None:
        visits = visits.at[env_state.obs].add(counts.astype(jnp.int32), mode="drop")

    finder = jnp.argmax(step.success).astype(jnp.int32) + 1
    found = counts & jnp.any(step.success) & (carry.discovery[0] == 0)
    discovery = jnp.stack([clock.before, carry.episodes]) + finder
    carry = Carry(
        agent_state,
        EnvState(env_state.layout, state, obs, over, jnp.where(over, 0, earned), visits, allowed),
        carry.episodes + jnp.where(counts, over.sum(dtype=jnp.int32), 0),
        jnp.where(found, discovery, carry.discovery),
    )
    if taken := step.metrics.keys() & {*_RESERVED, *per_step, *per_update}:
        raise InputError(f"The metric name {min(taken)!r} is taken. Give your own another.")
    per_step |= rounds.summed({**step.metrics, "goal": step.success})
    strays = jnp.stack(
        [
            checks.stray_observation(env, env_state.obs, step),
            checks.beyond(actions, env.task.actions - 1),
            checks.is_stuck(env_state.allowed).astype(jnp.uint32),
        ]
    )
    totals = ChunkSums(jnp.int32(1), jnp.where(over, earned, 0).sum(), per_step, per_update, strays)
    return carry, jax.tree.map(lambda total: jnp.where(live, total, 0), totals)


def _pick(condition: Array, chosen: Any, otherwise: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)


class Program(NamedTuple):
    """Compiled functions of the environment's arrays, a batch of runs and a batch of carries."""

    begin: Callable[..., Carry]
    play: Callable[..., tuple[Carry, ChunkSums]]
    diagnose: Callable[..., tuple[Array, Stats]]
    carry_shape: Carry


@functools.lru_cache(maxsize=64)
def compile_program(
    shape: Agent, rules: Environment, masked: bool, device: Any, structure: Any, leaves: tuple
) -> Program:
    """`structure` and `leaves` give the shapes of the environment's arrays and of the runs.

    `device` must be this thread's default, for which JAX compiles.
    """
    data_shape, run_shape = jax.tree.unflatten(structure, leaves)
    # A lone run has no batch axis. With one of length 1, XLA copies replay in every round.
    over_runs: Any = jax.vmap if run_shape.seed.ndim else lambda function: function

    def for_each(function: Callable[..., Any], data: Any, runs: RunInputs, *batches: Any) -> Any:
        env = eqx.combine(data, rules)
        task = dataclasses.replace(env.task, masked=masked)

        def for_one(run: RunInputs, *rest: Any) -> Any:
            return function(rounds.join_settings(run.numbers, shape, task), env, run, *rest)

        return over_runs(for_one)(runs, *batches)

    def play(data: Any, runs: RunInputs, carry: Carry, start: Array, stop: Array) -> Any:
        def one_round(carry: Carry, now: Array) -> tuple[Carry, ChunkSums]:
            # `now` is not batched, so that work which is not due is really skipped.
            return for_each(functools.partial(play_round, now=now), data, runs, carry)

        def going(loop: tuple[Array, Carry, ChunkSums]) -> Array:
            return (loop[0] < stop) & over_runs(is_live)(runs, loop[1]).any()

        def body(loop: tuple[Array, Carry, ChunkSums]) -> tuple[Array, Carry, ChunkSums]:
            now, carry, totals = loop
            carry, more = traced(carry, now)
            strays = jnp.maximum(totals.strays, more.strays)
            return now + 1, carry, jax.tree.map(jnp.add, totals, more)._replace(strays=strays)

        traced = jax.jit(one_round, inline=True)
        empty = jax.tree.map(jnp.zeros_like, jax.eval_shape(traced, carry, start)[1])
        return jax.lax.while_loop(going, body, (start, carry, empty))[1:]

    def diagnose(data: Any, runs: RunInputs, carry: Carry) -> Any:
        return for_each(lambda agent, _, __, c: rounds.diagnose(agent, c.agent), data, runs, carry)

    with jax.default_matmul_precision("float32"):  # A GPU would otherwise keep ten bits.
        functions = functools.partial(for_each, begin), play, diagnose
        options = _LOOPS_ON_THE_GPU if device.platform == "gpu" else None
        return _compile(*functions, data_shape, run_shape, options)


def _compile(
    begin: Any, play: Any, diagnose: Any, data_shape: Any, run_shape: RunInputs, options: Any
) -> Program:
    beginning = jax.jit(begin).trace(data_shape, run_shape)
    fixed = data_shape, run_shape, beginning.out_info
    index = jax.ShapeDtypeStruct((), jnp.int32)
    return Program(
        begin=beginning.lower().compile(),
        play=jax.jit(play, donate_argnums=2).lower(*fixed, index, index).compile(options),
        diagnose=jax.jit(diagnose).lower(*fixed).compile(),
        carry_shape=beginning.out_info,
    )


@functools.lru_cache(maxsize=64)
def compile_path_values(
    shape: Agent, env: Any, task: Task, device: Any, structure: Any, leaves: tuple
) -> Any:
    """A function of runs and carries: each run's mean values along the optimal path."""

    def for_one(run: RunInputs, carry: Carry) -> Array:
        agent = rounds.join_settings(run.numbers, shape, task)
        path = env.optimal_path(carry.env.layout)
        return jax.vmap(lambda obs: agent.values(carry.agent.learner, obs)[0])(path.observations)

    runs, carries = jax.tree.unflatten(structure, leaves)
    with jax.default_matmul_precision("float32"):
        function = jax.vmap(for_one) if runs.seed.ndim else for_one
        return jax.jit(function).lower(runs, carries).compile()
