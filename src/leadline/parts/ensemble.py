"""K value functions side by side: as networks, as their sum, or as a table.

All three answer `values(observations, obs)`, where member k is asked about the batch `obs[k]` or
all about a lone batch, and `all_values(observations, obs)`, where all see one observation.
"""

import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Float, Int, PRNGKeyArray

from leadline.core.task import Observations, OneHot, Task
from leadline.parts.networks import batch_outputs, feature_count, member_outputs
from leadline.parts.torsos import Linear, Torso, WeightInit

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
        head = each(lambda key: Linear(width, math.prod(task.mask_shape), init, key), head_key)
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
        if not self.shared:
            return member_outputs(self.torso, self.head, observations, obs)
        phi = batch_outputs(self.torso, None, observations, obs.reshape(-1, *obs.shape[2:]))
        return phi.reshape(*obs.shape[:2], -1) @ self.head.weight + self.head.bias[:, None]

    def all_values(self, observations: Observations, obs: Array) -> Float[Array, "member action"]:
        return self.values(observations, jnp.asarray(obs)[None, None])[:, 0]


class Tabulated(eqx.Module):
    """Frozen values at every one-hot observation, the all-zero one included."""

    entries: Float[Array, "state member action"]

    @staticmethod
    def of(source: "Values", observations: OneHot) -> "Tabulated":
        states = jnp.arange(observations.size + 1)
        return Tabulated(source.values(observations, states[None]).swapaxes(0, 1))

    def values(self, observations: Observations, obs: Array) -> MemberValues:
        return self.entries[obs, jnp.arange(self.entries.shape[1])[:, None]]

    def all_values(self, observations: Observations, obs: Array) -> Float[Array, "member action"]:
        return self.entries[obs]


class WithPrior(eqx.Module):
    network: Ensemble
    prior: Ensemble | Tabulated

    def values(self, observations: Observations, obs: Array) -> MemberValues:
        return self.network.values(observations, obs) + self.prior.values(observations, obs)

    def all_values(self, observations: Observations, obs: Array) -> Float[Array, "member action"]:
        return self.network.all_values(observations, obs) + self.prior.all_values(observations, obs)


Values = Ensemble | Tabulated | WithPrior


def with_prior(network: Ensemble, prior: Ensemble | Tabulated | None) -> Values:
    return network if prior is None else WithPrior(network, prior)
