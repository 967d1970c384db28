"""The `jax` engine's compiled loop: act, step, record and learn, for one run or a batch of them."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array

from leadline.core.agent import Agent, Clock, Stats
from leadline.core.keys import round_key, stream
from leadline.core.task import OneHot
from leadline.core.transition import Transition
from leadline.engines import checks, rounds
from leadline.engines.jax.environments import Env, JaxEnv, Position, PythonEnv
from leadline.engines.rounds import AgentState, Total
from leadline.errors import InputError
from leadline.parts.control import when
from leadline.records.outcome import PER_STEP

_RESERVED = ("step", "return", "goal", "coverage", PER_STEP)


class RunInputs(NamedTuple):
    """What differs between the runs of a batch, and stays fixed through a period of each."""

    seed: Any
    layout_seed: Any
    numbers: Any
    first_round: Any  # Of the period over which the agent's schedules run.
    rounds: Any  # Its length, or 0 if the budget is in episodes of unknown length.
    episodes: Any
    until_discovery: Any


class Waiting(NamedTuple):
    """Room for a round of transitions, of which the first `count` are yet to be recorded."""

    transitions: Transition
    count: Any


class Carry(NamedTuple):
    agent: AgentState
    layout: Any
    position: Position
    earned: Total  # By each actor, in its present episode.
    visits: Array | None
    waiting: Waiting | None
    episodes: Array
    discovery: Array  # Its step and episode, or zeros.


class ChunkSums(NamedTuple):
    """Sums over one chunk.

    `strays` holds an observation and an action out of range and a flag for an empty mask, or zeros.
    """

    rounds: Array
    steps: Array
    returns: Array
    per_step: Stats
    per_update: Stats
    strays: Array


def _over_runs(
    function: Callable[..., Any], shape: Agent, env: Env, runs: RunInputs, *batches: Any
) -> Any:
    def for_one(run: RunInputs, *rest: Any) -> Any:
        return function(rounds.join_settings(run.numbers, shape, env.task), env, run, *rest)

    # A lone run has no batch axis. With one of length 1, XLA copies replay in every round.
    return (jax.vmap(for_one) if runs.seed.ndim else for_one)(runs, *batches)


def _for_batches(function: Callable[..., Any]) -> Callable[..., Any]:
    """From a function of an agent and a run, to one of the agent's shape and any batch of runs."""
    return functools.wraps(function)(lambda *arguments: _over_runs(function, *arguments))


@_for_batches
def begin(agent: Agent, env: Env, run: RunInputs, position: Position) -> Carry:
    """Only a simulator needs to be given its `position`."""
    layout, waiting = env.layout(stream(run.layout_seed, "layout")), None
    if isinstance(env, JaxEnv):
        position = env.reset(layout, agent.actors, round_key(run.seed, "first reset", 0))
    elif env.skips:
        obs, flags, zeros = position.obs, position.first, jnp.zeros(agent.actors)
        actions = jnp.zeros((agent.actors, *env.task.action_shape), jnp.int32)
        blank = Transition(obs, actions, zeros, obs, flags, flags, None, position.allowed)
        waiting = Waiting(blank, jnp.int32(0))
    seen = env.task.observations
    visits = jnp.zeros(seen.size, jnp.int32) if isinstance(seen, OneHot) else None
    state, earned = rounds.new_agent_state(agent, run.seed), Total.zero(agent.actors)
    none_yet = jnp.int32(0), jnp.zeros(2, jnp.int32)
    return Carry(state, rounds.strongly_typed(layout), position, earned, visits, waiting, *none_yet)


def _is_live(run: RunInputs, carry: Carry) -> Array:
    found = run.until_discovery & (carry.discovery[..., 0] > 0)
    return ~found & ((run.rounds > 0) | (carry.episodes < run.episodes))


def _observe_full_rounds(
    agent: Agent, carry: Carry, seen: Transition, real: Array, clock: Clock, seed: Array
) -> tuple[Carry, Stats, Array]:
    """Real transitions wait, oldest first, until there is one for each actor."""
    assert carry.waiting is not None
    waiting, count, actors = *carry.waiting, agent.actors
    order = jnp.argsort(~jnp.append(jnp.arange(actors) < count, real), stable=True)
    queue = jax.tree.map(lambda old, new: jnp.concatenate([old, new])[order], waiting, seen)
    count += real.sum(dtype=jnp.int32)
    full = count >= actors

    def observe(before: tuple[AgentState, Any]) -> tuple[AgentState, Stats]:
        oldest = jax.tree.map(lambda column: column[:actors], queue)
        return rounds.observe(agent, before[0], oldest, clock, seed)

    nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(observe, (carry.agent, None))[1])
    state, per_update = when(full, observe, (carry.agent, nothing))
    rest = jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, full * actors, actors), queue)
    return carry._replace(agent=state, waiting=Waiting(rest, count % actors)), per_update, full


