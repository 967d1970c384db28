"""HyperAgent (Li et al. 2023, as HyperFQI), with optimistic index sampling."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from leadline.core.agent import Clock, Stats
from leadline.core.settings import setting
from leadline.core.task import OneHot
from leadline.core.transition import Transition
from leadline.parts.learner import LearnerState
from leadline.parts.networks import QNetwork
from leadline.parts.optimiser import adamw
from leadline.parts.replay_agent import ReplayAgent
from leadline.parts.sparse_layer import SparseLayer, first_copies
from leadline.parts.td import Allowed, Batch, decision_stats, greedy_value, restricted, value_of
from leadline.parts.torsos import WeightInit

ADAM_EPSILON = 1.5e-4
_ROW_STD = 0.02

# Q(s, a, ξ) = terms[a, 0] + terms[a, 1:] · ξ: a mean, and a slope along each axis of the index.
Terms = Float[Array, "action term"]
Indices = Float[Array, "index axis"]


def optimistic_values(terms: Terms, indices: Indices) -> Float[Array, " action"]:
    """Each action's highest value under any of the indices."""
    # At this size a matrix product costs more to call than to compute.
    return terms[:, 0] + (terms[:, None, 1:] * indices[None]).sum(axis=2).max(axis=1)


def expected_error(
    terms: Float[Array, " term"], target: Float[Array, ""], noise: Float[Array, " axis"]
) -> Float[Array, ""]:
    """The mean of `(target + noise · ξ - Q(ξ))²` over a standard normal ξ."""
    return (target - terms[0]) ** 2 + jnp.sum((noise - terms[1:]) ** 2)


def _first_weights(network: QNetwork) -> Array:
    return network.torso.layers[0].weight  # type: ignore[attr-defined]


def _with_first_weights(network: QNetwork, weights: Array | None) -> QNetwork:
    return eqx.tree_at(_first_weights, network, weights, is_leaf=lambda node: node is None)


