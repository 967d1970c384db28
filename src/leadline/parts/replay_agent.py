"""Agents that learn from replay, by gradient steps toward a target network's values."""

import functools
import math
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from leadline.core.agent import Agent, Allowed, Clock, Stats, mask_argument
from leadline.core.settings import setting
from leadline.core.task import Dense, Observations, Rows
from leadline.core.transition import Transition
from leadline.errors import InputError
from leadline.parts.control import when
from leadline.parts.learner import LearnerState
from leadline.parts.networks import Architecture, QNetwork
from leadline.parts.normalisers import (
    SURVEYED_OBSERVATIONS,
    SURVEYED_REWARDS,
    VALUE_LIMIT,
    Returns,
    Spread,
)
from leadline.parts.optimiser import adamw, gradient_step
from leadline.parts.replay import Replay
from leadline.parts.shocks import Shocks
from leadline.parts.td import Batch, greedy_value, n_step_batch, td_target, value_of
from leadline.parts.torsos import Activation, Torso, WeightInit

_SURVEY_PERIOD = 256


class ReplayAgent(Agent):
    """Q-learning from replay. Every period is in environment steps.

    A subclass writes `act`, and replaces what is particular to it: its network (`init` and
    `values`), what it bootstraps from (`next_value`), and its `loss`.
    """

    # The settings that `final_rate_share` lowers.
    learning_rates: ClassVar[tuple[str, ...]] = ("learning_rate",)
    takes_action_shapes: ClassVar[bool] = False

    discount: float = setting(0.99, "Discount on future rewards.", ge=0, le=1)
    n_step: int = setting(1, "Steps of reward in each target.", ge=1, le=100)
    learning_rate: float = setting(1e-3, "Adam's step size.", gt=0)
    weight_decay: float = setting(0.0, "AdamW's weight decay.", ge=0)
    batch_size: int = setting(64, "Transitions in each gradient step.", ge=1)
    replay_capacity: int = setting(100_000, "Transitions kept in replay.", ge=1)
    recency: float = setting(
        1.0, "How much replay favours new transitions; 1 is uniform.", static=True, ge=1
    )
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
    embedding_size: int = setting(
        0, "Numbers that stand for each cell of a MiniGrid view. 0 leaves them one-hot.", ge=0
    )
    network: type | None = setting(
        None, "Your own torso, as module:Class, in place of the hidden layers.", static=True
    )
    normalise_observations: bool = setting(
        False, "Centre each feature on its median, and divide it by its spread."
    )
    normalise_rewards: bool = setting(False, "Scale rewards so that returns reach about 5.")
    layer_norm: bool = setting(False, "LayerNorm before each activation.")
    target_rate: float = setting(
        0.0,
        "Share of the way that the target moves at each gradient step, in place of target_period.",
        static=True,
        ge=0,
        le=1,
    )
    final_rate_share: float = setting(
        1.0,
        "Share of the learning rate that is left, after a linear fall, when the budget ends.",
        static=True,
        ge=0,
        le=1,
    )
    max_gradient_norm: float = setting(
        0.0, "Clips the gradient's norm. 0 is never.", static=True, ge=0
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
        if self.task.action_shape and not self.takes_action_shapes:
            raise InputError(
                f"{type(self).__name__} makes one choice at a time, but this task's actions have "
                f"{math.prod(self.task.action_shape)} dimensions. Use scout-dqn or dqn."
            )

    @property
    def observations(self) -> Observations:
        """What its networks see, and replay holds."""
        return self.task.observations

    @property
    def scales_observations(self) -> bool:
        """Categories have no scale to find."""
        return self.normalise_observations and isinstance(self.observations, Dense | Rows)

    @property
    def architecture(self) -> Architecture:
        layers = self.hidden_sizes, self.activation, self.weight_init, self.layer_norm
        return Architecture(*layers, self.scales_observations, self.network, self.embedding_size)

    @property
    def warmup_rounds(self) -> int:
        return self.replay_capacity // self.actors if self.prefill_replay else 0

    @property
    def first_learning_step(self) -> int:
        return max(self.learning_starts, 1)

    def new_torso(self, key: PRNGKeyArray) -> Torso:
        return self.architecture.torso(self.observations, key)

    def new_network(self, key: PRNGKeyArray, outputs: int | None = None) -> QNetwork:
        """A torso with a linear head: by default, one output for each action."""
        torso_key, head_key = jr.split(key)
        torso, outputs = self.new_torso(torso_key), outputs or math.prod(self.task.mask_shape)
        return self.architecture.with_head(torso, self.observations, outputs, head_key)

    def new_replay(self, extras: Any = None) -> Replay:
        """`extras` is an example of what `record` will store with each transition."""
        obs, no = self.observations.blank(), jnp.array(False)
        allowed = jnp.ones(self.task.mask_shape, bool) if self.task.masked else None
        action = jnp.zeros(self.task.action_shape, jnp.int32)
        blank = Transition(obs, action, jnp.zeros(()), obs, no, no, extras, allowed)
        return Replay.of_transitions(blank, self.replay_rows or self.replay_capacity, self.actors)

    def new_learner(self, online: Any, **fields: Any) -> LearnerState:
        """`fields` add to the usual ones, or take the place of `target` or `replay`."""
        usual = {"target": online, "opt_state": self.optimiser().init(online)}
        if self.scales_observations:
            usual["spread"] = Spread.empty(self.observations.shape)
        if self.normalise_rewards:
            usual |= {"returns": Returns.empty(), "shocks": Shocks.none()}
        return LearnerState(online=online, **usual | {"replay": self.new_replay()} | fields)

    def optimiser(self) -> optax.GradientTransformation:
        return adamw(self.learning_rate, self.weight_decay)

    def init(self, key: PRNGKeyArray) -> Any:
        return self.new_learner(self.new_network(key))

    def values(self, learner: Any, obs: Array) -> tuple[Array, Array]:
        values = learner.online(self.observations, obs)
        return values, jnp.zeros_like(values)

    def value_unit(self, learner: Any) -> Array | None:
        return learner.returns.unit if self.normalise_rewards else None

    def record(self, learner: Any, transitions: Transition, key: PRNGKeyArray) -> Any:
        learner = learner._replace(replay=learner.replay.add(transitions))
        replay, fields = learner.replay, {}
        # A survey of the rewards spans many rounds, however many actors there are.
        rounds = max(SURVEYED_REWARDS // self.actors, 128)
        due = self.is_survey_due(replay, max(_SURVEY_PERIOD, 8 * self.actors))

        def survey_observations(spread: Spread) -> Spread:
            obs = replay.sample(key, SURVEYED_OBSERVATIONS).obs
            return spread.add(jax.vmap(self.observations.features)(obs))

        def survey_rewards(old: tuple[Returns, Shocks]) -> tuple[Returns, Shocks]:
            returns = old[0].add(self.latest(replay, rounds), self.discount, replay.added)
            clip = VALUE_LIMIT * returns.unit
            found = jnp.maximum(-returns.least, returns.most).max() > clip
            find = functools.partial(Shocks.find, replay, clip, self.n_step, self.actors, key)
            return returns, when(found, lambda _: find(), Shocks.none())

        if self.scales_observations:
            fields["spread"] = when(due, survey_observations, learner.spread)
        if self.normalise_rewards:
            known = learner.returns, learner.shocks
            fields["returns"], fields["shocks"] = when(due, survey_rewards, known)
        return self._rescaled(learner._replace(**fields)) if fields else learner

    def is_survey_due(self, replay: Replay, period: int) -> Bool[Array, ""]:
        """In the round when learning may begin, and at this period before and after it."""
        return (replay.added - self.first_learning_step) % period < self.actors

    def latest(self, replay: Replay, rounds: int) -> Transition:
        """By round, oldest first, and actor. Those from before the first are blank."""
        count = min(rounds, replay.capacity // self.actors) * self.actors
        slots = (replay.added - count + jnp.arange(count)) % replay.capacity
        return replay[slots.reshape(-1, self.actors)]

    def _rescaled(self, learner: Any) -> Any:
        """Gives every network the scale of the observations so far."""
        if not self.scales_observations:
            return learner
        networks = learner.spread.applied_to(learner._replace(opt_state=None))
        return networks._replace(opt_state=learner.opt_state)

    def slots(self, replay: Replay, key: PRNGKeyArray) -> Int[Array, "..."]:
        """The places in replay that make up a batch."""
        return replay.slots(key, (self.batch_size,), self.recency)

    def sampled(self, learner: Any, key: PRNGKeyArray) -> Int[Array, "..."]:
        """`slots`, with more of any rewards that are clipped."""
        slots = self.slots(learner.replay, key)
        if not self.normalise_rewards:
            return slots
        return learner.shocks.mixed_into(slots, jr.fold_in(key, 2**32 - 1))

    def reward(self, learner: Any, transitions: Transition) -> Float[Array, "..."]:
        """The reward to learn from, for each transition of a batch, as it is sampled."""
        return transitions.reward

    def batch_at(self, learner: Any, slots: Int[Array, "..."]) -> Batch:
        """The n-step transitions that begin at these places in replay."""
        replay = learner.replay

        def step(offset: Any) -> tuple[Transition, Array]:
            transitions = replay[(slots + offset) % replay.capacity]
            reward, unit = self.reward(learner, transitions), self.value_unit(learner)
            if unit is not None:
                reward = (reward / unit).clip(-VALUE_LIMIT, VALUE_LIMIT)
            return transitions._replace(reward=reward), replay.age(slots) >= offset

        if self.n_step == 1:
            only, _ = step(0)
            discount = jnp.full(slots.shape, self.discount)
            return Batch(*only[:5], discount, only.extras, only.next_allowed)
        # Each round adds one transition for every actor.
        steps, written = jax.vmap(step)(self.actors * jnp.arange(self.n_step))
        return n_step_batch(steps, self.discount, written)

    def next_value(
        self, learner: Any, actors: Any, next_obs: Array, allowed: Allowed = None
    ) -> Float[Array, "..."]:
        """The value to bootstrap from, at each observation of a batch."""
        return greedy_value(learner.target.on_batch(self.observations, next_obs), None, allowed)

    def targets(self, learner: Any, actors: Any, batch: Batch) -> Float[Array, "..."]:
        def bootstrapped() -> Array:
            mask = mask_argument(batch.next_allowed)
            return td_target(batch, self.next_value(learner, actors, batch.next_obs, **mask))

        if not isinstance(self.observations, Rows):
            return bootstrapped()
        # A bandit's targets are its rewards, and it is spared the networks' work.
        return jax.lax.cond(batch.terminated.all(), lambda: batch.reward, bootstrapped)

    def loss(self, online: Any, learner: Any, batch: Batch, targets: Array) -> tuple[Array, Array]:
        """What `online` is trained to minimise, and its values of the batch's actions."""
        values = value_of(online.on_batch(self.observations, batch.obs), batch.action)
        return jnp.mean((values - targets) ** 2), values

    def apply_gradients(self, weights: Any, opt_state: Any, gradient: Any) -> tuple[Any, Any]:
        """One step of the optimiser. Returns the new weights and state."""
        return gradient_step(self.optimiser(), weights, opt_state, gradient, self.max_gradient_norm)

    def sgd_step(self, learner: Any, batch: Batch, targets: Array) -> tuple[Any, Array, Array]:
        slope = jax.value_and_grad(self.loss, has_aux=True)
        (loss, values), gradient = slope(learner.online, learner, batch, targets)
        online, opt_state = self.apply_gradients(learner.online, learner.opt_state, gradient)
        return learner._replace(online=online, opt_state=opt_state), loss, values.mean()

    def update(self, learner: Any, actors: Any, key: PRNGKeyArray) -> tuple[Any, Array, Array]:
        """Takes one gradient step. Returns the learner, the loss, and the batch's mean value."""
        batch = self.batch_at(learner, self.sampled(learner, key))
        return self.sgd_step(learner, batch, self.targets(learner, actors, batch))

    def sync(self, learner: Any) -> Any:
        """Copies the online weights to the target."""
        return learner._replace(target=learner.online)

    def move_target(self, learner: Any) -> Any:
        """Moves the target `target_rate` of the way to where `sync` would put it."""
        synced = self.sync(learner).target
        target = optax.incremental_update(synced, learner.target, self.target_rate)
        return learner._replace(target=target)

    def annealed(self, progress: Array) -> Self:
        """The agent with its learning rates as they stand after this share of the budget."""
        if self.final_rate_share == 1:
            return self
        share = 1 - (1 - self.final_rate_share) * progress
        return eqx.tree_at(
            lambda agent: [getattr(agent, name) for name in self.learning_rates],
            self,
            replace_fn=lambda rate: share * rate,
        )

    def due(self, clock: Clock, period: int) -> Array:
        """How many times something with this period falls due, once learning has started."""
        return jnp.where(clock.after >= self.first_learning_step, clock.completes(period), 0)

    def learn(
        self, learner: Any, actors: Any, clock: Clock, key: PRNGKeyArray
    ) -> tuple[Any, Stats]:
        def step(index: Array, carry: tuple[Any, Array, Array]) -> tuple[Any, Array, Array]:
            old, losses, values = carry
            agent = self.annealed(clock.progress)
            learner, loss, value = agent.update(old, actors, jr.fold_in(key, index))
            if self.target_rate:
                learner = self.move_target(learner)
            return self._rescaled(learner), losses + loss, values + value

        updates, zero = self.due(clock, self.update_period), jnp.zeros(())
        learner, losses, values = jax.lax.fori_loop(0, updates, step, (learner, zero, zero))
        if not self.target_rate:
            learner = when(self.due(clock, self.target_period) > 0, self.sync, learner)
        return learner, {"updates": updates, "loss": losses, "q_replay": values}
