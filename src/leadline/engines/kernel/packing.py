"""Turning an agent's first weights and an environment's tables into the kernel's arrays."""

import sys
from typing import Any

import jax
import numpy as np

from leadline.core.environment import Chance, FiniteModel
from leadline.engines.kernel.adapters.base import Adapter
from leadline.kernel import activations
from leadline.kernel.network import Network
from leadline.kernel.state import ACTOR, INDEX, EnvState, Settings
from leadline.parts.ensemble import Ensemble


def kernel_settings(adapter: Adapter, until_discovery: bool, phase: int) -> Settings:
    agent = adapter.agent
    return Settings(
        activation=activations.CODES[agent.activation],
        shared_batch=adapter.shared_batch,
        fixed_head=False,
        discount=agent.discount,
        learning_rate=agent.learning_rate,
        weight_decay=agent.weight_decay,
        first_learning_step=agent.first_learning_step,
        update_period=agent.update_period,
        # A bandit's targets are its rewards, so its target network is never read.
        target_period=agent.target_period if adapter.pixels is None else sys.maxsize,
        until_discovery=until_discovery,
        phase=phase,
    )._replace(**adapter.settings())


def _chance(model: FiniteModel) -> Chance:
    return model.chance or Chance(0.0, model.successor, np.zeros_like(model.reward))


def reachable(model: FiniteModel) -> np.ndarray:
    """The observations that an episode can meet, in order, and then the all-zero one."""
    successor = np.hstack([model.successor, _chance(model).slipped])
    seen = np.zeros(len(successor) + 1, bool)
    seen[-1] = True
    frontier = np.array([model.start])
    while len(frontier):
        seen[frontier] = True
        frontier = np.unique(successor[frontier])
        frontier = frontier[~seen[frontier]]
    return np.flatnonzero(seen)


def new_env_state(
    model: FiniteModel, observations: np.ndarray, actors: int, frozen: bool
) -> EnvState:
    """The model over the kernel's states: state i is `observations[i]`."""
    tables = (model.successor, model.reward, model.success, *_chance(model)[1:])
    successor, reward, success, slipped, noise = (np.asarray(x)[observations[:-1]] for x in tables)
    start = int(np.searchsorted(observations, int(model.start)))
    at_start = np.zeros(actors, ACTOR)
    at_start["state"] = start
    return EnvState(
        start=start,
        successor=np.searchsorted(observations, successor).astype(INDEX),
        slipped=np.searchsorted(observations, slipped).astype(INDEX),
        reward=reward.astype(np.float32),
        noise=noise.astype(np.float32),
        success=success.astype(bool),
        visits=np.zeros(successor.shape, np.int64),
        actors=at_start,
        policies=np.zeros((actors * frozen, len(observations)), INDEX),
    )


def views(packed: Network, like: Ensemble, part: int = 0) -> list[np.ndarray]:
    """Views into `packed` of each weight and bias, without padding: [member, ..., gate, unit].

    `part` 0 is the weights, and 1 and 2 are Adam's moments. The first layer has a row for each
    pixel, or for each kernel state but the last. The row after those stays zero.
    """
    first, second, head = (np.split(layer, 3, axis=2)[part] for layer in packed)
    gates = second.shape[2] // head.shape[2]
    torso: Any = like.torso
    inputs, units = torso.layers[1].weight.shape[1], like.head.weight.shape[1]
    first = first.reshape(*first.shape[:2], gates, -1)[..., :inputs]
    second = second.reshape(*second.shape[:2], gates, -1)[..., :units]
    actions = head.shape[1] - 1
    return [
        *(first[:, :-2], first[:, -1]),
        *(second[:, :inputs], second[:, -1]),
        *(head[:, :actions, :units].transpose(0, 2, 1), head[:, actions, :actions]),
    ]


def pack(packed: Network, ensemble: Ensemble, inputs: np.ndarray) -> None:
    """`inputs` names the rows of the first layer to keep, and then one for the row of zeros."""
    first, *rest = (np.asarray(leaf) for leaf in jax.tree.leaves(ensemble))
    for view, leaf in zip(views(packed, ensemble), [first[:, inputs[:-1]], *rest], strict=True):
        view[...] = leaf.reshape(view.shape)
