"""K value functions side by side: as networks, as their sum, or as a table.

All three answer `values(observations, obs)`, where member k is asked about the batch `obs[k]`, and
`all_values(observations, obs)`, where every member is asked about the same observation.
"""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Float, Int, PRNGKeyArray

from leadline.core.task import Observations, OneHot, Task
from leadline.parts.networks import Linear, Torso, WeightInit, feature_count, features

MemberValues = Float[Array, "member sample action"]


class Ensemble(eqx.Module):
    """Linear heads, on a torso each or on one that they share. Members are the leading axis."""

    torso: Torso
    head: Linear
    shared: bool = eqx.field(static=True)

    @staticmethod
    def draw(
        task: Task,
        members: Int[Array, " member"],
        new_torso: Callable[[PRNGKeyArray], Torso],
        shared: bool,
        init: WeightInit,
        key: PRNGKeyArray,
    ) -> "Ensemble":
        """The members with these numbers. Each is the same whichever others are drawn."""
        torso_key, head_key = jr.split(key)
        width = feature_count(eqx.filter_eval_shape(new_torso, key), task.observations)

        def each(new: Callable[[PRNGKeyArray], Any], key: PRNGKeyArray) -> Any:
            return jax.vmap(lambda member: new(jr.fold_in(key, member)))(members)

        torso = new_torso(torso_key) if shared else each(new_torso, torso_key)
        head = each(lambda key: Linear(width, task.actions, init, key), head_key)
        return Ensemble(torso, head, shared)

    def scaled(self, factor: float) -> "Ensemble":
        return Ensemble(self.torso, jax.tree.map(lambda w: factor * w, self.head), self.shared)

    def only(self, member: Int[Array, ""]) -> "Ensemble":
        """An ensemble of that one member."""

        def pick(part: Any) -> Any:
            return jax.tree.map(lambda w: w[member][None], part)

        return Ensemble(
            self.torso if self.shared else pick(self.torso), pick(self.head), self.shared
        )

    def values(self, observations: Observations, obs: Array) -> MemberValues:
        def member(torso: Torso, head: Linear, batch: Array) -> Array:
            return jax.vmap(lambda one: head(features(torso, observations, one)))(batch)

        return jax.vmap(member, (None if self.shared else 0, 0, 0))(self.torso, self.head, obs)

    def all_values(self, observations: Observations, obs: Array) -> Float[Array, "member action"]:
        def member(torso: Torso, head: Linear) -> Array:
            return head(features(torso, observations, obs))

        return jax.vmap(member, (None if self.shared else 0, 0))(self.torso, self.head)


class Table(eqx.Module):
    """Frozen values at every one-hot observation, the all-zero one included."""

    entries: Float[Array, "state member action"]

    @staticmethod
    def of(source: "Values", observations: OneHot) -> "Table":
        states = jnp.arange(observations.size + 1)
        return Table(jax.vmap(lambda obs: source.all_values(observations, obs))(states))

    def values(self, observations: Observations, obs: Array) -> MemberValues:
        return self.entries[obs, jnp.arange(len(obs))[:, None]]

    def all_values(self, observations: Observations, obs: Array) -> Float[Array, "member action"]:
        return self.entries[obs]


class WithPrior(eqx.Module):
    network: Ensemble
    prior: Ensemble | Table

    def values(self, observations: Observations, obs: Array) -> MemberValues:
        return self.network.values(observations, obs) + self.prior.values(observations, obs)

    def all_values(self, observations: Observations, obs: Array) -> Float[Array, "member action"]:
        return self.network.all_values(observations, obs) + self.prior.all_values(observations, obs)


Values = Ensemble | Table | WithPrior


def with_prior(network: Ensemble, prior: Ensemble | Table | None) -> Values:
    return network if prior is None else WithPrior(network, prior)
