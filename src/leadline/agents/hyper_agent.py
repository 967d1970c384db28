"""HyperAgent (Li et al. 2023, as HyperFQI), with optimistic index sampling."""

import math
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from leadline.core.agent import Clock, Stats, Transition
from leadline.core.settings import setting
from leadline.core.task import OneHot
from leadline.parts.adam import adamw
from leadline.parts.networks import Linear, Torso, WeightInit, feature_count, features
from leadline.parts.replay import Replay
from leadline.parts.replay_agent import ReplayAgent
from leadline.parts.sparse_layer import SparseLayer, first_copies
from leadline.parts.td import decision_stats, td_target, value_of

ADAM_EPSILON = 1.5e-4
_ROW_STD = 0.02

# Q(s, a, ξ) = terms[a, 0] + terms[a, 1:] · ξ: a mean, and a slope along each axis of the index.
Terms = Float[Array, "action term"]
Indices = Float[Array, "index axis"]


class Network(NamedTuple):
    torso: Torso
    head: Linear


class Item(NamedTuple):
    """A transition, with the unit vector along which its target is perturbed."""

    transition: Transition
    direction: Float[Array, " axis"]


class Learner(NamedTuple):
    """On one-hot observations, `rows` has both networks' first weights and `prior` is a table."""

    online: Network
    target: Network
    rows: SparseLayer | None
    prior: Network | Float[Array, "state action term"]
    moments: optax.OptState
    replay: Replay


def optimistic_values(terms: Terms, indices: Indices) -> Float[Array, " action"]:
    """Each action's highest value under any of the indices."""
    # At this size a matrix product costs more to call than to compute.
    return terms[:, 0] + (terms[:, None, 1:] * indices[None]).sum(axis=2).max(axis=1)


def expected_error(
    terms: Float[Array, " term"], target: Float[Array, ""], noise: Float[Array, " axis"]
) -> Float[Array, ""]:
    """The mean of `(target + noise · ξ - Q(ξ))²` over a standard normal ξ."""
    return (target - terms[0]) ** 2 + jnp.sum((noise - terms[1:]) ** 2)


def _first_weights(network: Network) -> Array:
    return network.torso.layers[0].weight  # type: ignore[attr-defined]


