"""One agent, driven a round at a time from Python.

At these sizes each call into NumPy is a noticeable share of a step, so lists and `struct` stand in.
"""

import operator
import struct

import jax
import jax.numpy as jnp
import numpy as np

from leadline.core.agent import Agent
from leadline.core.transition import Transition
from leadline.engines import rounds
from leadline.engines.host import program
from leadline.engines.host.bundles import Bundle
from leadline.engines.host.program import State
from leadline.engines.job import Arrays
from leadline.engines.rounds import AgentState
from leadline.engines.trees import flatten, unflatten


class Stepper:
    """Holds an agent's state. `round` counts calls to `observe`, and is negative in a warm-up."""

    def __init__(self, agent: Agent, seed: int) -> None:
        self._numbers, shape = rounds.split_settings(agent)
        self._seed, self._count, self._periods = seed, agent.actors, agent.learning_periods
        self._actions = agent.task.actions
        shapes = rounds.shapes_of(self._numbers)
        with jax.default_matmul_precision("float32"):  # A GPU would otherwise keep ten bits.
            self._program = program.compile_program(shape, agent.task, *shapes)
        self._observations, self._scalars = program.new_queue(shape, agent.task)
        self._header = program.new_header(shape, agent.task)
        self._header_layout = f"iif{agent.actors}i"
        self._scalars_layout = f"if{3 * agent.actors}i{agent.actors}f"
        self._per_step = [0.0] * len(self._program.per_step_names)
        self._queued = self._decisions = self._calls = 0
        self.round = -agent.warmup_rounds

    def begin(self, saved: Arrays | None = None) -> None:
        """Starts afresh, or from what `save` returned."""
        bundle, self._actors = self._program.begin(self._numbers, np.uint32(self._seed))
        self._hold(bundle)
        if saved is not None:
            agent_state = unflatten(self._program.state_shape, saved)
            self._replace(self._state()._replace(learner=agent_state.learner))
            self._actors = [jnp.array(leaf) for leaf in jax.tree.leaves(agent_state.actors)]
            self.round, self._calls = saved["counters"].tolist()

    def save(self) -> Arrays:
        actors = jax.tree.unflatten(
            jax.tree.structure(self._program.state_shape.actors), self._actors
        )
        agent_state = AgentState(self._state().learner, actors)
        return flatten(agent_state) | {"counters": np.array([self.round, self._calls])}

    def act(
        self, obs: np.ndarray, first: np.ndarray, progress: float, allowed: np.ndarray | None = None
    ) -> np.ndarray:
        header = self.round, self._calls % 2**31, progress, *first.tolist()
        struct.pack_into(self._header_layout, self._header.data, 0, *header)
        if allowed is not None:
            self._header[3 + self._count :] = allowed.ravel()
        packed, *self._actors = self._program.act(obs, self._header, *self._read, *self._actors)
        output = np.asarray(packed).tolist()
        self._per_step = list(map(operator.add, self._per_step, output[self._count :]))
        self._decisions += self._count
        self._calls += 1
        actions = output[: self._count]
        if min(actions) < 0 or max(actions) >= self._actions:
            raise rounds.stray_action(
                int(min(actions) if min(actions) < 0 else max(actions)), self._actions
            )
        return np.array(actions, np.int32)

    def observe(self, seen: Transition, progress: float) -> None:
        """Takes one transition per actor. The learner sees it before it could make a difference."""
        slot = self._queued
        self._observations[slot, 0], self._observations[slot, 1] = seen.obs, seen.next_obs
        flags = *seen.terminated.tolist(), *seen.truncated.tolist()
        scalars = *seen.action.tolist(), *flags, *seen.reward.tolist()
        struct.pack_into(
            self._scalars_layout, self._scalars[slot].data, 0, self.round, progress, *scalars
        )
        if seen.next_allowed is not None:
            self._scalars[slot, 2 + 4 * self._count :] = seen.next_allowed.ravel()
        self._queued += 1
        self.round += 1
        due = any(self.round * self._count % period < self._count for period in self._periods)
        if due or self._queued == len(self._observations):
            self._flush()

    def redraw(self) -> None:
        """Gives each actor a new hypothesis."""
        self._flush()
        self._actors = self._program.redraw(self._bundle, np.int32(self._calls % 2**31))

    def drain(self) -> tuple[int, dict[str, tuple[float, float]]]:
        """The gradient steps taken, and the diagnostics summed, since the last call."""
        state = self._state()
        per_step = dict(zip(self._program.per_step_names, self._per_step, strict=True))
        sums = rounds.averages(per_step, state.per_update, self._decisions)
        self._per_step, self._decisions = [0.0] * len(per_step), 0
        self._replace(state._replace(per_update=jax.tree.map(np.zeros_like, state.per_update)))
        return int(state.per_update["updates"]), sums

    def values(self, obs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, std = self._program.values(self._bundle, obs)
        return np.array(mean), np.array(std)

    def diagnose(self) -> tuple[bool, dict[str, float]]:
        self._flush()
        finite, stats = self._program.diagnose(self._bundle, self._actors)
        return bool(finite), {name: float(value) for name, value in stats.items()}

    def _flush(self) -> None:
        if self._queued:
            self._scalars[-1, 0], self._queued = self._queued, 0
            # JAX may still be reading its inputs after the call returns, so it gets copies.
            queued = self._observations.copy(), self._scalars.copy()
            self._hold(self._program.observe(self._bundle, self._actors, *queued))

    def _hold(self, bundle: Bundle) -> None:
        self._bundle, self._read = bundle, [bundle[i] for i in self._program.read_in_acting]

    def _state(self) -> State:
        self._flush()
        return self._program.bundling.unpack([np.array(self._bundle[0]), *self._bundle[1:]])

    def _replace(self, state: State) -> None:
        bundle = self._program.bundling.pack(state)
        # `observe` writes over its arrays, so they must not share memory with the caller's.
        self._hold([jnp.array(x) if isinstance(x, np.ndarray) else x for x in bundle])
