"""The `jax` engine's compiled program: act, step, record and learn, for a batch of runs."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array

from leadline.core.agent import Agent, Stats, Transition
from leadline.core.environment import Environment, Step
from leadline.core.keys import stream
from leadline.core.task import OneHot
from leadline.engines import rounds
from leadline.engines.rounds import AgentState
from leadline.errors import InputError

_RESERVED = ("step", "return", "goal", "coverage")


class Plan(NamedTuple):
    """What differs between the runs of a batch, and stays fixed through each."""

    seed: Any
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


class Carry(NamedTuple):
    mind: AgentState
    scene: EnvState
    episodes: Array
    discovery: Array  # Its step and episode, or zeros.


class Tally(NamedTuple):
    """Sums over one chunk."""

    rounds: Array
    returns: Array
    per_step: Stats
    per_update: Stats


def begin(agent: Agent, env: Environment, plan: Plan) -> Carry:
    layout = env.layout(stream(plan.seed, "layout"))
    state, obs = _reset(agent, env, layout, stream(plan.seed, "first reset"))
    observations = env.task.observations
    scene = EnvState(
        layout,
        state,
        obs,
        first=jnp.ones(agent.actors, bool),
        earned=jnp.zeros(agent.actors),
        visits=jnp.zeros(observations.size, jnp.int32)
        if isinstance(observations, OneHot)
        else None,
    )
    mind = rounds.new_agent_state(agent, plan.seed)
    return Carry(mind, rounds.strongly_typed(scene), jnp.int32(0), jnp.zeros(2, jnp.int32))


def _reset(agent: Agent, env: Environment, layout: Any, key: Array) -> tuple[Any, Array]:
    state, obs = jax.vmap(lambda key: env.reset(layout, key))(jr.split(key, agent.actors))
    return state, obs.astype(env.task.observations.blank().dtype)


def is_live(plan: Plan, carry: Carry) -> Array:
    found = plan.until_discovery & (carry.discovery[0] > 0)
    return ~found & ((plan.rounds > 0) | (carry.episodes < plan.episodes))


def play_round(
    agent: Agent, env: Environment, plan: Plan, carry: Carry, now: Array
) -> tuple[Carry, Tally]:
    """One round of one run. A run that has ended keeps playing, but none of it counts."""
    mind, scene, seed = carry.mind, carry.scene, plan.seed
    progress = jnp.where(plan.rounds > 0, now / plan.rounds, carry.episodes / plan.episodes)
    clock = rounds.clock_at(now, agent.actors, progress)
    act_key = rounds.round_key(seed, "act", now)
    actors, actions, per_step = rounds.choose(agent, mind, scene.obs, scene.first, clock, act_key)

    def step_one(state: Any, action: Array, key: Array) -> tuple[Any, Any]:
        state, step = env.step(scene.layout, state, action, key)
        return state, Step(
            obs=jnp.asarray(step.obs, scene.obs.dtype),
            reward=jnp.asarray(step.reward, float),
            terminated=jnp.asarray(step.terminated, bool),
            truncated=jnp.asarray(step.truncated, bool),
            success=jnp.asarray(step.success, bool),
            metrics=dict(step.metrics),
        )

    step_keys = jr.split(rounds.round_key(seed, "step", now), agent.actors)
    state, step = jax.vmap(step_one)(scene.state, actions, step_keys)
    transitions = Transition(scene.obs, actions, step.reward, step.obs, step.terminated)
    mind, per_update = rounds.absorb(
        agent, AgentState(mind.learner, actors), transitions, clock, seed
    )

    live = is_live(plan, carry)
    counts = live & (now >= 0)
    over, earned = jnp.logical_or(step.terminated, step.truncated), scene.earned + step.reward
    fresh = _reset(agent, env, scene.layout, rounds.round_key(seed, "reset", now))
    state, obs = jax.vmap(_pick)(over, fresh, (state, step.obs))
    visits = scene.visits
    if visits is not None:
        visits = visits.at[scene.obs].add(counts.astype(jnp.int32), mode="drop")

    finder = jnp.argmax(step.success).astype(jnp.int32) + 1
    found = counts & jnp.any(step.success) & (carry.discovery[0] == 0)
    discovery = jnp.stack([clock.before, carry.episodes]) + finder
    carry = Carry(
        mind,
        EnvState(scene.layout, state, obs, over, jnp.where(over, 0, earned), visits),
        carry.episodes + jnp.where(counts, over.sum(dtype=jnp.int32), 0),
        jnp.where(found, discovery, carry.discovery),
    )
    if taken := step.metrics.keys() & {*_RESERVED, *per_step, *per_update}:
        raise InputError(f"The metric name {min(taken)!r} is taken. Give your own another.")
    per_step |= rounds.summed({**step.metrics, "goal": step.success})
    tally = Tally(jnp.int32(1), jnp.where(over, earned, 0).sum(), per_step, per_update)
    return carry, jax.tree.map(lambda total: jnp.where(live, total, 0), tally)


def _pick(condition: Array, chosen: Any, otherwise: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)


class Program(NamedTuple):
    """Compiled functions of the environment's arrays, a batch of plans and a batch of carries."""

    begin: Callable[..., Carry]
    play: Callable[..., tuple[Carry, Tally]]
    examine: Callable[..., tuple[Array, Stats]]
    carry_shape: Carry


