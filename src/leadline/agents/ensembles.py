"""Bootstrapped DQN (Osband et al. 2016), and its form with randomized priors (2018)."""

import math
from typing import Literal, NamedTuple, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from leadline.core.agent import Clock, Stats
from leadline.core.settings import setting
from leadline.core.task import OneHot
from leadline.core.transition import Transition
from leadline.parts.control import when
from leadline.parts.ensemble import Ensemble, Tabulated, Values, with_prior
from leadline.parts.learner import LearnerState
from leadline.parts.optimiser import adamw
from leadline.parts.replay import Replay
from leadline.parts.replay_agent import ReplayAgent
from leadline.parts.td import Allowed, Batch, decision_stats, greedy_value, restricted, value_of
from leadline.parts.torsos import MLP

Members = Int[Array, " member"]


class Bootstrap(NamedTuple):
    """Each member's view of a transition. A part that is switched off is None."""

    mask: Bool[Array, " member"] | None
    noise: Float[Array, " member"] | None


class Frozen(NamedTuple):
    """An actor's member, with the trained network that it had when the episode began."""

    member: Int[Array, ""]
    network: Ensemble


def _own(views: Float[Array, "member sample member"]) -> Float[Array, "member sample"]:
    return jnp.diagonal(views, axis1=0, axis2=2).T


