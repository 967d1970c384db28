"""A run's empty arrays, and compiling the kernel that fits them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from leadline.core.environment import FiniteModel
from leadline.engines.kernel import packing
from leadline.engines.kernel.adapters import adapter_for
from leadline.kernel import activations, state
from leadline.kernel.entry import Kernel

_compiled: set[tuple] = set()


def new_learner(
    agent: Any, members: int, inputs: int, capacity: int, masked: bool, pixels: np.ndarray | None
) -> state.Learner:
    activation = activations.CODES[agent.activation]
    online = state.new_ensemble(members, inputs, agent.task.actions, agent.hidden_sizes, activation)
    return state.new_learner(online, capacity, masked, pixels)


def compile_kernel(agent: Any, first: Callable[[], object] = lambda: None) -> None:
    """Loads the kernel for this agent's kind and widths from its cache, or compiles it.

    `first` is called unless it is loaded already.
    """
    adapter = adapter_for(agent)
    pixels = None if adapter.pixels is None else np.ones((1, 1), np.uint8)
    kind = type(adapter), agent.task.actions, agent.hidden_sizes, agent.activation, pixels is None
    if kind not in _compiled:
        first()
        learner, table = new_learner(agent, 1, 2, 1, False, pixels), np.ones((1, kind[1]), int)
        env = packing.new_env_state(FiniteModel(0, table, table, table, {}), np.arange(2), 1, False)
        scratch = state.new_scratch(learner, 1, 1, pixels)
        settings = packing.kernel_settings(adapter, until_discovery=False, phase=0)
        Kernel(state.Run(settings, learner, scratch, env), adapter.allocate(learner))
        _compiled.add(kind)