@functools.lru_cache(maxsize=64)
def compile_program(shape: Agent, rules: Environment, structure: Any, leaves: tuple) -> Program:
    """`structure` and `leaves` give the shapes of the environment's arrays and of the plans."""
    data_shape, plan_shape = jax.tree.unflatten(structure, leaves)
    # A lone run has no batch axis. With one of length 1, XLA copies replay in every round.
    over_runs: Any = jax.vmap if plan_shape.seed.ndim else lambda function: function

    def for_each(function: Callable[..., Any], data: Any, plans: Plan, *batches: Any) -> Any:
        env = eqx.combine(data, rules)

        def for_one(plan: Plan, *rest: Any) -> Any:
            return function(rounds.join_settings(plan.numbers, shape, env.task), env, plan, *rest)

        return over_runs(for_one)(plans, *batches)

    def play(data: Any, plans: Plan, carry: Carry, start: Array, stop: Array) -> Any:
        def one_round(carry: Carry, now: Array) -> tuple[Carry, Tally]:
            # `now` is not batched, so that work which is not due is really skipped.
            return for_each(functools.partial(play_round, now=now), data, plans, carry)

        def going(loop: tuple[Array, Carry, Tally]) -> Array:
            return (loop[0] < stop) & over_runs(is_live)(plans, loop[1]).any()

        def body(loop: tuple[Array, Carry, Tally]) -> tuple[Array, Carry, Tally]:
            now, carry, tally = loop
            carry, more = traced(carry, now)
            return now + 1, carry, jax.tree.map(jnp.add, tally, more)

        traced = jax.jit(one_round, inline=True)
        empty = jax.tree.map(jnp.zeros_like, jax.eval_shape(traced, carry, start)[1])
        return jax.lax.while_loop(going, body, (start, carry, empty))[1:]

    def examine(data: Any, plans: Plan, carry: Carry) -> Any:
        return for_each(lambda agent, _, __, c: rounds.checkup(agent, c.mind), data, plans, carry)

    with jax.default_matmul_precision("float32"):  # A GPU would otherwise keep ten bits.
        return _compile(functools.partial(for_each, begin), play, examine, data_shape, plan_shape)


def _compile(begin: Any, play: Any, examine: Any, data_shape: Any, plan_shape: Plan) -> Program:
    beginning = jax.jit(begin).trace(data_shape, plan_shape)
    fixed = data_shape, plan_shape, beginning.out_info
    index = jax.ShapeDtypeStruct((), jnp.int32)
    return Program(
        begin=beginning.lower().compile(),
        play=jax.jit(play, donate_argnums=2).lower(*fixed, index, index).compile(),
        examine=jax.jit(examine).lower(*fixed).compile(),
        carry_shape=beginning.out_info,
    )


@functools.lru_cache(maxsize=64)
def compile_path_values(shape: Agent, env: Any, structure: Any, leaves: tuple) -> Any:
    """A function of plans and carries: each run's mean values along the optimal path."""

    def for_one(plan: Plan, carry: Carry) -> Array:
        agent = rounds.join_settings(plan.numbers, shape, env.task)
        path = env.optimal_path(carry.scene.layout)
        return jax.vmap(lambda obs: agent.values(carry.mind.learner, obs)[0])(path.observations)

    plans, carries = jax.tree.unflatten(structure, leaves)
    with jax.default_matmul_precision("float32"):
        function = jax.vmap(for_one) if plans.seed.ndim else for_one
        return jax.jit(function).lower(plans, carries).compile()
