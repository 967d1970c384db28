"""Both kinds of environment as a compiled loop steps them: every actor's copy at once."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from leadline.core.environment import Environment, Simulator, Step
from leadline.core.task import Task
from leadline.engines import checks, rounds
from leadline.engines.compiling import copied, default_device
from leadline.native import relay


class Position(NamedTuple):
    """Where each actor stands. `first` says whether `obs` begins an episode."""

    state: Any
    obs: Any
    first: Any
    allowed: Any


class JaxEnv(eqx.Module):
    """An environment written in JAX. Its masks are used if `masked`."""

    env: Environment
    masked: bool

    @property
    def task(self) -> Task:
        return dataclasses.replace(self.env.task, masked=self.masked)

    def layout(self, key: PRNGKeyArray) -> Any:
        return self.env.layout(key)

    def reset(self, layout: Any, actors: int, key: PRNGKeyArray) -> Position:
        def reset_one(key: Array) -> tuple[Any, Array, Any]:
            return checks.checked_reset(self.env, self.env.reset(layout, key), self.masked)

        state, obs, allowed = rounds.over_actors(reset_one, jr.split(key, actors))
        return rounds.strongly_typed(Position(state, obs, jnp.ones(actors, bool), allowed))

    def step(
        self, layout: Any, at: Position, actions: Array, key: PRNGKeyArray
    ) -> tuple[Position, Any, Array]:
        """The next position, what the actions led to, and which actors really took a step."""

        def step_one(state: Any, action: Array, key: Array) -> tuple[Any, Step]:
            state, step = self.env.step(layout, state, action, key)
            return state, checks.checked_step(self.env, step, self.masked)

        state, step = rounds.over_actors(step_one, at.state, actions, jr.split(key, len(actions)))
        real = jnp.ones(len(actions), bool)
        return Position(state, step.obs, ~real, step.action_mask), step, real

    def restart(self, layout: Any, at: Position, over: Array, key: PRNGKeyArray) -> Position:
        """Begins new episodes where the old ones are `over`."""

        def pick(over: Array, fresh: Position, old: Position) -> Position:
            return jax.tree.map(lambda a, b: jnp.where(over, a, b), fresh, old)

        return rounds.over_actors(pick, over, self.reset(layout, len(over), key), at)


class PythonEnv(eqx.Module):
    """A simulator, which a `Relay` at `address` steps. It restarts its own episodes.

    If it `skips`, an actor may spend a call on a reset.
    """

    task: Task
    actors: int
    skips: bool
    address: Any = None

    def connected(self) -> tuple["PythonEnv", relay.Relay]:
        actions = jax.ShapeDtypeStruct((self.actors, *self.task.action_shape), np.int32)
        line = relay.Relay(actions, self._answers)
        return dataclasses.replace(self, address=line.address), line

    @property
    def _answers(self) -> list[Any]:
        """As `simulation.answerer` lays them out."""
        blank = jax.eval_shape(self.task.observations.blank)
        each = [(blank.shape, blank.dtype)] * 2 + [((), np.float32)] + [((), np.bool_)] * 5
        each += [(self.task.mask_shape, np.bool_)] * 2 * self.task.masked
        return [jax.ShapeDtypeStruct((self.actors, *shape), dtype) for shape, dtype in each]

    @property
    def position_shape(self) -> Position:
        obs, *_, first = self._answers[:8]
        return Position(None, obs, first, self._answers[-1] if self.task.masked else None)

    def start(self, simulator: Simulator, obs: np.ndarray) -> Position:
        """Where a simulator stands that has just started with these observations."""
        obs = np.asarray(obs, self.position_shape.obs.dtype)
        allowed = simulator.allowed() if self.task.masked else None
        return Position(None, obs, np.ones(self.actors, bool), allowed)

    def layout(self, key: PRNGKeyArray) -> None:
        return None

    def step(
        self, layout: None, at: Position, actions: Array, key: PRNGKeyArray
    ) -> tuple[Position, Any, Array]:
        obs, *answers = relay.ask(self.address, actions, self._answers)
        *outcome, real, first = answers[:7]
        next_allowed, allowed = answers[7:] or (None, None)
        step = Step(*outcome, action_mask=next_allowed)  # type: ignore[misc, arg-type]
        real = real if self.skips else jnp.ones_like(real)
        return Position(None, obs, first, allowed), step, real

    def restart(self, layout: None, at: Position, over: Array, key: PRNGKeyArray) -> Position:
        return at


Env = JaxEnv | PythonEnv


def stepped(env: Any, task: Task, actors: int) -> Env:
    """Either kind of environment, for an agent with this task and so many actors."""
    if isinstance(env, Environment):
        return copied(JaxEnv(env, task.masked), default_device())
    return PythonEnv(task, actors, skips=env.actors == 1 or not env.in_lockstep)
