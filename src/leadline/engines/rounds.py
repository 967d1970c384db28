"""The agent's half of a round, which the `jax` engine and `Explorer` both call."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array

from leadline.core.agent import Agent, Clock, Stats, mask_argument
from leadline.core.keys import HASHED, round_key, stream
from leadline.core.task import Task
from leadline.core.transition import Transition
from leadline.engines.trees import is_key, layout_of
from leadline.parts.replay import Replay

_POWERS_OF_VALUE = {
    "q_chosen": 1,
    "q_difference": 1,
    "q_replay": 1,
    "q_diversity": 1,
    "uncertainty": 2,
}


class AgentState(NamedTuple):
    learner: Any
    actors: Any


class Total(NamedTuple):
    """A sum with Kahan's compensation, so that float32 does not drift over a long episode."""

    value: Any
    excess: Any

    @staticmethod
    def zero(*shape: int) -> "Total":
        return Total(jnp.zeros(shape), jnp.zeros(shape))

    def plus(self, term: Array) -> "Total":
        value = self.value + (term := term - self.excess)
        return Total(value, (value - self.value) - term)


def over_actors(function: Callable[..., Any], *arguments: Any) -> Any:
    """`vmap`, which a lone actor is spared: its branches stay real, and its networks native."""
    if len(jax.tree.leaves(arguments)[0]) > 1:
        return jax.vmap(function)(*arguments)
    result = function(*jax.tree.map(lambda leaf: leaf[0], arguments))
    return jax.tree.map(lambda leaf: jnp.expand_dims(jnp.asarray(leaf), 0), result)


def split_settings(agent: Agent) -> tuple[Agent, Agent]:
    """An agent's float settings, as arrays, and the rest, which fix the compiled program."""
    numbers, shape = eqx.partition(_with_task(agent, None), lambda leaf: isinstance(leaf, float))
    return jax.tree.map(lambda number: np.asarray(number, jnp.result_type(float)), numbers), shape


def join_settings(numbers: Agent, shape: Agent, task: Task) -> Agent:
    return _with_task(eqx.combine(numbers, shape), task)


def traced(agent: Agent, task: Task) -> Agent:
    """The agent on this task, as an argument for which other float settings compile nothing."""
    return join_settings(*split_settings(agent), task)


def _with_task(agent: Agent, task: Task | None) -> Agent:
    return eqx.tree_at(lambda a: a.task, agent, task, is_leaf=lambda node: node is None)


def clock_at(round_index: ArrayLike, actors: int, progress: ArrayLike) -> Clock:
    before = jnp.asarray(round_index) * actors
    return Clock(before, before + actors, jnp.asarray(progress))


def new_agent_state(agent: Agent, seed: ArrayLike) -> AgentState:
    learner = agent.init(stream(seed, "learner"))
    learner = strongly_typed(learner)
    return AgentState(learner, new_actors(agent, learner, round_key(seed, "actors", 0)))


def state_layout(agent: Agent) -> dict[str, Any]:
    """The name, shape and type of each array in an agent's saved state."""
    return layout_of(jax.eval_shape(lambda: new_agent_state(agent, np.uint32(0))))


def state_shapes(agent: Agent) -> dict[str, tuple[int, ...]]:
    return {name: leaf.shape for name, leaf in state_layout(agent).items()}


def new_actors(agent: Agent, learner: Any, key: Array) -> Any:
    keys = jr.split(key, agent.actors)
    return strongly_typed(jax.vmap(lambda key: agent.init_actor(learner, key))(keys))


def strongly_typed(tree: Any) -> Any:
    """The tree in types that no loop or checkpoint changes: none weak, and keys as a round's."""

    def fix(leaf: Any) -> Array:
        if is_key(leaf):
            return jr.wrap_key_data(jr.key_data(leaf), impl=HASHED)
        array = jnp.asarray(leaf)
        return array.astype(array.dtype) if array.weak_type else array

    return jax.tree.map(fix, tree)


def select_actions(
    agent: Agent,
    state: AgentState,
    obs: Array,
    first: Array,
    clock: Clock,
    key: Array,
    allowed: Array | None = None,
) -> tuple[Any, Array, Stats]:
    """Every actor's state, action and diagnostics."""

    def act(actor: Any, obs: Array, first: Array, key: Array, allowed: Any) -> Any:
        return agent.act(state.learner, actor, obs, first, clock, key, **mask_argument(allowed))

    keys = jr.split(key, agent.actors)
    actors, actions, stats = over_actors(act, state.actors, obs, first, keys, allowed)
    return actors, actions.astype(jnp.int32), _in_reward_units(agent, state.learner, stats)


def observe(
    agent: Agent, state: AgentState, transitions: Transition, clock: Clock, seed: ArrayLike
) -> tuple[AgentState, Stats]:
    """Records one transition per actor, and does the learning that is due."""
    now = clock.before // agent.actors
    learner = agent.record(state.learner, transitions, round_key(seed, "record", now))
    learner, stats = agent.learn(learner, state.actors, clock, round_key(seed, "learn", now))
    stats = summed(_in_reward_units(agent, learner, {"updates": 0, **stats}))
    return AgentState(learner, state.actors), stats


def greedy_step(
    agent: Agent, learner: Any, memory: list[Any], obs: Array, allowed: Array | None
) -> tuple[Any, Array]:
    """`agent.policy`. `memory` is empty, or has its last state and whether that episode goes on."""
    state = strongly_typed(agent.init_policy(learner))
    if memory:
        state = jax.tree.map(lambda old, new: jnp.where(memory[1], old, new), memory[0], state)
    return agent.policy(learner, state, obs, allowed)


def summed(stats: Any) -> Stats:
    return {name: jnp.sum(jnp.asarray(value), dtype=float) for name, value in stats.items()}


def _in_reward_units(agent: Agent, learner: Any, stats: Any) -> Stats:
    """The diagnostics, with those that are values as the task would pay them."""
    stats, unit = dict(stats), agent.value_unit(learner)
    if unit is None:
        return stats
    scaled = stats.keys() & _POWERS_OF_VALUE.keys()
    return stats | {name: stats[name] * unit ** _POWERS_OF_VALUE[name] for name in scaled}


def action_values(agent: Agent, learner: Any, obs: Array) -> tuple[Array, Array]:
    """`agent.values`, in the task's own units."""
    (mean, std), unit = agent.values(learner, obs), agent.value_unit(learner)
    return (mean, std) if unit is None else (mean * unit, std * unit)


def diagnose(agent: Agent, state: AgentState) -> tuple[Array, Stats]:
    """Whether the state is free of NaN, and the agent's costly diagnostics."""
    # A NaN in replay soon reaches the weights, and replay is most of the state.
    leaves = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, Replay))
    floats = filter(eqx.is_inexact_array, leaves)
    broken = jnp.array([jnp.isnan(leaf).any() for leaf in floats], bool).any()
    return ~broken, summed(_in_reward_units(agent, state.learner, agent.diagnose(state.learner)))


def averages(
    per_step: dict[str, Any], per_update: dict[str, Any], steps: int
) -> dict[str, tuple[float, float]]:
    """Pairs each summed diagnostic with the number of values in it."""
    updates = float(per_update["updates"])
    return {name: (float(total), steps) for name, total in per_step.items()} | {
        name: (float(total), updates) for name, total in per_update.items() if name != "updates"
    }


def shapes_of(tree: Any) -> tuple[Any, tuple]:
    """The tree's structure and the shapes of its leaves, in a form that can key a cache."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)
