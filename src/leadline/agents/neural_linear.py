"""A contextual bandit after the neural-linear of Riquelme, Tucker and Snoek (2018)."""

import math
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from leadline.core.agent import Agent, Clock, Stats
from leadline.core.settings import setting
from leadline.core.transition import Transition
from leadline.errors import InputError
from leadline.parts.control import when
from leadline.parts.namespaces import AnyArray, namespaces
from leadline.parts.replay import Replay
from leadline.parts.reward_model import RewardModel, Rewards
from leadline.parts.reward_networks import MEMBERS, Examples
from leadline.parts.td import Allowed, decision_stats, restricted
from leadline.parts.thompson import chance_of_being_highest


class Learner(NamedTuple):
    """`fitted` is how many rows replay had been given at the last refit."""

    model: RewardModel
    rewards: Rewards
    replay: Replay
    fitted: Int[Array, ""]


class NeuralLinear(Agent):
    """For one-step tasks: Thompson sampling on learnt features. It values no future reward."""

    one_step: ClassVar[bool] = True

    optimism: float = setting(1.0, "Standard deviations added to each action's value.", ge=0)
    sample_scale: float = setting(0.3, "Width of each draw, in standard deviations.", ge=0.01)
    epsilon: float = setting(0.0, "Share of decisions made uniformly at random.", ge=0, le=1)
    hidden_sizes: tuple[int, ...] = setting((32, 32), "Widths of the hidden layers.", static=True)
    learning_rate: float = setting(0.01, "Adam's highest step size in each refit.", gt=0)
    refit_growth: float = setting(0.2, "Growth of the data that sets off a refit.", gt=0, le=1)
    replay_capacity: int = setting(100_000, "Latest rewards that it learns from.", ge=1)

    def __check_init__(self) -> None:
        if not self.hidden_sizes or min(self.hidden_sizes) < 1:
            raise InputError(f"agent.hidden_sizes={self.hidden_sizes} needs widths of 1 or more.")
        if self.actors > self.replay_capacity:
            raise InputError(
                f"agent.actors={self.actors} exceeds agent.replay_capacity="
                f"{self.replay_capacity}. Lower actors or raise replay_capacity."
            )

    @property
    def members(self) -> int:
        return MEMBERS

    def new_model(self, key: PRNGKeyArray) -> RewardModel:
        features = math.prod(self.task.observations.shape)
        return RewardModel.new(features, self.hidden_sizes, self.task.actions, key)

    def probabilities(
        self,
        model: RewardModel,
        mean: Float[AnyArray, "row action"],
        std: Float[AnyArray, "row action"],
        allowed: Bool[AnyArray, "row action"],
    ) -> Float[AnyArray, "row action"]:
        """The chance that each allowed action has the highest draw, from what `model` predicts."""
        xp, _ = namespaces(mean)
        # Predictable rewards need little exploring, except of an action that is hardly known.
        doubt = xp.minimum(model.unexplained + 3 / (3 + model.counts), 1)
        # This grows without bound for an action that is passed over, so none is dropped for good.
        neglect = xp.log(xp.maximum(model.counts.mean() / (model.counts + 1), 1))
        spread = std * xp.sqrt(doubt * (1 + neglect / 2))[None]
        # An action that has been tried n times may yet pay the top reward about once in n.
        luck = model.unexplained * (model.link.low + model.link.width).max() / (3 + model.counts)
        centre = xp.where(allowed, mean + self.optimism * (spread + luck[None]), -xp.inf)
        chances = chance_of_being_highest(centre, self.sample_scale * spread)
        uniform = allowed / allowed.sum(axis=-1, keepdims=True)
        return (1 - self.epsilon) * chances + self.epsilon * uniform

    def refit_is_due(
        self, added: AnyArray, fitted: AnyArray, rewards: Rewards, new: AnyArray
    ) -> AnyArray:
        """Whether the data has grown enough, or `new` rewards show that their scale was wrong."""
        xp, _ = namespaces(new)
        grown = added - fitted >= self.refit_growth * xp.minimum(fitted, self.replay_capacity)
        return grown | rewards.rule_out(new)

    def refit_steps(self, added: AnyArray, fitted: AnyArray) -> AnyArray:
        """Gradient steps: 40 for each refit that this one stands for, and one per 4 new rows."""
        xp, _ = namespaces(added)
        refits = xp.clip(xp.log(added / xp.maximum(fitted, 1)) / xp.log1p(self.refit_growth), 1, 5)
        return xp.minimum(40 * xp.floor(refits) + (added - fitted) // 4, 12_000).astype(int)

    def init(self, key: PRNGKeyArray) -> Learner:
        zero = jnp.zeros(())
        row = self.task.observations.blank(), jnp.int32(0), zero
        replay = Replay.empty(row, self.replay_rows or self.replay_capacity)
        return Learner(self.new_model(key), Rewards(zero, zero, zero, zero), replay, jnp.int32(0))

    def act(
        self,
        learner: Learner,
        actor: None,
        obs: Array,
        first: Array,
        clock: Clock,
        key: PRNGKeyArray,
        allowed: Allowed = None,
    ) -> tuple[None, Int[Array, ""], Stats]:
        mean, std = learner.model.predict(self._features(obs[None]))
        open_to_it = jnp.isfinite(restricted(jnp.zeros(self.task.actions), allowed))
        (chances,) = self.probabilities(learner.model, mean, std, open_to_it[None])
        action = jr.categorical(key, restricted(jnp.log(chances), allowed))
        value, deviation = learner.rewards.restored(mean[0], std[0])
        stats = decision_stats(action, value, value, allowed)
        return None, action, {**stats, "uncertainty": deviation[action] ** 2}

    def values(self, learner: Learner, obs: Array) -> tuple[Array, Array]:
        mean, std = learner.model.predict(self._features(obs[None]))
        return learner.rewards.restored(mean[0], std[0])

    def record(self, learner: Learner, transitions: Transition, key: PRNGKeyArray) -> Learner:
        rows = transitions.obs, transitions.action, transitions.reward
        return learner._replace(replay=learner.replay.add(rows))

    def learn(
        self, learner: Learner, actors: None, clock: Clock, key: PRNGKeyArray
    ) -> tuple[Learner, Stats]:
        """The latest rows update the heads. When a refit is due, it replaces them."""
        model, rewards, replay, fitted = learner
        latest = replay[(replay.added - self.actors + jnp.arange(self.actors)) % replay.capacity]
        fitted = jnp.minimum(fitted, replay.added)  # That count may have started again.
        due = self.refit_is_due(replay.added, fitted, rewards, latest[2])
        steps = self.refit_steps(replay.added, fitted)

        def refit(state: tuple[RewardModel, Rewards]) -> tuple[RewardModel, Rewards]:
            rewards = Rewards.of(replay.items[2], jnp.arange(replay.capacity) < replay.size)
            examples = self._examples(replay.items, rewards, replay.size)
            return state[0].refitted(examples, steps, self.learning_rate, key), rewards

        model = model.updated(self._examples(latest, rewards, jnp.where(due, 0, self.actors)))
        model, rewards = when(due, refit, (model, rewards))
        updates = jnp.where(due, steps, 0)
        stats = {"updates": updates, "loss": updates * model.unexplained * rewards.std**2}
        return Learner(model, rewards, replay, jnp.where(due, replay.added, fitted)), stats

    def _features(self, obs: Array) -> Float[Array, "row feature"]:
        return jax.vmap(self.task.observations.features)(obs).reshape(len(obs), -1)

    def _examples(self, rows: tuple, rewards: Rewards, count: Array) -> Examples:
        obs, actions, paid = rows
        paid, weights = rewards.standardised(paid), jnp.ones_like(paid)
        return Examples(lambda at: self._features(obs[at]), actions, paid, weights, count)
