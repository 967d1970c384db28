"""Networks that predict each action's reward, each of which holds out its own share of the rows.

So every row has a prediction from a network that never saw it, and a model that is fitted to those
predictions trusts the networks only as far as they generalise.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from leadline.parts.namespaces import AnyArray, namespaces
from leadline.parts.td import value_of

MEMBERS = 4
_BATCH = 64
_WARMUP_STEPS = 5
# Decayed weights would become subnormal, which makes NumPy's products many times slower.
_NEGLIGIBLE = 1e-8


class Examples(NamedTuple):
    """The first `size` rows are filled. `features_at` gives the features of any of them.

    A row counts as `weights` rows in a refit, and as one in an update.
    """

    features_at: Callable[[Int[Array, " some"]], Float[Array, "some feature"]]
    actions: Int[Array, " row"]
    rewards: Float[Array, " row"]
    weights: Float[Array, " row"]
    size: Int[Array, ""]


def holder(rows: Int[AnyArray, " row"]) -> Int[AnyArray, " row"]:
    """The member that holds each row out."""
    # Steps of the golden ratio, since a log that cycles through its actions would defeat `%`.
    turns = rows.astype(np.uint32) * np.uint32(2654435769)
    return (turns // np.uint32(2**32 // MEMBERS)).astype(np.int32)


class RewardNetworks(NamedTuple):
    """Each member is a ReLU network plus a linear `shortcut`, and gives one logit per action."""

    weights: tuple[Float[Array, "member input output"], ...]
    biases: tuple[Float[Array, "member 1 output"], ...]
    shortcut: Float[Array, "member feature action"]

    @staticmethod
    def new(
        features: int, hidden: tuple[int, ...], actions: int, key: PRNGKeyArray
    ) -> "RewardNetworks":
        shapes = list(itertools.pairwise((features, *hidden, actions)))
        # One draw for all the layers compiles faster than one for each.
        drawn = jr.normal(key, (MEMBERS, sum(a * b for a, b in shapes)))
        ends = list(itertools.accumulate(a * b for a, b in shapes))
        weights = [
            part.reshape(MEMBERS, a, b) / a**0.5
            for part, (a, b) in zip(jnp.split(drawn, ends[:-1], axis=1), shapes, strict=True)
        ]
        # Small outer layers start the networks near their linear shortcuts.
        weights[0], weights[-1] = 0.3 * weights[0], 0.3 * weights[-1]
        biases = tuple(jnp.zeros((MEMBERS, 1, b)) for _, b in shapes)
        return RewardNetworks(tuple(weights), biases, jnp.zeros((MEMBERS, features, actions)))

    def logits(
        self, features: Float[AnyArray, "row feature"]
    ) -> Float[AnyArray, "member row action"]:
        xp, _ = namespaces(features)
        hidden = features
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            hidden = xp.maximum(hidden @ weight + bias, 0)
        return hidden @ self.weights[-1] + self.biases[-1] + features @ self.shortcut

    def revived(self, key: PRNGKeyArray) -> "RewardNetworks":
        """With fresh draws for the weights that have decayed away.

        The penalty empties a network while its rows are few, and no gradient leads out of zero.
        """
        features, *hidden = (weight.shape[1] for weight in self.weights)
        fresh = self.new(features, tuple(hidden), self.shortcut.shape[-1], key)

        def revive(old: Array, new: Array) -> Array:
            return jnp.where(jnp.abs(old) < 0.1 * jnp.abs(new), new, old)

        return self._replace(weights=tuple(map(revive, self.weights, fresh.weights)))

    def trained(
        self,
        examples: Examples,
        offsets: Float[Array, " action"],
        dispersions: Float[Array, " action"],
        decay: Float[Array, ""],
        steps: Int[Array, ""],
        learning_rate: float,
        key: PRNGKeyArray,
    ) -> "RewardNetworks":
        """After Adam's steps on the log loss of rewards that run from 0 to 1.

        The penalty on the weights is a prior, so it counts for less as the rows grow in number.
        """

        def loss(networks: RewardNetworks, rows: Array) -> Array:
            actions = examples.actions[rows]
            logits = networks.logits(examples.features_at(rows))
            taken = jax.vmap(value_of, (0, None))(logits, actions) + offsets[actions][None]
            losses = jax.nn.softplus(taken) - examples.rewards[rows][None] * taken
            losses = losses * examples.weights[rows][None]
            seen = holder(rows)[None] != jnp.arange(MEMBERS)[:, None]
            deviance = 2 * jnp.where(seen, losses / dispersions[actions][None], 0).sum() / _BATCH
            penalty = decay * sum((weight**2).sum() for weight in networks.weights)
            return deviance + (penalty + (networks.shortcut**2).sum()) / examples.size

        adam = optax.scale_by_adam(b2=0.99)

        def step(index: Array, state: tuple) -> tuple:
            networks, opt_state = state
            rows = (jr.uniform(jr.fold_in(key, index), (_BATCH,)) * examples.size).astype(int)
            gradient = jax.grad(loss)(networks, jnp.minimum(rows, examples.size - 1))
            moves, opt_state = adam.update(gradient, opt_state)
            rate = learning_rate * jnp.minimum((index + 1) / _WARMUP_STEPS, 1) * (1 - index / steps)
            return jax.tree.map(lambda w, move: w - rate * move, networks, moves), opt_state

        networks, _ = jax.lax.fori_loop(0, steps, step, (self, adam.init(self)))
        return jax.tree.map(lambda w: jnp.where(jnp.abs(w) < _NEGLIGIBLE, 0, w), networks)