def _with_first_weights(network: Network, weights: Array | None) -> Network:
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
    recency: float = setting(2.0, "How much replay favours new transitions; 1 is uniform.", ge=1)
    row_learning_rate: float = setting(
        1e-2, "Step size of the first layer's weights, on one-hot observations.", gt=0
    )

    @property
    def learning_periods(self) -> tuple[int, ...]:
        return (self.update_period,)

    def optimiser(self) -> optax.GradientTransformation:
        return adamw(self.learning_rate, self.weight_decay, ADAM_EPSILON)

    def init(self, key: PRNGKeyArray) -> Learner:
        # One batched draw compiles faster than two.
        both = jax.vmap(self._new_network)(jr.split(key))
        online, twin = (jax.tree.map(lambda w, i=i: w[i], both) for i in range(2))
        prior: Network | Array
        prior, rows, observations = twin, None, self.task.observations
        if isinstance(observations, OneHot) and self.network is None:
            # One input is on at a time, so the weights should not shrink as states are added.
            gain = math.sqrt(observations.size)
            rows = SparseLayer.of(_ROW_STD * gain * _first_weights(online))
            online = _with_first_weights(online, None)
            twin = _with_first_weights(twin, gain * _first_weights(twin))
            prior = self._outputs(twin, jnp.arange(observations.size + 1))
        replay = Replay.empty(Item(self.blank(), jnp.zeros(self.index_size)), self.replay_capacity)
        return Learner(online, online, rows, prior, self.optimiser().init(online), replay)

    def init_actor(self, learner: Learner, key: PRNGKeyArray) -> Indices:
        return jr.normal(key, (self.index_samples, self.index_size))

    def act(
        self,
        learner: Learner,
        actor: Indices,
        obs: Array,
        first: Array,
        clock: Clock,
        key: PRNGKeyArray,
    ) -> tuple[Indices, Int[Array, ""], Stats]:
        indices = jnp.where(first, self.init_actor(learner, key), actor)
        terms = self._terms(learner, obs)
        followed = optimistic_values(terms, indices)
        action = jnp.argmax(followed)
        stats = decision_stats(action, terms[:, 0], followed)
        variance = jnp.sum(terms[:, 1:] ** 2, axis=1)
        return indices, action, {**stats, "uncertainty": value_of(variance, action)}

    def record(self, learner: Learner, transitions: Transition, key: PRNGKeyArray) -> Learner:
        drawn = jr.normal(key, (len(transitions.action), self.index_size))
        directions = drawn / jnp.linalg.norm(drawn, axis=1, keepdims=True)
        return learner._replace(replay=learner.replay.add(Item(transitions, directions)))

    def update(
        self, learner: Learner, actors: Indices, key: PRNGKeyArray
    ) -> tuple[Learner, Array, Array]:
        batch_key, index_key = jr.split(key)
        batch, directions = self.sample(learner.replay, batch_key)
        indices, rows = self.init_actor(learner, index_key), learner.rows

        online, obs, target, next_obs = learner.online, batch.obs, learner.target, batch.next_obs
        if rows is not None:
            # Networks with only the batch's rows. Samples in one state share a row's gradient.
            online, obs = _with_first_weights(online, rows.online(obs)), first_copies(obs)
            target = _with_first_weights(target, rows.target(next_obs))
            next_obs = jnp.arange(self.batch_size)

        def target_of(transition: Transition, next_terms: Terms) -> Array:
            return td_target(transition, self.discount, optimistic_values(next_terms, indices))

        next_terms = self._outputs(target, next_obs) + self._prior(learner, batch.next_obs)
        targets, prior = jax.vmap(target_of)(batch, next_terms), self._prior(learner, batch.obs)

        def loss(network: Network) -> tuple[Array, Array]:
            terms = self._outputs(network, obs) + prior
            chosen = jax.vmap(jax.vmap(value_of, (1, None)))(terms, batch.action)
            errors = jax.vmap(expected_error)(chosen, targets, self.reward_noise * directions)
            return errors.mean(), chosen[:, 0].mean()

        (error, value), gradient = jax.value_and_grad(loss, has_aux=True)(online)
        if rows is not None:
            slopes = _first_weights(gradient)
            rows = rows.descend(batch.obs, slopes, self.row_learning_rate, ADAM_EPSILON)
            gradient = _with_first_weights(gradient, None)
        online, moments = self.descend(learner.online, learner.moments, gradient)
        return learner._replace(online=online, rows=rows, moments=moments), error, value

    def sync(self, learner: Learner) -> Learner:
        rows = None if learner.rows is None else learner.rows.sync()
        return learner._replace(target=learner.online, rows=rows)

    def values(self, learner: Learner, obs: Array) -> tuple[Array, Array]:
        terms = self._terms(learner, obs)
        return terms[:, 0], jnp.linalg.norm(terms[:, 1:], axis=1)

    def _new_network(self, key: PRNGKeyArray) -> Network:
        torso_key, head_key = jr.split(key)
        torso = self.new_torso(torso_key)
        width = feature_count(torso, self.task.observations)
        outputs = self.task.actions * (1 + self.index_size)
        return Network(torso, Linear(width, outputs, self.weight_init, head_key))

    def _outputs(self, network: Network, obs: Array) -> Float[Array, "sample action term"]:
        phi = jax.vmap(lambda obs: features(network.torso, self.task.observations, obs))(obs)
        return network.head(phi).reshape(len(obs), self.task.actions, -1)

    def _prior(self, learner: Learner, obs: Array) -> Float[Array, "sample action term"]:
        """The prior makes values uncertain, and leaves their means alone."""
        prior = learner.prior
        terms = self._outputs(prior, obs) if isinstance(prior, Network) else prior[obs]
        return terms.at[..., 0].set(0) * (self.prior_scale / math.sqrt(self.index_size))

    def _terms(self, learner: Learner, obs: Array) -> Terms:
        network, seen = learner.online, obs[None]
        prior = self._prior(learner, seen)
        if learner.rows is not None:
            network = _with_first_weights(network, learner.rows.online(seen))
            seen = jnp.arange(1)
        return (self._outputs(network, seen) + prior)[0]

    def sample(self, replay: Replay, key: PRNGKeyArray) -> Item:
        """A transition's age, as a share of replay, is a uniform draw to the power `recency`."""
        ages = replay.size * jr.uniform(key, (self.batch_size,)) ** self.recency
        ages = jnp.minimum(ages.astype(jnp.int32), replay.size - 1)
        return replay[(replay.added - 1 - ages) % replay.capacity]
