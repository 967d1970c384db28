"""Bayesian DQN (Azizzadenesheli and Anandkumar 2018), as studied by Schwartz (2025)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from leadline.core.agent import Clock, Stats, Transition
from leadline.core.settings import setting
from leadline.parts.control import when
from leadline.parts.networks import Torso, feature_count, features
from leadline.parts.posterior import Evidence, Gaussian, LinearGaussian
from leadline.parts.replay import Replay
from leadline.parts.replay_agent import ReplayAgent
from leadline.parts.td import batch_targets, decision_stats, td_target, value_of

Weights = Float[Array, "action feature"]


class Learner(NamedTuple):
    """`evidence` and `posterior` have a leading axis over actions."""

    torso: Torso
    evidence: Evidence
    posterior: Gaussian
    target_torso: Torso
    target_mean: Weights
    moments: optax.OptState
    replay: Replay


class BayesianDQN(ReplayAgent):
    """Explores by Thompson sampling from a Bayesian linear head on learned features."""

    forgetting: float = setting(
        0.1, "Share of the evidence dropped at each posterior update.", ge=0, le=1
    )
    prior_std: float = setting(1.0, "Prior standard deviation of each head weight.", gt=0)
    noise_std: float = setting(0.2, "Standard deviation of the targets' noise.", gt=0)
    posterior_period: int = setting(500, "Steps between posterior updates.", ge=1)
    posterior_batch: int = setting(2000, "Transitions drawn for each posterior update.", ge=1)
    sample_period: int = setting(100, "Steps between draws of the head's weights.", ge=1)
    settling: float = setting(
        0.0,
        "How fast forgetting and exploration fade as rewards stand out from the noise. 0 is never.",
        ge=0,
        unrecorded_at=0.0,
    )

    @property
    def learning_periods(self) -> tuple[int, ...]:
        return self.update_period, self.posterior_period

    @property
    def regression(self) -> LinearGaussian:
        return LinearGaussian(self.prior_std, self.noise_std, self.forgetting)

    def doubt(self, evidence: Evidence) -> Float[Array, ""]:
        """The factor on forgetting and on each draw's spread: `1 / (1 + settling * signal)`."""
        signal = jax.vmap(self.regression.signal)(evidence).sum()
        return 1 / (1 + self.settling * signal)

    def init(self, key: PRNGKeyArray) -> Learner:
        torso_key, mean_key = jr.split(key)
        torso = self.new_torso(torso_key)
        actions, width = self.task.actions, feature_count(torso, self.task.observations)
        # A mean of exactly zero would pass no gradient to the features.
        mean = 0.01 * jr.normal(mean_key, (actions, width))
        return Learner(
            torso=torso,
            evidence=jnp.stack([self.regression.no_evidence(width)] * actions),
            posterior=Gaussian(mean, jnp.stack([jnp.eye(width)] * actions)),
            target_torso=torso,
            target_mean=mean,
            moments=self.optimiser().init(torso),
            replay=self.new_replay(),
        )

    def init_actor(self, learner: Learner, key: PRNGKeyArray) -> Weights:
        mean, scale = learner.posterior
        narrowed = Gaussian(mean, self.doubt(learner.evidence) * scale)
        return jax.vmap(Gaussian.sample)(narrowed, jr.split(key, self.task.actions))

    def act(
        self,
        learner: Learner,
        actor: Weights,
        obs: Array,
        first: Array,
        clock: Clock,
        key: PRNGKeyArray,
    ) -> tuple[Weights, Int[Array, ""], Stats]:
        due = clock.begins(self.sample_period)
        weights = when(due, lambda _: self.init_actor(learner, key), actor)

        phi = self._features(learner.torso, obs)
        action = jnp.argmax(weights @ phi)
        stats = decision_stats(action, learner.posterior.mean @ phi, weights @ phi)
        chosen = jax.tree.map(lambda per_action: per_action[action], learner.posterior)
        return weights, action, {**stats, "uncertainty": chosen.variance(phi)}

    def learn(
        self, learner: Learner, actors: Array, clock: Clock, key: PRNGKeyArray
    ) -> tuple[Learner, Stats]:
        # Gradient steps fold small integers into this key, so take one from the far end.
        learner = when(
            self.due(clock, self.posterior_period) > 0,
            lambda learner: self._regress(learner, actors, jr.fold_in(key, 2**32 - 1)),
            learner,
        )
        return super().learn(learner, actors, clock, key)

    def update(
        self, learner: Learner, actors: Array, key: PRNGKeyArray
    ) -> tuple[Learner, Array, Array]:
        batch = learner.replay.sample(key, self.batch_size)
        targets = self._targets(learner, actors, batch)

        def loss(torso: Torso) -> tuple[Array, Array]:
            def value(t: Transition) -> Array:
                return value_of(learner.posterior.mean @ self._features(torso, t.obs), t.action)

            chosen = jax.vmap(value)(batch)
            return jnp.mean((chosen - targets) ** 2), chosen

        (error, chosen), gradient = jax.value_and_grad(loss, has_aux=True)(learner.torso)
        torso, moments = self.descend(learner.torso, learner.moments, gradient)
        return learner._replace(torso=torso, moments=moments), error, chosen.mean()

    def sync(self, learner: Learner) -> Learner:
        return learner._replace(target_torso=learner.torso, target_mean=learner.posterior.mean)

    def values(self, learner: Learner, obs: Array) -> tuple[Array, Array]:
        phi = self._features(learner.torso, obs)
        variance = jax.vmap(lambda posterior: posterior.variance(phi))(learner.posterior)
        return learner.posterior.mean @ phi, jnp.sqrt(variance)

    def _features(self, torso: Torso, obs: Array) -> Float[Array, " feature"]:
        return features(torso, self.task.observations, obs)

    def _targets(self, learner: Learner, actors: Array, batch: Transition) -> Array:
        """The first actor's sampled weights choose the next action; the target's mean values it."""

        def target(t: Transition) -> Array:
            chooser = actors[0] @ self._features(learner.torso, t.next_obs)
            next_values = learner.target_mean @ self._features(learner.target_torso, t.next_obs)
            return td_target(t, self.discount, next_values, chooser)

        return batch_targets(self.task, batch, jax.vmap(target))

    def _regress(self, learner: Learner, actors: Array, key: PRNGKeyArray) -> Learner:
        batch = learner.replay.sample(key, self.posterior_batch)
        phi = jax.vmap(lambda obs: self._features(learner.torso, obs))(batch.obs)
        targets = self._targets(learner, actors, batch)
        forgetting = self.forgetting * self.doubt(learner.evidence)
        regression = LinearGaussian(self.prior_std, self.noise_std, forgetting)

        def for_action(action: Array) -> tuple[Evidence, Gaussian]:
            taken = batch.action == action
            evidence = regression.update(learner.evidence[action], phi, targets, taken)
            return evidence, regression.posterior(evidence)

        evidence, posterior = jax.lax.map(for_action, jnp.arange(self.task.actions))
        return learner._replace(evidence=evidence, posterior=posterior)
