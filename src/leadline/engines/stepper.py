"""One agent with one actor, driven a step at a time from Python.

A compiled call costs microseconds for each array that it takes, and tens to return. So the state
travels as a bundle, and a transition waits to be learnt from in the same call as the next action.
"""

import functools
import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from leadline.core.agent import Agent
from leadline.core.keys import round_key
from leadline.core.transition import Transition
from leadline.engines import checks, rounds
from leadline.engines.bundles import Bundle, Bundling
from leadline.engines.compiling import compiled, copied, own_cpu
from leadline.engines.job import Arrays
from leadline.engines.rounds import AgentState
from leadline.engines.trees import flatten, unflatten
from leadline.parts.control import when


class _Words(NamedTuple):
    """A call's first words: what to do, the clock, any transition. Its action and masks follow."""

    learns: Any
    acts: Any
    redraws: Any
    first: Any
    round: Any
    calls: Any
    learnt: Any
    progress: Any
    reward: Any
    terminated: Any
    truncated: Any


class _State(NamedTuple):
    numbers: Any
    seed: Any
    agent: AgentState


def _begin(shape: Agent, task: Any, numbers: Agent, seed: Array) -> _State:
    agent = rounds.join_settings(numbers, shape, task)
    return _State(numbers, seed, rounds.new_agent_state(agent, seed))


def _step(
    shape: Agent, task: Any, bundling: Bundling, bundle: Bundle, shown: Array, words: Array
) -> tuple[Bundle, Array]:
    """`shown` holds a transition's two observations, and then the one to act on."""
    numbers, seed, state = bundling.unpack(bundle)
    agent, count = rounds.join_settings(numbers, shape, task), len(_Words._fields)
    call = _Words(*words[:count])
    action, masks = jnp.split(words[count:], [math.prod(task.action_shape)])
    next_allowed, allowed = masks.reshape(2, 1, *task.mask_shape) > 0 if task.masked else [None] * 2

    def learn(state: AgentState) -> AgentState:
        clock = rounds.clock_at(call.round - 1, 1, call.learnt.view(jnp.float32))
        ending = (call.terminated > 0)[None], (call.truncated > 0)[None]
        taken, reward = action.reshape(1, *task.action_shape), call.reward.view(jnp.float32)[None]
        seen = Transition(shown[:1], taken, reward, shown[1:2], *ending, None, next_allowed)
        return rounds.observe(agent, state, seen, clock, seed)[0]

    def redraw(_: Any) -> Any:
        return rounds.new_actors(agent, state.learner, round_key(seed, "redraw", call.calls))

    state = when(call.learns, learn, state)
    state = state._replace(actors=when(call.redraws, redraw, state.actors))
    clock = rounds.clock_at(call.round, 1, call.progress.view(jnp.float32))
    key, first = round_key(seed, "act", call.calls), (call.first > 0)[None]
    actors, chosen, _ = rounds.select_actions(agent, state, shown[2:], first, clock, key, allowed)
    actors = jax.tree.map(lambda a, b: jnp.where(call.acts, a, b), actors, state.actors)
    return bundling.pack(_State(numbers, seed, AgentState(state.learner, actors))), chosen[0]


def _reading(function: Any) -> Any:
    def read(shape: Agent, task: Any, bundling: Bundling, bundle: Bundle, *rest: Any) -> Any:
        numbers, _, state = bundling.unpack(bundle)
        return function(rounds.join_settings(numbers, shape, task), state, *rest)

    return read


@_reading
def _greedy(agent: Agent, state: AgentState, memory: Any, obs: Array, allowed: Any) -> Any:
    """For a batch. The values show whether the agent has diverged."""

    def for_one(obs: Array, memory: Any, allowed: Any) -> Any:
        values = agent.values(state.learner, obs)[0]
        return rounds.greedy_step(agent, state.learner, memory, obs, allowed), values

    return rounds.over_actors(for_one, obs, memory, allowed)


_values = _reading(lambda agent, state, obs: rounds.action_values(agent, state.learner, obs))
_is_finite = _reading(lambda agent, state: rounds.diagnose(agent, state)[0])


