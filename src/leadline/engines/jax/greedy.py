"""The `jax` engine's greedy episodes, compiled apart from its training."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from leadline.core.agent import Agent
from leadline.core.environment import Environment
from leadline.engines import rounds
from leadline.engines.greedy.compiled import Game, Play
from leadline.engines.jax.program import Carry, RunInputs


@functools.lru_cache(maxsize=64)
def compile_episodes(
    shape: Agent,
    rules: Environment,
    masked: bool,
    device: Any,
    count: int,
    limit: int,
    structure: Any,
    leaves: tuple,
) -> Callable[..., Play]:
    """A function of the environment's arrays, runs, carries, one run's index, and a seed."""

    def play(data: Any, runs: RunInputs, carries: Carry, index: Array, seed: Array) -> Play:
        run, carry = jax.tree.map(lambda x: x[index] if runs.seed.ndim else x, (runs, carries))
        env = eqx.combine(data, rules)
        task = dataclasses.replace(env.task, masked=masked)
        agent = rounds.join_settings(run.numbers, shape, task)

        def episode(number: Array) -> Play:
            game = Game.of(env, masked, carry.env.layout, seed, number)
            return game.play(lambda obs: agent.values(carry.agent.learner, obs)[0], limit)

        return jax.vmap(episode)(jnp.arange(count))

    shapes = *jax.tree.unflatten(structure, leaves), np.int32(0), np.uint32(0)
    with jax.default_matmul_precision("float32"):
        return jax.jit(play).lower(*shapes).compile()
