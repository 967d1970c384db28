"""The contract of an agent."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jaxtyping import Array

from leadline.config.building import build_agent, split_by_owner
from leadline.config.setups import Builder
from leadline.config.study_file import flattened
from leadline.core.agent import Agent
from leadline.core.keys import round_key
from leadline.core.task import Dense, OneHot, Task
from leadline.core.transition import Transition
from leadline.engines import rounds
from leadline.engines.rounds import AgentState
from leadline.errors import InputError, unknown
from leadline.testing.checks import require, require_pure, require_same_shapes

_STATES = 5
_MASKED_ROUNDS = 200
_OBSERVATIONS: dict[str, OneHot | Dense] = {"one-hot": OneHot(_STATES), "dense": Dense((_STATES,))}

# State 3 pays 1 and state 4 nothing. In the other three, one action pays 0.25 and terminates. The
# other pays nothing and shows state 3, as it truncates, terminates or lets the episode go on.
_REWARD = np.array([[0, 0.25], [0, 0.25], [0.25, 0], [1, 1], [0, 0]], np.float32)
_SUCCESSOR = np.array([[3, 4], [3, 4], [4, 3], [4, 4], [4, 4]])
_TERMINATED = np.array([[0, 1], [1, 1], [1, 0], [1, 1], [1, 1]], bool)
_TRUNCATED = np.array([[1, 0], [0, 0], [0, 0], [0, 0], [0, 0]], bool)
_LESSONS = {
    1: (1, "did not learn that nothing follows a termination"),
    2: (1, "did not learn to wait one step for a larger reward"),
    0: (0, "did not learn to bootstrap after a truncation"),
}


def check_agent(
    agent: str | type,
    settings: Mapping[str, Any] | None = None,
    *,
    observations: str | Sequence[str] = ("one-hot", "dense"),
    steps: int = 5000,
    learns: bool = True,
) -> None:
    """Raises an `AssertionError` that names the first rule that the agent breaks.

    For each kind of `observations`, the agent watches so many `steps` of random play on a task of
    five states. If it `learns`, its values must then favour the right actions, which takes a
    discount above 0.25. If its `act` takes `allowed`, it must also keep to a mask.
    """
    cls = Builder.agent_class(agent)
    values, _ = split_by_owner(flattened(settings or {}), cls, None)
    kinds = [observations] if isinstance(observations, str) else list(observations)
    for kind in kinds:
        if kind not in _OBSERVATIONS:
            raise unknown("kind of observations", kind, _OBSERVATIONS)
        try:
            _check(build_agent(cls, values, Task(_OBSERVATIONS[kind], actions=2)), steps, learns)
        except Exception as error:
            error.add_note(f"{cls.__name__} was given {kind} observations. See `observations`.")
            raise
    for kind in kinds[:1]:
        with contextlib.suppress(InputError):  # An agent may refuse masks.
            _check_masks(build_agent(cls, values, Task(_OBSERVATIONS[kind], 2, masked=True)))


def _check_masks(agent: Agent) -> None:
    def act(now: Array, state: AgentState) -> Array:
        only = jnp.full(agent.actors, now % 2)
        obs, first = _shown(agent, jnp.full(agent.actors, now % _STATES)), only >= 0
        clock = rounds.clock_at(now, agent.actors, now / _MASKED_ROUNDS)
        key, allowed = round_key(0, "act", now), jax.nn.one_hot(only, 2, dtype=bool)
        return rounds.select_actions(agent, state, obs, first, clock, key, allowed)[1] == only

    def obeys() -> Array:
        state = rounds.new_agent_state(agent, 0)
        return jax.lax.map(lambda now: act(now, state), jnp.arange(_MASKED_ROUNDS)).all()

    require(jax.jit(obeys)(), "`act` chose an action that `allowed` forbade.")


def _check(agent: Agent, steps: int, learns: bool) -> None:
    numbers, shape = rounds.split_settings(agent)
    count = max(steps // agent.actors, 1)

    def train(numbers: Agent) -> tuple[Array, tuple[Array, Array], Array]:
        traced = rounds.join_settings(numbers, shape, agent.task)
        state, first = rounds.new_agent_state(traced, 0), jnp.ones(agent.actors, bool)
        carry, actions = jax.lax.scan(
            lambda carry, now: _round(traced, *carry, now, count), (state, first), jnp.arange(count)
        )
        finite, _ = rounds.diagnose(traced, carry[0])
        shown = _shown(traced, jnp.arange(_STATES))
        return actions, jax.vmap(lambda obs: traced.values(carry[0].learner, obs))(shown), finite

    require_pure(lambda: train(jax.tree.map(jnp.asarray, numbers)), "The agent")
    actions, (mean, std), finite = jax.device_get(jax.jit(train)(numbers))
    require(np.isin(actions, (0, 1)).all(), f"`act` chose among {np.unique(actions)}, not 0 and 1.")
    require(
        mean.shape == std.shape == (_STATES, 2), "`values` must give two arrays over the actions."
    )
    require(finite and np.isfinite([mean, std]).all(), "The agent's numbers stopped being finite.")
    require((std >= 0).all(), "`values` gave a negative standard deviation.")
    for state, (best, fault) in _LESSONS.items() if learns else ():
        right = mean[state, best] > mean[state, 1 - best]
        require(right, f"The agent {fault}: its values there are {mean[state]}.")


def _shown(agent: Agent, states: Array) -> Array:
    return (
        states if isinstance(agent.task.observations, OneHot) else jax.nn.one_hot(states, _STATES)
    )


def _round(
    agent: Agent, state: AgentState, first: Array, now: Array, count: int
) -> tuple[tuple[AgentState, Array], Array]:
    """The agent acts, and then sees what came of a random action."""
    start_key, action_key = jr.split(round_key(0, "step", now))
    states = jnp.where(first, jr.randint(start_key, first.shape, 0, _STATES), 3)
    taken = jr.randint(action_key, first.shape, 0, 2)
    obs, clock = _shown(agent, states), rounds.clock_at(now, agent.actors, now / count)
    act_key = round_key(0, "act", now)
    actors, actions, _ = rounds.select_actions(agent, state, obs, first, clock, act_key)
    require(actions.shape == first.shape, "`act` must return one action, as a scalar.")

    tables = _REWARD, _SUCCESSOR, _TERMINATED, _TRUNCATED
    reward, successors, *ending = (jnp.asarray(table)[states, taken] for table in tables)
    seen = Transition(obs, taken, reward, _shown(agent, successors), *ending)
    after, _ = rounds.observe(agent, AgentState(state.learner, actors), seen, clock, 0)
    require_same_shapes(state, after, "The agent's state")
    return (after, seen.ended), actions