class Stepper:
    """Holds an agent's state. `round` counts calls to `observe`, and is negative in a warm-up."""

    def __init__(self, agent: Agent, seed: int, saved: Arrays | None = None) -> None:
        """Starts afresh, or from what `save` returned."""
        (numbers, shape), self._task = rounds.split_settings(agent), agent.task
        first = shape, agent.task, numbers, np.uint32(seed)
        self.round, self._calls = -agent.warmup_rounds, 0
        if saved is None:
            like = state = compiled(_begin, *first, device=own_cpu())(*first)
        else:
            like = eqx.filter_eval_shape(_begin, *first)
            state = _State(numbers, first[-1], unflatten(like.agent, saved))
            self.round, self._calls = saved["counters"].tolist()
        self._bundling = Bundling.of(like)
        self._fixed, self._readers = (shape, agent.task, self._bundling), dict[Any, Any]()
        self._bundle = copied(self._bundling.pack(state), own_cpu())
        blank = jax.eval_shape(agent.task.observations.blank)
        self._shown = np.zeros((3, *blank.shape), blank.dtype)
        count, dimensions = len(_Words._fields), math.prod(agent.task.action_shape)
        masks = 2 * dimensions * agent.task.actions * agent.task.masked
        self._words = np.zeros(count + dimensions + masks, np.int32)
        _, self._action, flags = np.split(self._words, [count, count + dimensions])
        self._masks = flags.reshape(-1, *agent.task.mask_shape)
        self._floats, self._at = self._words.view(np.float32), _Words(*range(len(_Words._fields)))

    @functools.cached_property
    def _step(self) -> Any:
        """A service that only acts greedily never compiles this."""
        arguments = *self._fixed, self._bundle, self._shown, self._words
        return compiled(_step, *arguments, donate=3, device=own_cpu()).on_arrays

    def _call(self, acts: bool) -> np.ndarray:
        words, at = self._words, self._at
        # The clock has 32 bits, so far beyond any schedule it goes round.
        now = min(self.round, 2**29 + (self.round - 2**29) % 2**30)
        words[at.acts], words[at.round], words[at.calls] = acts, now, self._calls % 2**31
        self._bundle, action = self._step([], [], [], self._bundle, [self._shown], [words])
        chosen = np.asarray(action)  # Until it is known, the program may still read its inputs.
        words[at.learns] = words[at.redraws] = 0
        return chosen

    def _catch_up(self) -> None:
        if self._words[self._at.learns]:
            self._call(acts=False)

    def act(
        self, obs: np.ndarray, first: bool, progress: float, allowed: Any, redraw: bool = False
    ) -> Any:
        """With `redraw`, the actor first gets a new state."""
        words, at = self._words, self._at
        self._shown[2], self._floats[at.progress] = obs, progress
        words[at.first], words[at.redraws] = first, redraw
        if allowed is not None:
            self._masks[1] = allowed
        chosen = self._call(acts=True)
        self._calls += 1
        for action in chosen.ravel().tolist():
            if not 0 <= action < self._task.actions:
                raise checks.action_error(action, self._task.actions)
        return chosen.tolist()

    def observe(self, seen: Transition, progress: float) -> None:
        """Takes one transition, whose fields have no axis over actors."""
        self._catch_up()
        words, at = self._words, self._at
        self._shown[0], self._shown[1] = seen.obs, seen.next_obs
        self._floats[at.learnt], self._floats[at.reward] = progress, seen.reward
        words[at.learns], self._action[:] = 1, seen.action
        words[at.terminated], words[at.truncated] = seen.terminated, seen.truncated
        if seen.next_allowed is not None:
            self._masks[0] = seen.next_allowed
        self.round += 1

    def _read(self, function: Any, *arguments: Any, width: int = 1) -> Any:
        self._catch_up()
        if (form := (function, width, jax.tree.structure(arguments))) not in self._readers:
            self._readers[form] = compiled(
                function, *self._fixed, self._bundle, *arguments, device=own_cpu()
            )
        arrays = map(jax.tree.leaves, arguments)
        return self._readers[form].on_arrays([], [], [], self._bundle, *arrays)

    def values(self, obs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, std = self._read(_values, np.asarray(obs, self._shown.dtype))
        return np.array(mean), np.array(std)

    def greedy(self, memory: list[Any], obs: list[Any], masks: list[Any]) -> tuple[Any, np.ndarray]:
        """A batch's greedy actions and values. It has a mask for each observation, or none.

        `memory` is empty, or keeps the policy's states and a flag for each episode that goes on.
        """
        count = len(obs)
        width = 1 << (count - 1).bit_length()  # Few sizes then need compiling.
        last = memory[1] if memory and len(memory[1]) == count else None
        shown, allowed, going = (
            None if rows is None else np.array([*rows, *[rows[0]] * (width - count)], kind)
            for rows, kind in ((obs, self._shown.dtype), (masks or None, bool), (last, bool))
        )
        kept = [] if going is None else [memory[0], going]
        (state, actions), values = self._read(_greedy, kept, shown, allowed, width=width)
        memory[:] = [state, np.ones(count, bool)] if jax.tree.leaves(state) else []
        return np.asarray(actions)[:count], np.asarray(values)[:count]

    def is_finite(self) -> bool:
        return bool(self._read(_is_finite))

    def save(self) -> Arrays:
        self._catch_up()
        state = self._bundling.unpack([np.array(self._bundle[0]), *self._bundle[1:]])
        return flatten(state.agent) | {"counters": np.array([self.round, self._calls])}
