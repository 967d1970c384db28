"""What a run will cost in time and memory, estimated before anything compiles."""

import functools
import itertools
import math
from typing import Any

import equinox as eqx
import jax
import numpy as np

from leadline.core.agent import Agent
from leadline.core.task import OneHot
from leadline.engines import rounds
from leadline.engines.job import Setup
from leadline.engines.kernel.adapters import adapter_for
from leadline.engines.trees import size_in_bytes
from leadline.errors import InputError
from leadline.execution.machine import machine_bytes

START_SECONDS = 6.0  # To start on each shape of agent and environment, and compile for it.
PROCESS_BYTES = 500 * 2**20  # Python with JAX loaded and a program compiled.
_GUESSED_EPISODE_LENGTH = 200
_SIZES = ("replay_capacity", "ensemble_size", "hidden_sizes", "batch_size", "posterior_batch")


def _guess(agent: Agent, name: str, default: Any) -> Any:
    """A setting by its usual name, which a user's own agent may lack or use for something else."""
    value = getattr(agent, name, None)
    return value if isinstance(value, type(default)) and value else default


def _steps(setup: Setup) -> int:
    episodes = setup.config.budget.episodes or 0
    length = getattr(setup.env, "usual_episode_length", _GUESSED_EPISODE_LENGTH)
    return (setup.rounds or 0) * setup.agent.actors or episodes * length


def seconds_per_round(setup: Setup) -> float:
    return seconds_for(setup) * setup.agent.actors / _steps(setup)


def seconds_for(setup: Setup) -> float:
    """One core's time for a whole budget. The constants roughly match a 2.6 GHz Ice Lake core."""
    agent: Any = setup.agent
    steps = _steps(setup)
    updates = agent.members * steps / _guess(agent, "update_period", 1)
    batch, hidden = _guess(agent, "batch_size", 1), _guess(agent, "hidden_sizes", (1,))
    gates = 2 if getattr(agent, "activation", "") == "glu" else 1
    inner = gates * sum(a * b for a, b in itertools.pairwise(hidden))
    observations = agent.task.observations
    first = gates * math.prod(observations.shape) * hidden[0]
    if setup.on_a_kernel:
        # Of an image, only non-zero pixels count, but all of the first layer's weights move.
        pixels = 0 if isinstance(observations, OneHot) else first * (8 + batch / 5) / 16_000
        return (
            1e-6 * (updates * (2 + pixels + inner * math.sqrt(batch) / 1100) + 0.05 * steps) + 0.02
        )
    multiplied = inner + (0 if isinstance(observations, OneHot) else first)
    if isinstance(observations, OneHot) and hasattr(agent, "row_learning_rate"):
        first = batch * hidden[0]  # Only the batch's rows move.
    per_update = 15 + (first + inner) / 800 + batch * multiplied / 5000
    per_round = 30 if setup.has_simulator else 12
    return 1e-6 * (updates * per_update + per_round * steps / agent.actors)


def bytes_for(setup: Setup) -> int:
    """One run's memory at its peak, which does not depend on its budget."""
    agent: Any = setup.agent
    return adapter_for(agent).bytes_needed() if setup.on_a_kernel else _agent_bytes(agent)


def _agent_bytes(agent: Any) -> int:
    data, task = eqx.partition(agent.task, eqx.is_array)
    numbers, shape = rounds.split_settings(agent)
    state = _state_bytes(shape, task, *rounds.shapes_of((numbers, data)))
    samples = max(_guess(agent, "batch_size", 1), _guess(agent, "posterior_batch", 1), agent.actors)
    widths = sum(_guess(agent, "hidden_sizes", ()))
    if not isinstance(task.observations, OneHot):
        widths += math.prod(agent.task.observations.shape)
    batch = 4 * samples * widths * max(4 * agent.members, agent.task.actions)
    # The state is live in the worker, and again in the checkpoint on each side of the hand-over.
    return 3 * (state + size_in_bytes(data)) + batch


@functools.lru_cache(maxsize=1024)
def _state_bytes(shape: Any, task: Any, structure: Any, leaves: tuple) -> int:
    def state(numbers: Any, data: Any) -> Any:
        agent = rounds.join_settings(numbers, shape, eqx.combine(data, task))
        return rounds.new_agent_state(agent, np.uint32(0))

    return size_in_bytes(jax.eval_shape(state, *jax.tree.unflatten(structure, leaves)))


def check_memory(setup: Setup, limit: int) -> None:
    _refuse_beyond(limit, bytes_for(setup), setup.agent)


def check_agent_memory(agent: Agent) -> None:
    _refuse_beyond(machine_bytes(), _agent_bytes(agent), agent)


def _refuse_beyond(limit: int, needed: int, agent: Agent) -> None:
    if needed + PROCESS_BYTES > limit:
        sizes = [f"agent.{name}={getattr(agent, name)}" for name in _SIZES if hasattr(agent, name)]
        sizes.append(f"the size of observations, {agent.task.observations.shape}")
        raise InputError(
            f"One run needs about {needed / 1e9:,.1f} GB of memory, but there is "
            f"{limit / 1e9:,.1f} GB. Lower one of: {', '.join(sizes)}."
        )
