"""The networks that the JAX engines would start a run with."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from leadline.core.keys import stream
from leadline.core.task import Dense, Rows, Task
from leadline.engines import rounds
from leadline.engines.dense import allocation
from leadline.engines.job import Arrays
from leadline.engines.trees import flatten
from leadline.kernel.dense import state


def first_networks(agent: Any, seed: int) -> Arrays:
    """What the JAX engines would draw: `online`, `target`, and any priors and directions."""
    task = agent.task
    if isinstance(task.observations, Rows):  # Only its shape matters, and a cache can key on that.
        task = Task(Dense(task.observations.shape), task.actions)
    numbers, shape = rounds.split_settings(agent)
    return flatten(_drawing(shape, task)(numbers, np.uint32(seed)))


@functools.lru_cache(maxsize=64)
def _drawing(shape: Any, task: Task) -> Callable[..., Any]:
    def draw(numbers: Any, seed: jax.Array) -> dict[str, Any]:
        agent: Any = rounds.join_settings(numbers, shape, task)
        key, kind = stream(seed, "learner"), allocation.kind_of(agent)
        if kind == state.ENSEMBLE:
            (online, prior), (target, other) = agent.first_networks(key, np.arange(agent.members))
            return {"online": online, "prior": prior, "target": target, "target_prior": other}
        learner = agent.init(key)
        drawn = {"online": learner.online, "target": learner.online}
        return drawn | {name: getattr(learner, name, None) for name in ("posterior", "cells")}

    return jax.jit(draw)