def _play_round(
    agent: Agent, env: Env, run: RunInputs, carry: Carry, now: Array
) -> tuple[Carry, ChunkSums]:
    """One round of one run. A run that has ended keeps playing, but none of it counts."""
    at, seed, live = carry.position, run.seed, _is_live(run, carry)
    share = (now - run.first_round) / run.rounds
    progress = jnp.where(run.rounds > 0, share, carry.episodes / run.episodes)
    clock, key = rounds.clock_at(now, agent.actors, progress), round_key(seed, "act", now)
    if carry.waiting:  # A round may take several calls.
        key = jr.fold_in(key, carry.waiting.count)
    actors, actions, per_step = rounds.select_actions(
        agent, carry.agent, at.obs, at.first, clock, key, at.allowed
    )
    after, step, real = env.step(carry.layout, at, actions, round_key(seed, "step", now))
    outcome = step.reward, step.obs, step.terminated, step.truncated, None, step.action_mask
    seen = Transition(at.obs, actions, *outcome)
    carry = carry._replace(agent=carry.agent._replace(actors=actors))
    if carry.waiting:
        carry, per_update, played = _observe_full_rounds(agent, carry, seen, real, clock, seed)
    else:
        state, per_update = rounds.observe(agent, carry.agent, seen, clock, seed)
        carry, played = carry._replace(agent=state), jnp.array(True)

    counts, over, success = live & (now >= 0), seen.ended & real, step.success & real
    earned = carry.earned.plus(jnp.where(real, step.reward, 0))
    if carry.visits is not None:
        more = (counts & real).astype(jnp.int32)
        carry = carry._replace(visits=carry.visits.at[at.obs].add(more, mode="drop"))
    finder = jnp.argmax(success).astype(jnp.int32) + 1
    found = counts & success.any() & (carry.discovery[0] == 0)
    discovery = jnp.stack([clock.before, carry.episodes]) + finder
    carry = carry._replace(
        position=env.restart(carry.layout, after, over, round_key(seed, "reset", now)),
        earned=jax.tree.map(lambda part: jnp.where(over | ~real, 0, part), earned),
        episodes=carry.episodes + jnp.where(counts, over.sum(dtype=jnp.int32), 0),
        discovery=jnp.where(found, discovery, carry.discovery),
    )
    if taken := step.metrics.keys() & {*_RESERVED, *per_step, *per_update}:
        raise InputError(f"The metric name {min(taken)!r} is taken. Give your own another.")
    per_step |= {**step.metrics, "goal": success}
    if isinstance(env, PythonEnv) or not env.env.episode_length:  # It may never end.
        per_step[PER_STEP] = step.reward
    if carry.waiting:
        per_step = jax.tree.map(lambda x: jnp.where(real, x.T, 0), per_step)
    totals = ChunkSums(
        played.astype(jnp.int32),
        real.sum(dtype=jnp.int32),
        jnp.where(over, earned.value, 0).sum(),
        rounds.summed(per_step),
        per_update,
        jnp.zeros(3, jnp.uint32)
        if isinstance(env, PythonEnv)
        else checks.strays(env.task, at, seen),
    )
    return carry, jax.tree.map(lambda total: jnp.where(live, total, 0), totals)


def play(
    shape: Agent, env: Env, runs: RunInputs, carry: Carry, start: Array, stop: Array
) -> tuple[Carry, ChunkSums]:
    """The rounds from `start` up to `stop`, or until every run has ended."""

    @functools.partial(jax.jit, inline=True)
    def one_round(carry: Carry, now: Array) -> tuple[Carry, ChunkSums]:
        # `now` is not batched, so that work which is not due is really skipped.
        return _over_runs(functools.partial(_play_round, now=now), shape, env, runs, carry)

    def going(loop: tuple[Array, Carry, ChunkSums]) -> Array:
        return (loop[0] < stop) & _is_live(runs, loop[1]).any()

    def body(loop: tuple[Array, Carry, ChunkSums]) -> tuple[Array, Carry, ChunkSums]:
        now, carry, totals = loop
        carry, more = one_round(carry, now)
        strays = jnp.maximum(totals.strays, more.strays)
        totals = jax.tree.map(jnp.add, totals, more)._replace(strays=strays)
        return now + (more.rounds if carry.waiting else 1), carry, totals

    empty = jax.tree.map(jnp.zeros_like, jax.eval_shape(one_round, carry, start)[1])
    return jax.lax.while_loop(going, body, (start, carry, empty))[1:]


@_for_batches
def diagnose(agent: Agent, env: Env, run: RunInputs, carry: Carry) -> tuple[Array, Stats]:
    return rounds.diagnose(agent, carry.agent)


@_for_batches
def path_values(agent: Agent, env: Any, run: RunInputs, carry: Carry) -> Array:
    """The mean values along the optimal path."""
    path = env.env.optimal_path(carry.layout)
    return jax.vmap(lambda obs: agent.values(carry.agent.learner, obs)[0])(path.observations)