class BootstrappedDQN(ReplayAgent):
    """Explores by following one ensemble member for each episode.

    Its batches have the axes member, sample: the order in which XLA multiplies stacked matrices.
    """

    ensemble_size: int = setting(10, "Members of the ensemble, K.", ge=1)
    scale_learning_rate: bool = setting(False, "Multiply the learning rate by K.")
    mask_probability: float = setting(
        1.0, "Chance that a member learns from a given transition.", static=True, gt=0, le=1
    )
    reward_noise: float = setting(
        0.0, "Standard deviation of the fixed noise on each member's rewards.", static=True, ge=0
    )
    double_q: bool = setting(False, "Choose the target's action with the online member.")
    shared_trunk: bool = setting(False, "Give members one torso, and only a head each.")
    shared_batch: bool = setting(False, "Give all members the same batch in each gradient step.")
    freeze_episodes: bool = setting(
        False, "Act with the member's weights as the episode found them."
    )
    first_target: Literal["independent", "copy"] = setting(
        "independent", "The target before the first sync: an independent draw, or a copy."
    )
    diversity_probes: int = setting(128, "States at which Q-diversity is measured.", ge=1)

    @property
    def members(self) -> int:
        return self.ensemble_size

    @property
    def step_size(self) -> float:
        return self.learning_rate * (self.members if self.scale_learning_rate else 1)

    def optimiser(self) -> optax.GradientTransformation:
        return adamw(self.step_size, self.weight_decay)

    def new_ensemble(self, key: PRNGKeyArray, members: Members) -> Ensemble:
        return Ensemble.draw(
            self.task, members, self.new_torso, self.shared_trunk, self.weight_init, key
        )

    def new_prior(self, key: PRNGKeyArray, members: Members) -> Ensemble | None:
        return None

    def first_networks(
        self, key: PRNGKeyArray, members: Members
    ) -> list[tuple[Ensemble, Ensemble | None]]:
        """The online network with its prior, then the first target network with its own."""
        # One batched draw compiles faster than two.
        network_keys, prior_keys = jr.split(key, (2, 2))
        both = (
            jax.vmap(self.new_ensemble, (0, None))(network_keys, members),
            jax.vmap(self.new_prior, (0, None))(prior_keys, members),
        )
        second = 1 if self.first_target == "independent" else 0
        return [jax.tree.map(lambda w, i=i: w[i], both) for i in (0, second)]

    def init(self, key: PRNGKeyArray) -> LearnerState:
        (online, prior), (target, target_prior) = self.first_networks(key, jnp.arange(self.members))
        return self.new_learner(
            online,
            prior=self._tabulated(prior),
            target=self._frozen(target, self._tabulated(target_prior)),
            replay=self.new_replay(self._bootstrap(key)),
            probes=self.task.observations.blank()[None].repeat(self.diversity_probes, axis=0),
        )

    def init_actor(self, learner: LearnerState, key: PRNGKeyArray) -> Int[Array, ""] | Frozen:
        member = jr.randint(key, (), 0, self.members, jnp.int32)
        return Frozen(member, learner.online.only(member)) if self.freeze_episodes else member

    def act(
        self,
        learner: LearnerState,
        actor: Int[Array, ""] | Frozen,
        obs: Array,
        first: Array,
        clock: Clock,
        key: PRNGKeyArray,
        allowed: Allowed = None,
    ) -> tuple[Int[Array, ""] | Frozen, Int[Array, ""], Stats]:
        # Switching members mid-episode would reduce this to dithering.
        switch, drawn = first & (clock.before >= 0), self.init_actor(learner, key)
        actor = jax.tree.map(lambda new, old: jnp.where(switch, new, old), drawn, actor)
        values, observations = self._member_values(learner, obs), self.task.observations
        if isinstance(actor, Frozen):
            member, followed = actor.member, actor.network.all_values(observations, obs)[0]
            if learner.prior is not None:
                followed += learner.prior.all_values(observations, obs)[member]
        else:
            member, followed = actor, values[actor]
        action = jnp.argmax(restricted(followed, allowed))
        stats = decision_stats(action, values.mean(axis=0), values[member], allowed)
        return actor, action, {**stats, "uncertainty": value_of(values.var(axis=0), action)}

    def record(
        self, learner: LearnerState, transitions: Transition, key: PRNGKeyArray
    ) -> LearnerState:
        extras = jax.vmap(self._bootstrap)(jr.split(key, len(transitions.action)))
        return super().record(learner, transitions._replace(extras=extras), key)

    def slots(self, replay: Replay, key: PRNGKeyArray) -> Int[Array, "member sample"]:
        batches = 1 if self.shared_batch else self.members
        slots = replay.slots(key, (self.batch_size, batches), self.recency).T
        return jnp.repeat(slots, self.members // batches, axis=0)

    def reward(self, learner: LearnerState, transitions: Transition) -> Array:
        noise = transitions.extras.noise
        return transitions.reward if noise is None else transitions.reward + _own(noise)

    def next_value(
        self, learner: LearnerState, actors: Array, next_obs: Array, allowed: Allowed = None
    ) -> Array:
        observations, online = self.task.observations, with_prior(learner.online, learner.prior)
        selector = online.values(observations, next_obs) if self.double_q else None
        return greedy_value(learner.target.values(observations, next_obs), selector, allowed)

    def loss(
        self, online: Ensemble, learner: LearnerState, batch: Batch, targets: Array
    ) -> tuple[Array, Array]:
        values = with_prior(online, learner.prior).values(self.task.observations, batch.obs)
        chosen, mask = value_of(values, batch.action), batch.extras.mask
        errors = (chosen - targets) ** 2
        return (errors if mask is None else jnp.where(_own(mask), errors, 0)).mean(), chosen

    def sync(self, learner: LearnerState) -> LearnerState:
        return learner._replace(target=self._frozen(learner.online, learner.prior))

    def learn(
        self, learner: LearnerState, actors: Array, clock: Clock, key: PRNGKeyArray
    ) -> tuple[LearnerState, Stats]:
        def choose_probes(_: Array) -> Array:
            # Gradient steps fold small integers into this key, so take one from the far end.
            return learner.replay.sample(jr.fold_in(key, 2**32 - 1), self.diversity_probes).next_obs

        # Once after the first round, so that there are some, and again when learning starts.
        start = self.first_learning_step
        due = (clock.before == 0) | ((clock.before < start) & (start <= clock.after))
        learner = learner._replace(probes=when(due, choose_probes, learner.probes))
        return super().learn(learner, actors, clock, key)

    def values(self, learner: LearnerState, obs: Array) -> tuple[Array, Array]:
        values = self._member_values(learner, obs)
        return values.mean(axis=0), values.std(axis=0)

    def diagnose(self, learner: LearnerState) -> Stats:
        _, spread = jax.vmap(lambda obs: self.values(learner, obs))(learner.probes)
        return {"q_diversity": spread.mean()}

    def _member_values(self, learner: LearnerState, obs: Array) -> Float[Array, "member action"]:
        return with_prior(learner.online, learner.prior).all_values(self.task.observations, obs)

    def _bootstrap(self, key: PRNGKeyArray) -> Bootstrap:
        mask_key, noise_key = jr.split(key)
        mask = jr.bernoulli(mask_key, self.mask_probability, (self.members,))
        noise = self.reward_noise * jr.normal(noise_key, (self.members,))
        return Bootstrap(
            mask if self.mask_probability < 1 else None, noise if self.reward_noise > 0 else None
        )

    def _tabulated(self, prior: Ensemble | None) -> Ensemble | Tabulated | None:
        observations = self.task.observations
        # A soft target averages weights, and the average of two tables is something else.
        if prior is not None and isinstance(observations, OneHot) and not self.target_rate:
            return Tabulated.of(prior, observations)
        return prior

    @property
    def tabulates_target(self) -> bool:
        """Whether a table of the target's values takes fewer evaluations than it saves."""
        observations = self.task.observations
        lookups = self.batch_size * self.target_period / self.update_period
        return (
            isinstance(observations, OneHot)
            and observations.size < lookups
            and not self.target_rate
        )

    def _frozen(self, network: Ensemble, prior: Ensemble | Tabulated | None) -> Values:
        values, observations = with_prior(network, prior), cast(OneHot, self.task.observations)
        return Tabulated.of(values, observations) if self.tabulates_target else values


class PriorDQN(BootstrappedDQN):
    """An ensemble in which each member adds a frozen random network to its own."""

    target_period: int = 100
    prior_scale: float = setting(3.0, "Multiplies the frozen prior network's output.", ge=0)
    prior_fan_in: Literal["all", "active"] = setting(
        "active", "The one-hot inputs that scale the prior's first weights: all, or the active one."
    )

    def new_prior(self, key: PRNGKeyArray, members: Members) -> Ensemble:
        prior, observations = self.new_ensemble(key, members), self.task.observations
        one_hot = isinstance(observations, OneHot) and isinstance(prior.torso, MLP)
        if one_hot and self.prior_fan_in == "active":
            # Scaled for n² inputs, the one that is on would barely tell the states apart.
            gain = math.sqrt(observations.shape[0])
            prior = eqx.tree_at(
                lambda p: p.torso.layers[0].weight, prior, replace_fn=lambda w: gain * w
            )
        return prior.scaled(self.prior_scale)
