"""A run's empty arrays, and compiling the kernel that fits them."""

import functools
from typing import Any

import numpy as np

from leadline.agents.bayesian_dqn import BayesianDQN
from leadline.core.environment import FiniteModel
from leadline.core.task import Rows
from leadline.engines.kernel import packing
from leadline.kernel import activations, state
from leadline.kernel.entry import Kernel
from leadline.kernel.posterior import Regression
from leadline.kernel.thompson import Bayes, new_bayes


def pixels_of(agent: Any) -> np.ndarray | None:
    observations = agent.task.observations
    return np.asarray(observations.table) if isinstance(observations, Rows) else None


def new_buffers(agent: Any, states: int) -> tuple[state.Learner, state.Scratch, Bayes | None]:
    activation, actions = activations.CODES[agent.activation], agent.task.actions
    pixels = pixels_of(agent)
    inputs = states if pixels is None else pixels.shape[1] + 1
    online = state.new_ensemble(agent.members, inputs, actions, agent.hidden_sizes, activation)
    masked = getattr(agent, "mask_probability", 1) < 1
    learner = state.new_learner(online, agent.replay_capacity, masked, pixels)
    scratch = state.new_scratch(learner, agent.batch_size, agent.actors, pixels)
    if not isinstance(agent, BayesianDQN):
        return learner, scratch, None
    kinds = Regression.__annotations__.items()
    regression = Regression(*(kind(getattr(agent, name)) for name, kind in kinds))
    return learner, scratch, new_bayes(regression, learner, agent.hidden_sizes[1], agent.actors)


def compile_kernel(agent: Any) -> None:
    """Loads the kernel for this agent's kind and widths from its cache, or compiles it."""
    kind = isinstance(agent, BayesianDQN), isinstance(agent.task.observations, Rows)
    _compile(agent.task.actions, agent.hidden_sizes, activations.CODES[agent.activation], *kind)


@functools.cache
def _compile(
    actions: int, widths: tuple[int, ...], activation: int, bayesian: bool, images: bool
) -> None:
    pixels = np.ones((1, 1), np.uint8) if images else None
    online = state.new_ensemble(1, 2, actions, widths, activation)
    learner = state.new_learner(online, 1, False, pixels)
    table = np.ones((1, actions), int)
    world = packing.new_world(FiniteModel(0, table, table, table, {}), np.arange(2), 1, False)
    settings = state.Settings(0, False, False, 1.0, 1.0, 0.0, 1, 1, 1, False, 0)
    bayes = new_bayes(Regression(1.0, 1.0, 0.0, 0.0, 1, 1), learner, 1, 1) if bayesian else None
    Kernel(settings, learner, world, state.new_scratch(learner, 1, 1, pixels), bayes)
