"""ε-greedy DQN (Mnih et al. 2015), plain or double (van Hasselt et al. 2016)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from leadline.core.agent import Clock, Stats, Transition
from leadline.core.settings import setting
from leadline.parts.networks import Linear, Torso, feature_count, features
from leadline.parts.replay import Replay
from leadline.parts.replay_agent import ReplayAgent
from leadline.parts.td import batch_targets, decision_stats, td_target, value_of


class Network(NamedTuple):
    torso: Torso
    head: Linear


class Learner(NamedTuple):
    online: Network
    target: Network
    moments: optax.OptState
    replay: Replay


class DQN(ReplayAgent):
    """Explores by taking a uniformly random action with probability ε."""

    epsilon_start: float = setting(1.0, "ε at the first step.", ge=0, le=1)
    epsilon_end: float = setting(0.02, "ε once it has stopped changing.", ge=0, le=1)
    epsilon_fraction: float = setting(
        0.2, "Share of the budget over which ε moves, linearly, from start to end.", gt=0, le=1
    )
    double_q: bool = setting(False, "Choose the target's action with the online network.")

    @property
    def learning_periods(self) -> tuple[int, ...]:
        return (self.update_period,)

    def epsilon(self, progress: Any) -> Any:
        """ε once this share of the budget is spent, for a JAX or a NumPy array."""
        annealed = (progress / self.epsilon_fraction).clip(0, 1)
        return self.epsilon_start + annealed * (self.epsilon_end - self.epsilon_start)

    def init(self, key: PRNGKeyArray) -> Learner:
        torso_key, head_key = jr.split(key)
        torso = self.new_torso(torso_key)
        width = feature_count(torso, self.task.observations)
        online = Network(torso, Linear(width, self.task.actions, self.weight_init, head_key))
        return Learner(online, online, self.optimiser().init(online), self.new_replay())

    def act(
        self,
        learner: Learner,
        actor: None,
        obs: Array,
        first: Array,
        clock: Clock,
        key: PRNGKeyArray,
    ) -> tuple[None, Int[Array, ""], Stats]:
        coin, die = jr.uniform(key, (2,))
        at_random = coin < self.epsilon(clock.progress)
        values = self._q(learner.online, obs)
        action = jnp.where(at_random, (die * len(values)).astype(jnp.int32), jnp.argmax(values))
        return None, action, {**decision_stats(action, values, values), "random_action": at_random}

    def update(
        self, learner: Learner, actors: None, key: PRNGKeyArray
    ) -> tuple[Learner, Array, Array]:
        def target(transition: Transition) -> Array:
            chooser = self._q(learner.online, transition.next_obs) if self.double_q else None
            next_values = self._q(learner.target, transition.next_obs)
            return td_target(transition, self.discount, next_values, chooser)

        batch = learner.replay.sample(key, self.batch_size)
        targets = batch_targets(self.task, batch, jax.vmap(target))

        def loss(network: Network) -> tuple[Array, Array]:
            chosen = jax.vmap(lambda t: value_of(self._q(network, t.obs), t.action))(batch)
            return jnp.mean((chosen - targets) ** 2), chosen

        (error, chosen), gradient = jax.value_and_grad(loss, has_aux=True)(learner.online)
        online, moments = self.descend(learner.online, learner.moments, gradient)
        return learner._replace(online=online, moments=moments), error, chosen.mean()

    def sync(self, learner: Learner) -> Learner:
        return learner._replace(target=learner.online)

    def values(self, learner: Learner, obs: Array) -> tuple[Array, Array]:
        values = self._q(learner.online, obs)
        return values, jnp.zeros_like(values)

    def _q(self, network: Network, obs: Array) -> Float[Array, " action"]:
        return network.head(features(network.torso, self.task.observations, obs))
