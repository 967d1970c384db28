"""The networks and the model that the `jax` engine would start a run with."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from leadline.agents.dqn import DQN
from leadline.core.environment import FiniteEnvironment, FiniteModel
from leadline.core.keys import stream
from leadline.engines import rounds
from leadline.parts.ensemble import Ensemble

_NUMBER = jax.ShapeDtypeStruct((), np.uint32)


class Origins:
    """Draws one member at a time, so that one compilation serves every ensemble size."""

    def __init__(self, agent: Any, env: FiniteEnvironment) -> None:
        self._members = agent.members
        alone = agent if isinstance(agent, DQN) else dataclasses.replace(agent, ensemble_size=1)
        self._numbers, shape = rounds.split_settings(alone)
        self._member = _compile_member(shape, env, *rounds.shapes_of(self._numbers))
        self._model = _compile_model(env)

    def model(self, seed: int) -> FiniteModel:
        return jax.device_get(self._model(np.uint32(seed)))

    def networks(self, seed: int) -> list[tuple[Ensemble, Ensemble | None]]:
        """See `EnsembleAgent.first_networks`."""
        members = np.arange(self._members, dtype=np.uint32)
        drawn = [self._member(self._numbers, np.uint32(seed), k) for k in members]
        return jax.tree.map(lambda *each: np.concatenate(each), *drawn)


@functools.lru_cache(maxsize=64)
def _compile_model(env: FiniteEnvironment) -> Callable[..., Any]:
    return (
        jax.jit(lambda seed: env.model(env.layout(stream(seed, "layout")))).lower(_NUMBER).compile()
    )


@functools.lru_cache(maxsize=64)
def _compile_member(
    shape: Any, env: FiniteEnvironment, structure: Any, leaves: tuple
) -> Callable[..., Any]:
    def member(numbers: Any, seed: jax.Array, k: jax.Array) -> Any:
        agent: Any = rounds.join_settings(numbers, shape, env.task)
        key = stream(seed, "learner")
        if not isinstance(agent, DQN):
            return agent.first_networks(key, k[None])
        torso, head = jax.tree.map(lambda weights: weights[None], agent.init(key).online)
        return [(Ensemble(torso, head, shared=False), None)] * 2

    return jax.jit(member).lower(jax.tree.unflatten(structure, leaves), _NUMBER, _NUMBER).compile()
