"""The settings and schedule common to agents that learn from replay against a target network."""

import abc
import math
from typing import Any

import jax
import jax.numpy as jnp
import jax.random as jr
import optax
from jaxtyping import Array, PRNGKeyArray

from leadline.core.agent import Agent, Clock, Stats, Transition
from leadline.core.settings import setting
from leadline.errors import InputError
from leadline.parts.adam import adamw
from leadline.parts.control import when
from leadline.parts.networks import MLP, Activation, ConvNet, Torso, WeightInit
from leadline.parts.replay import Replay


class ReplayAgent(Agent):
    """Its learner is a named tuple with a field `replay`. Every period is in environment steps."""

    discount: float = setting(0.99, "Discount on future rewards.", ge=0, le=1)
    learning_rate: float = setting(1e-3, "Adam's step size.", gt=0)
    weight_decay: float = setting(0.0, "AdamW's weight decay.", ge=0)
    batch_size: int = setting(64, "Transitions in each gradient step.", ge=1)
    replay_capacity: int = setting(100_000, "Transitions kept in replay.", ge=1)
    learning_starts: int = setting(500, "Steps before the first gradient step.", ge=0)
    prefill_replay: bool = setting(False, "Fill replay, without learning, before the budget.")
    update_period: int = setting(4, "Steps per gradient step.", ge=1)
    target_period: int = setting(200, "Steps between copies to the target network.", ge=1)
    hidden_sizes: tuple[int, ...] = setting((64, 64), "Widths of the hidden layers.")
    activation: Activation = setting("relu", "relu, gelu, or glu (widths are after gating).")
    weight_init: WeightInit = setting(
        "uniform",
        "uniform (weights and biases in ±1/√fan-in), or lecun or truncated (normal, zero biases).",
    )
    network: type | None = setting(
        None, "Your own torso, as module:Class, in place of the hidden layers.", static=True
    )

    def __check_init__(self) -> None:
        for name in ("batch_size", "actors"):
            if getattr(self, name) > self.replay_capacity:
                raise InputError(
                    f"agent.{name}={getattr(self, name)} exceeds agent.replay_capacity="
                    f"{self.replay_capacity}. Lower {name} or raise replay_capacity."
                )
        if min(self.hidden_sizes, default=0) < 1:
            raise InputError(
                f"agent.hidden_sizes={list(self.hidden_sizes)} cannot be used: it needs one or "
                "more positive widths, such as 64,64."
            )

    @abc.abstractmethod
    def update(self, learner: Any, actors: Any, key: PRNGKeyArray) -> tuple[Any, Array, Array]:
        """Takes one gradient step. Returns the learner, the loss, and the batch's mean value."""

    @abc.abstractmethod
    def sync(self, learner: Any) -> Any:
        """Copies the online weights to the target."""

    @property
    def warmup_rounds(self) -> int:
        return self.replay_capacity // self.actors if self.prefill_replay else 0

    @property
    def first_learning_step(self) -> int:
        return max(self.learning_starts, 1)

    def new_torso(self, key: PRNGKeyArray) -> Torso:
        shape = self.task.observations.shape
        if self.network is not None:
            return self.network(shape, key)
        layers = (self.hidden_sizes, self.activation, self.weight_init, key)
        if len(shape) == 3:
            return ConvNet(shape, *layers)
        return MLP(math.prod(shape), *layers)

    def blank(self) -> Transition:
        """A transition of zeros, from which replay takes its shapes and types."""
        obs = self.task.observations.blank()
        return Transition(obs, jnp.int32(0), jnp.zeros(()), obs, jnp.array(False))

    def new_replay(self) -> Replay:
        return Replay.empty(self.blank(), self.replay_capacity)

    def optimiser(self) -> optax.GradientTransformation:
        return adamw(self.learning_rate, self.weight_decay)

    def descend(self, weights: Any, moments: Any, gradient: Any) -> tuple[Any, Any]:
        """One step of the optimiser. Returns the new weights and moments."""
        step, moments = self.optimiser().update(gradient, moments, weights)
        return optax.apply_updates(weights, step), moments

    def due(self, clock: Clock, period: int) -> Array:
        """How many times something with this period falls due, once learning has started."""
        return jnp.where(clock.after >= self.first_learning_step, clock.completes(period), 0)

    def record(self, learner: Any, transitions: Transition, key: PRNGKeyArray) -> Any:
        return learner._replace(replay=learner.replay.add(transitions))

    def learn(
        self, learner: Any, actors: Any, clock: Clock, key: PRNGKeyArray
    ) -> tuple[Any, Stats]:
        def step(index: Array, carry: tuple[Any, Array, Array]) -> tuple[Any, Array, Array]:
            learner, losses, values = carry
            learner, loss, value = self.update(learner, actors, jr.fold_in(key, index))
            return learner, losses + loss, values + value

        updates, zero = self.due(clock, self.update_period), jnp.zeros(())
        learner, losses, values = jax.lax.fori_loop(0, updates, step, (learner, zero, zero))
        learner = when(self.due(clock, self.target_period) > 0, self.sync, learner)
        return learner, {"updates": updates, "loss": losses, "q_replay": values}
