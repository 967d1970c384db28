"""Bayesian DQN (Azizzadenesheli and Anandkumar 2018), as studied by Schwartz (2025)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Float, Int, PRNGKeyArray

from leadline.core.agent import Clock, Stats
from leadline.core.settings import setting
from leadline.parts.control import when
from leadline.parts.learner import LearnerState
from leadline.parts.networks import batch_outputs, feature_count
from leadline.parts.posterior import Evidence, Gaussian, LinearGaussian
from leadline.parts.replay_agent import ReplayAgent
from leadline.parts.td import Allowed, Batch, decision_stats, greedy_value, restricted, value_of
from leadline.parts.torsos import Torso

Weights = Float[Array, "action feature"]


class Target(NamedTuple):
    torso: Torso
    mean: Weights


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
    )

    def regression(self, settling_factor: float | Array = 1.0) -> LinearGaussian:
        return LinearGaussian(self.prior_std, self.noise_std, self.forgetting * settling_factor)

    def settling_factor(self, evidence: Evidence) -> Float[Array, ""]:
        """The factor on forgetting and on each draw's spread: `1 / (1 + settling * signal)`."""
        return 1 / (1 + self.settling * jax.vmap(self.regression().signal)(evidence).sum())

    def init(self, key: PRNGKeyArray) -> LearnerState:
        """The online network is a torso. `evidence` and `posterior` have an axis over actions."""
        torso_key, mean_key = jr.split(key)
        torso = self.new_torso(torso_key)
        actions, width = self.task.actions, feature_count(torso, self.task.observations)
        # A mean of exactly zero would pass no gradient to the features.
        mean = 0.01 * jr.normal(mean_key, (actions, width))
        return self.new_learner(
            torso,
            target=Target(torso, mean),
            evidence=jnp.stack([self.regression().no_evidence(width)] * actions),
            posterior=Gaussian(mean, jnp.stack([jnp.eye(width)] * actions)),
        )

    def init_actor(self, learner: LearnerState, key: PRNGKeyArray) -> Weights:
        mean, scale = learner.posterior
        narrowed = Gaussian(mean, self.settling_factor(learner.evidence) * scale)
        return jax.vmap(Gaussian.sample)(narrowed, jr.split(key, self.task.actions))

    def act(
        self,
        learner: LearnerState,
        actor: Weights,
        obs: Array,
        first: Array,
        clock: Clock,
        key: PRNGKeyArray,
        allowed: Allowed = None,
    ) -> tuple[Weights, Int[Array, ""], Stats]:
        due = clock.begins(self.sample_period)
        weights = when(due, lambda _: self.init_actor(learner, key), actor)

        phi = self._features(learner.online, obs[None])[0]
        action = jnp.argmax(restricted(weights @ phi, allowed))
        stats = decision_stats(action, learner.posterior.mean @ phi, weights @ phi, allowed)
        chosen = jax.tree.map(lambda per_action: per_action[action], learner.posterior)
        return weights, action, {**stats, "uncertainty": chosen.variance(phi)}

    def values(self, learner: LearnerState, obs: Array) -> tuple[Array, Array]:
        phi = self._features(learner.online, obs[None])[0]
        variance = jax.vmap(lambda posterior: posterior.variance(phi))(learner.posterior)
        return learner.posterior.mean @ phi, jnp.sqrt(variance)

    def next_value(
        self, learner: LearnerState, actors: Array, next_obs: Array, allowed: Allowed = None
    ) -> Array:
        """The first actor's sampled weights choose the next action; the target's mean values it."""
        selector = self._q(learner.online, actors[0], next_obs)
        return greedy_value(
            self._q(learner.target.torso, learner.target.mean, next_obs), selector, allowed
        )

    def loss(
        self, online: Torso, learner: LearnerState, batch: Batch, targets: Array
    ) -> tuple[Array, Array]:
        values = value_of(self._q(online, learner.posterior.mean, batch.obs), batch.action)
        return jnp.mean((values - targets) ** 2), values

    def sync(self, learner: LearnerState) -> LearnerState:
        return learner._replace(target=Target(learner.online, learner.posterior.mean))

    def learn(
        self, learner: LearnerState, actors: Array, clock: Clock, key: PRNGKeyArray
    ) -> tuple[LearnerState, Stats]:
        # Gradient steps fold small integers into this key, so take one from the far end.
        learner = when(
            self.due(clock, self.posterior_period) > 0,
            lambda learner: self._update_posterior(learner, actors, jr.fold_in(key, 2**32 - 1)),
            learner,
        )
        return super().learn(learner, actors, clock, key)

    def _q(self, torso: Torso, head: Weights, obs: Array) -> Float[Array, "sample action"]:
        return self._features(torso, obs) @ head.T

    def _features(self, torso: Torso, obs: Array) -> Float[Array, "sample feature"]:
        return batch_outputs(torso, None, self.task.observations, obs)

    def _update_posterior(self, learner: LearnerState, actors: Array, key: Array) -> LearnerState:
        batch = self.batch_at(learner, learner.replay.slots(key, (self.posterior_batch,)))
        phi = self._features(learner.online, batch.obs)
        targets = self.targets(learner, actors, batch)
        regression = self.regression(self.settling_factor(learner.evidence))

        def for_action(action: Array) -> tuple[Evidence, Gaussian]:
            taken = batch.action == action
            evidence = regression.update(learner.evidence[action], phi, targets, taken)
            return evidence, regression.posterior(evidence)

        evidence, posterior = jax.lax.map(for_action, jnp.arange(self.task.actions))
        return learner._replace(evidence=evidence, posterior=posterior)