class HyperAgent(ReplayAgent):
    """Explores by following the most hopeful of a few value functions, drawn for each episode."""

    batch_size: int = 128
    replay_capacity: int = 200_000
    learning_starts: int = 128
    update_period: int = 1
    target_period: int = 2
    weight_init: WeightInit = "lecun"
    index_size: int = setting(6, "Dimensions of the random index.", ge=1)
    index_samples: int = setting(5, "Indices to be optimistic over; 1 is Thompson sampling.", ge=1)
    prior_scale: float = setting(1.0, "Multiplies the frozen prior network's output.", ge=0)
    reward_noise: float = setting(0.0, "Standard deviation of the targets' noise.", ge=0)
    recency: float = 2.0
    row_learning_rate: float = setting(
        1e-2, "Step size of the first layer's weights, on one-hot observations.", gt=0
    )

    def optimiser(self) -> optax.GradientTransformation:
        return adamw(self.learning_rate, self.weight_decay, ADAM_EPSILON)

    def init(self, key: PRNGKeyArray) -> LearnerState:
        """On one-hot observations, `rows` is both networks' first layer, and `prior` a table."""
        outputs = self.task.actions * (1 + self.index_size)
        # One batched draw compiles faster than two.
        both = jax.vmap(lambda key: self.new_network(key, outputs))(jr.split(key))
        online, twin = (jax.tree.map(lambda w, i=i: w[i], both) for i in range(2))
        prior: QNetwork | Array
        prior, rows, observations = twin, None, self.task.observations
        if isinstance(observations, OneHot) and self.network is None:
            # One input is on at a time, so the weights should not shrink as states are added.
            gain = math.sqrt(observations.size)
            weights = _ROW_STD * gain * _first_weights(online)
            # These settings move or measure every row at every step.
            if self.target_rate or self.final_rate_share < 1 or self.max_gradient_norm:
                online = _with_first_weights(online, weights)
            else:
                rows, online = SparseLayer.of(weights), _with_first_weights(online, None)
            twin = _with_first_weights(twin, gain * _first_weights(twin))
            prior = self._outputs(twin, jnp.arange(observations.size + 1))
        replay = self.new_replay({"direction": jnp.zeros(self.index_size)})
        return self.new_learner(online, replay=replay, rows=rows, prior=prior)

    def init_actor(self, learner: LearnerState, key: PRNGKeyArray) -> Indices:
        return jr.normal(key, (self.index_samples, self.index_size))

    def act(
        self,
        learner: LearnerState,
        actor: Indices,
        obs: Array,
        first: Array,
        clock: Clock,
        key: PRNGKeyArray,
        allowed: Allowed = None,
    ) -> tuple[Indices, Int[Array, ""], Stats]:
        indices = jnp.where(first, self.init_actor(learner, key), actor)
        terms = self._terms(learner, obs)
        followed = optimistic_values(terms, indices)
        action = jnp.argmax(restricted(followed, allowed))
        stats = decision_stats(action, terms[:, 0], followed, allowed)
        variance = jnp.sum(terms[:, 1:] ** 2, axis=1)
        return indices, action, {**stats, "uncertainty": value_of(variance, action)}

    def record(
        self, learner: LearnerState, transitions: Transition, key: PRNGKeyArray
    ) -> LearnerState:
        """Each transition gets a unit vector, along which its target is perturbed."""
        drawn = jr.normal(key, (len(transitions.action), self.index_size))
        extras = {"direction": drawn / jnp.linalg.norm(drawn, axis=1, keepdims=True)}
        return super().record(learner, transitions._replace(extras=extras), key)

    def update(
        self, learner: LearnerState, actors: Indices, key: PRNGKeyArray
    ) -> tuple[LearnerState, Array, Array]:
        """Targets are optimistic over indices of their own, and not the actors'."""
        batch_key, index_key = jr.split(key)
        return super().update(learner, self.init_actor(learner, index_key), batch_key)

    def next_value(
        self, learner: LearnerState, actors: Indices, next_obs: Array, allowed: Allowed = None
    ) -> Array:
        target, seen = learner.target, next_obs
        if learner.rows is not None:
            target = _with_first_weights(target, learner.rows.target(next_obs))
            seen = jnp.arange(len(next_obs))
        terms = self._outputs(target, seen) + self._prior(learner, next_obs)
        return greedy_value(jax.vmap(optimistic_values, (0, None))(terms, actors), None, allowed)

    def loss(
        self, online: QNetwork, learner: LearnerState, batch: Batch, targets: Array
    ) -> tuple[Array, Array]:
        # Samples in one state share a row, and so its gradient.
        seen = batch.obs if learner.rows is None else first_copies(batch.obs)
        terms = self._outputs(online, seen) + self._prior(learner, batch.obs)
        chosen = jax.vmap(jax.vmap(value_of, (1, None)))(terms, batch.action)
        noise = self.reward_noise * batch.extras["direction"]
        return jax.vmap(expected_error)(chosen, targets, noise).mean(), chosen[:, 0]

    def sgd_step(
        self, learner: LearnerState, batch: Batch, targets: Array
    ) -> tuple[LearnerState, Array, Array]:
        """A sparse first layer trains only the batch's rows, with an optimiser of its own."""
        if learner.rows is None:
            return super().sgd_step(learner, batch, targets)
        online = _with_first_weights(learner.online, learner.rows.online(batch.obs))
        slope = jax.value_and_grad(self.loss, has_aux=True)
        (loss, values), gradient = slope(online, learner, batch, targets)
        rows = learner.rows.apply_gradients(
            batch.obs, _first_weights(gradient), self.row_learning_rate, ADAM_EPSILON
        )
        dense = _with_first_weights(gradient, None)
        online, opt_state = self.apply_gradients(learner.online, learner.opt_state, dense)
        return learner._replace(online=online, opt_state=opt_state, rows=rows), loss, values.mean()

    def sync(self, learner: LearnerState) -> LearnerState:
        rows = None if learner.rows is None else learner.rows.sync()
        return learner._replace(target=learner.online, rows=rows)

    def values(self, learner: LearnerState, obs: Array) -> tuple[Array, Array]:
        terms = self._terms(learner, obs)
        return terms[:, 0], jnp.linalg.norm(terms[:, 1:], axis=1)

    def _outputs(self, network: QNetwork, obs: Array) -> Float[Array, "sample action term"]:
        return network.on_batch(self.task.observations, obs).reshape(
            len(obs), self.task.actions, -1
        )

    def _prior(self, learner: LearnerState, obs: Array) -> Float[Array, "sample action term"]:
        """The prior makes values uncertain, and leaves their means alone."""
        prior = learner.prior
        terms = self._outputs(prior, obs) if isinstance(prior, QNetwork) else prior[obs]
        return terms.at[..., 0].set(0) * (self.prior_scale / math.sqrt(self.index_size))

    def _terms(self, learner: LearnerState, obs: Array) -> Terms:
        network, seen = learner.online, obs[None]
        prior = self._prior(learner, seen)
        if learner.rows is not None:
            network = _with_first_weights(network, learner.rows.online(seen))
            seen = jnp.arange(1)
        return (self._outputs(network, seen) + prior)[0]
