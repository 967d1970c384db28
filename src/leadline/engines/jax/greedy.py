"""The `jax` engine's greedy episodes, compiled apart from its training."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from leadline.core.agent import Agent
from leadline.core.environment import Environment
from leadline.engines import rounds
from leadline.engines.greedy.compiled import Game, Play
from leadline.engines.greedy.episodes import SEED_OFFSET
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
    """A function of the environment's arrays, runs, carries, and the index of the run to play."""

    def play(data: Any, runs: RunInputs, carries: Carry, index: Array) -> Play:
        run, carry = jax.tree.map(lambda x: x[index] if runs.seed.ndim else x, (runs, carries))
        env, seed = eqx.combine(data, rules), run.seed + jnp.uint32(SEED_OFFSET)
        task = dataclasses.replace(env.task, masked=masked)
        agent = rounds.join_settings(run.numbers, shape, task)

        def episode(number: Array) -> Play:
            game = Game.of(env, masked, carry.env.layout, seed, number)
            return game.play(lambda obs: agent.values(carry.agent.learner, obs)[0], limit)

        return jax.vmap(episode)(jnp.arange(count))

    with jax.default_matmul_precision("float32"):
        return jax.jit(play).lower(*jax.tree.unflatten(structure, leaves), jnp.int32(0)).compile()
