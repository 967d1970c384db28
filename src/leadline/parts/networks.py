"""A torso with a head: drawing one, and evaluating it on an observation or on batches of them."""

import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Float, PRNGKeyArray

from leadline.core.task import Codes, Observations, OneHot
from leadline.parts.perceptron import WIDEST, Layer, perceptron
from leadline.parts.torsos import (
    MLP,
    Activation,
    BoardNet,
    ConvNet,
    Linear,
    Standardised,
    Torso,
    WeightInit,
    trainable,
)


def features(torso: Torso, observations: Observations, obs: Array) -> Float[Array, " feature"]:
    if isinstance(torso, MLP) and isinstance(observations, OneHot):
        return torso.on_one_hot(obs)
    return torso(observations.features(obs))


def feature_count(torso: Torso, observations: Observations) -> int:
    return eqx.filter_eval_shape(features, torso, observations, observations.blank()).size


def _last_layers(torso: Any) -> MLP | None:
    """The perceptron in which a torso ends, if native code can compute it."""
    torso = torso.inner if isinstance(torso, Standardised) else torso
    torso = torso.mlp if type(torso) in (ConvNet, BoardNet) else torso
    if (
        type(torso) is not MLP
        or torso.activation != "relu"
        or jnp.result_type(float) != jnp.float32
    ):
        return None
    return torso if all(layer.bias.shape[-1] <= WIDEST for layer in torso.layers) else None


def _before_last_layers(torso: Any, observations: Any, obs: Array) -> Array:
    x = jax.vmap(jax.vmap(observations.features))(obs)
    if isinstance(torso, Standardised):  # All members have the same scale.
        first = jax.tree.map(lambda weights: weights[0], torso)
        torso, x = torso.inner, jax.vmap(jax.vmap(first.standardise))(x)
    x = torso.convolve(x) if isinstance(torso, ConvNet) else x
    return x.reshape(*x.shape[:2], -1)


def member_outputs(
    torso: Torso, head: Linear | None, observations: Observations, obs: Array
) -> Float[Array, "member sample output"]:
    """Of networks stacked along a first axis. `obs` has a batch for each, or one for all."""

    def over_members(function: Any, *stacked: Any) -> Array:
        over_samples = jax.vmap(function, (*[None] * len(stacked), 0))
        axis, batches = (None, obs[0]) if len(obs) == 1 else (0, obs)
        return jax.vmap(over_samples, (*[0] * len(stacked), axis))(*stacked, batches)

    def plain(torso: Torso, head: Linear | None, obs: Array) -> Array:
        return (head or (lambda x: x))(features(torso, observations, obs))

    if (mlp := _last_layers(torso)) is None or (head and head.bias.shape[-1] > WIDEST):
        return over_members(plain, torso, head)
    norms: Any = mlp.norms or [()] * len(mlp.layers)
    layers = [Layer(x.weight, x.bias, *norm) for x, norm in zip(mlp.layers, norms, strict=True)]
    layers += [Layer(head.weight, head.bias)] if head else []
    if mlp is torso and isinstance(observations, OneHot):
        x, layers[0] = over_members(Linear.row, mlp.layers[0]), layers[0]._replace(weight=None)
    elif isinstance(torso, BoardNet):
        x = over_members(BoardNet.embed, torso)
    else:
        x = _before_last_layers(torso, observations, obs)
    return perceptron(head is not None, x, tuple(layers))


def batch_outputs(
    torso: Torso, head: Linear | None, observations: Observations, obs: Array
) -> Float[Array, "sample output"]:
    """Of one network. Without a head, they are its features."""
    torso, head = jax.tree.map(lambda weights: weights[None], (torso, head))
    return member_outputs(torso, head, observations, obs[None])[0]


class QNetwork(NamedTuple):
    """A torso and a linear head."""

    torso: Torso
    head: Linear

    def __call__(self, observations: Observations, obs: Array) -> Float[Array, " output"]:
        return self.on_batch(observations, jnp.asarray(obs)[None])[0]

    def on_batch(self, observations: Observations, obs: Array) -> Float[Array, "sample output"]:
        """On a CPU, this and its gradient are several times as fast as a `vmap` of the call."""
        return batch_outputs(self.torso, self.head, observations, obs)


class Architecture(NamedTuple):
    """How to draw a network: hidden layers, after convolutions if it sees images.

    `network` is a torso's class to use instead. One that is `standardised` scales its input as
    `Spread.applied_to` last told it to.
    """

    hidden_sizes: tuple[int, ...] = (64, 64)
    activation: Activation = "relu"
    weight_init: WeightInit = "uniform"
    layer_norm: bool = False
    standardised: bool = False
    network: type | None = None
    embedding_size: int = 0

    def torso(self, observations: Observations, key: PRNGKeyArray) -> Torso:
        shape = observations.shape
        layers = self.hidden_sizes, self.activation, self.weight_init, key, self.layer_norm
        if self.network is not None:
            torso = trainable(self.network(shape, key))
        elif self.embedding_size and isinstance(observations, Codes):
            size, own_key = self.embedding_size, jr.fold_in(key, 2**32 - 1)
            torso = BoardNet(observations, size, lambda inputs: MLP(inputs, *layers), own_key)
        else:
            torso = ConvNet(shape, *layers) if len(shape) == 3 else MLP(math.prod(shape), *layers)
        if self.standardised:
            return Standardised(torso, jnp.zeros(shape), jnp.ones(shape))
        return torso

    def with_head(
        self, torso: Torso, observations: Observations, outputs: int, key: PRNGKeyArray
    ) -> QNetwork:
        width = feature_count(torso, observations)
        return QNetwork(torso, Linear(width, outputs, self.weight_init, key))

    def q_network(self, observations: Observations, outputs: int, key: PRNGKeyArray) -> QNetwork:
        torso_key, head_key = jr.split(key)
        return self.with_head(self.torso(observations, torso_key), observations, outputs, head_key)
