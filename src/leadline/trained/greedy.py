"""Playing a trained agent's greedy policy, one episode after another."""

import contextlib
import itertools
from collections.abc import Callable, Generator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from leadline.core.agent import Agent
from leadline.core.environment import Environment, HostEnvironment, Normalisers
from leadline.core.global_random import OwnGlobalRandom
from leadline.core.keys import stream
from leadline.core.task import Rows
from leadline.engines.episodes import LONGEST_EPISODE, Episode
from leadline.engines.greedy import compiled, simulated
from leadline.envs.gymnasium.filming import Camera
from leadline.envs.gymnasium.normalisers import WRAPPERS

Episodes = Generator[Episode, None, None]


def on_host(
    agent: Agent,
    learner: Any,
    env: HostEnvironment,
    seed: int,
    normalisers: Normalisers,
    notes: list[str],
    camera: Camera | None = None,
) -> Episodes:
    """Only a Gymnasium environment takes a `camera`."""
    values = jax.jit(jax.vmap(lambda *x: agent.values(*x)[0], (None, 0)))
    arguments: Any = seed, env.actors or 1, *([camera] if camera else [])
    with OwnGlobalRandom(), contextlib.closing(env.open(*arguments)) as simulator:
        notes += _unmatched(normalisers, simulator.normalisers())
        simulator.freeze(normalisers)
        for episode in simulated.episodes(
            simulator, lambda obs: np.asarray(values(learner, obs)), env.fallback_limit
        ):
            notes += [note for note in simulator.notes() if note not in notes]
            yield episode


def _unmatched(trained: Normalisers, offered: Normalisers) -> list[str]:
    return [
        f"The agent trained under {wrapper}, which this environment lacks."
        if name in trained
        else f"The agent holds no statistics for {wrapper}, so this environment's own are used, "
        "and they change as it plays."
        for name, wrapper in WRAPPERS.items()
        if (name in trained) != (name in offered)
    ]


def values_in(env: Environment, agent: Agent, learner: Any) -> Callable[[Array], Array]:
    """The values at one of this environment's observations. A saved agent takes whole rows."""

    def values_of(obs: Array) -> Array:
        observations = env.task.observations
        shown = jnp.asarray(observations.table)[obs] if isinstance(observations, Rows) else obs
        return agent.values(learner, shown)[0]

    return values_of


def layout_of(env: Environment, trained_seed: int) -> Any:
    """The one that the agent trained on: another DeepSea map is another problem."""
    return env.layout(stream(np.uint32(trained_seed), "layout"))


def in_jax(
    agent: Agent, learner: Any, env: Environment, trained_seed: int, seed: int, masked: bool
) -> Episodes:
    layout = layout_of(env, trained_seed)

    @eqx.filter_jit
    def episode(env: Environment, learner: Any, index: Any) -> compiled.Play:
        game = compiled.Game.of(env, masked, layout, np.uint32(seed), index)
        end = game.play(values_in(env, agent, learner), LONGEST_EPISODE)
        return jax.tree.map(lambda leaf: leaf[None], end)

    env = jax.tree.map(lambda leaf: jnp.asarray(leaf) if eqx.is_array(leaf) else leaf, env)
    for index in itertools.count():
        yield from compiled.results(env, episode(env, learner, np.asarray(index, np.int32)))
