"""The networks and the model that the `jax` engine would start a run with."""

import dataclasses
import functools
import threading
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import numpy as np

from leadline.agents.dqn import DQN
from leadline.agents.ensembles import EnsembleAgent
from leadline.core.environment import FiniteBandit, FiniteEnvironment, FiniteModel
from leadline.core.keys import stream
from leadline.core.task import Dense, Task
from leadline.engines import rounds
from leadline.parts.ensemble import Ensemble
from leadline.parts.networks import Linear, Torso

_NUMBER = jax.ShapeDtypeStruct((), np.uint32)
# Threads that start together would otherwise each compile the same functions.
_COMPILING = threading.Lock()


class Origins:
    """Draws one member at a time, so that one compilation serves every ensemble size."""

    def __init__(self, agent: Any, env: Any) -> None:
        self._members, self._env, task = agent.members, env, agent.task
        alone = (
            dataclasses.replace(agent, ensemble_size=1)
            if isinstance(agent, EnsembleAgent)
            else agent
        )
        self._numbers, shape = rounds.split_settings(alone)
        with _COMPILING:
            if isinstance(env, FiniteBandit):
                # The first weights depend only on the images' size, and a cache can key on that.
                task = Task(Dense(task.observations.shape), task.actions)
            else:
                self._model = _compile_model(env)
            self._member = _compile_member(shape, task, *rounds.shapes_of(self._numbers))

    def model(self, seed: int) -> FiniteModel:
        if isinstance(self._env, FiniteBandit):
            return self._env.model()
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


def _with_mean_as_head(learner: Any) -> tuple[Torso, Linear]:
    """Bayesian DQN's mean values as an ordinary network."""
    weight = learner.posterior.mean.T
    features, actions = weight.shape
    like = Linear(features, actions, "lecun", jax.random.key(0))
    head = eqx.tree_at(lambda x: (x.weight, x.bias), like, (weight, np.zeros(actions, np.float32)))
    return learner.torso, head


@functools.lru_cache(maxsize=64)
def _compile_member(shape: Any, task: Task, structure: Any, leaves: tuple) -> Callable[..., Any]:
    def member(numbers: Any, seed: jax.Array, k: jax.Array) -> Any:
        agent: Any = rounds.join_settings(numbers, shape, task)
        key = stream(seed, "learner")
        if isinstance(agent, EnsembleAgent):
            return agent.first_networks(key, k[None])
        learner = agent.init(key)
        network = learner.online if isinstance(agent, DQN) else _with_mean_as_head(learner)
        torso, head = jax.tree.map(lambda weights: weights[None], network)
        return [(Ensemble(torso, head, shared=False), None)] * 2

    return jax.jit(member).lower(jax.tree.unflatten(structure, leaves), _NUMBER, _NUMBER).compile()
