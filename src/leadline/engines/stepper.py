"""One agent, driven a round at a time from Python."""

import struct
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from leadline.core.agent import Agent, Transition
from leadline.engines import rounds
from leadline.engines import stepper_program as program
from leadline.engines.job import Arrays
from leadline.engines.stepper_program import ACTION, PROGRESS, REWARD, ROUND, TERMINATED, State
from leadline.engines.trees import flatten, unflatten


def _bits(number: float) -> int:
    """The 32-bit integer whose bits are those of a float32."""
    return struct.unpack("i", struct.pack("f", number))[0]


class Stepper:
    """Holds an agent's state. `round` counts calls to `absorb`, and is negative in a warm-up."""

    def __init__(self, agent: Agent, seed: int) -> None:
        self._numbers, shape = rounds.split_settings(agent)
        self._seed, self._actors, self._periods = seed, agent.actors, agent.learning_periods
        self._program = program.compile_program(shape, agent.task, *rounds.shapes_of(self._numbers))
        self._inbox, self._unread = program.new_inbox(shape, agent.task), 0
        self._per_step = np.zeros(len(self._program.per_step_names))
        self._decisions = self._calls = 0
        self.round = -agent.warmup_rounds

    def begin(self, saved: Arrays | None = None) -> None:
        """Starts afresh, or from what `save` returned."""
        self._leaves = self._program.begin(self._numbers, np.uint32(self._seed))
        if saved is not None:
            mind = jax.tree.map(jnp.array, unflatten(self._program.state_shape.mind, saved))
            self._leaves = jax.tree.leaves(self._state()._replace(mind=mind))
            self.round, self._calls = saved["counters"].tolist()

    def save(self) -> Arrays:
        return flatten(self._state().mind) | {"counters": np.array([self.round, self._calls])}

    def act(self, obs: np.ndarray, first: np.ndarray, progress: float) -> np.ndarray:
        header = np.array(
            [self.round, self._calls % 2**31, _bits(progress), *first.tolist()], np.int32
        )
        needed = [self._leaves[index] for index in self._program.acting_leaves]
        self._leaves[self._program.actor_leaves], packed = self._program.act(obs, header, *needed)
        output = np.asarray(packed)
        self._per_step += output[self._actors :]
        self._decisions += self._actors
        self._calls += 1
        return output[: self._actors].astype(np.int32)

    def absorb(self, seen: Transition, progress: float) -> None:
        """Takes one transition per actor. The learner sees it before it could make a difference."""
        observations, facts = (
            self._inbox.observations[self._unread],
            self._inbox.facts[self._unread],
        )
        observations[0], observations[1] = seen.obs, seen.next_obs
        facts[:, ROUND], facts[:, ACTION], facts[:, TERMINATED] = (
            self.round,
            seen.action,
            seen.terminated,
        )
        floats = facts.view(np.float32)
        floats[:, REWARD], floats[:, PROGRESS] = seen.reward, progress
        self._unread += 1
        self.round += 1
        due = any(self.round * self._actors % period < self._actors for period in self._periods)
        if due or self._unread == len(self._inbox.facts):
            self._deliver()

    def drain(self) -> tuple[int, dict[str, tuple[float, float]]]:
        """The gradient steps taken, and the diagnostics summed, since the last call."""
        state = self._state()
        per_step = dict(zip(self._program.per_step_names, self._per_step, strict=True))
        sums = rounds.averages(per_step, state.per_update, self._decisions)
        self._per_step[...], self._decisions = 0, 0
        zeros = jax.tree.map(lambda x: jnp.array(np.zeros((), x.dtype)), state.per_update)
        self._leaves = jax.tree.leaves(state._replace(per_update=zeros))
        return int(state.per_update["updates"]), sums

    def values(self, obs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, std = self._program.values(self._leaves, obs)
        return np.array(mean), np.array(std)

    def examine(self) -> tuple[bool, dict[str, float]]:
        self._deliver()
        finite, stats = self._program.examine(self._leaves)
        return bool(finite), {name: float(value) for name, value in stats.items()}

    def _deliver(self) -> None:
        if self._unread:
            # JAX may still be reading its inputs after the call returns, so it gets copies.
            inbox: Any = map(np.copy, self._inbox)
            self._leaves = self._program.absorb(self._leaves, *inbox, np.int32(self._unread))
            self._unread = 0

    def _state(self) -> State:
        self._deliver()
        return jax.tree.unflatten(jax.tree.structure(self._program.state_shape), self._leaves)
