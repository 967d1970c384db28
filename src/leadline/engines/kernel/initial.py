"""The networks and the model that the `jax` engine would start a run with."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from leadline.core.environment import FiniteBandit, FiniteEnvironment, FiniteModel
from leadline.core.keys import stream
from leadline.core.task import Dense, Task
from leadline.engines import rounds
from leadline.engines.kernel.adapters import adapter_for
from leadline.engines.kernel.adapters.base import Adapter, FirstNetworks

_NUMBER = jax.ShapeDtypeStruct((), np.uint32)
# Threads that start together would otherwise each compile the same functions.
_COMPILING = threading.Lock()


class Initialiser:
    """Draws one member at a time, so that one compilation serves every ensemble size."""

    def __init__(self, adapter: Adapter, env: Any) -> None:
        self._members, self._env, task = adapter.agent.members, env, adapter.agent.task
        self._numbers, shape = rounds.split_settings(adapter.one_member())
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

    def networks(self, seed: int) -> FirstNetworks:
        members = np.arange(self._members, dtype=np.uint32)
        drawn = [self._member(self._numbers, np.uint32(seed), k) for k in members]
        return jax.tree.map(lambda *each: np.concatenate(each), *drawn)


@functools.lru_cache(maxsize=64)
def _compile_model(env: FiniteEnvironment) -> Callable[..., Any]:
    return (
        jax.jit(lambda seed: env.model(env.layout(stream(seed, "layout")))).lower(_NUMBER).compile()
    )


@functools.lru_cache(maxsize=64)
def _compile_member(shape: Any, task: Task, structure: Any, leaves: tuple) -> Callable[..., Any]:
    def member(numbers: Any, seed: jax.Array, k: jax.Array) -> Any:
        adapter = adapter_for(rounds.join_settings(numbers, shape, task))
        return adapter.first_networks(stream(seed, "learner"), k)

    return jax.jit(member).lower(jax.tree.unflatten(structure, leaves), _NUMBER, _NUMBER).compile()
