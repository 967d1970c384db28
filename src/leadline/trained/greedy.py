"""Playing a trained agent's greedy policy, one episode after another."""

import contextlib
import itertools
from collections.abc import Generator
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np

from leadline.core.agent import Agent
from leadline.core.environment import Environment, HostEnvironment, Normalisers
from leadline.core.global_random import OwnGlobalRandom
from leadline.core.keys import stream
from leadline.core.task import Rows
from leadline.engines import rounds
from leadline.engines.jax import checks
from leadline.envs.gymnasium.normalisers import WRAPPERS

_LONGEST_EPISODE = 1_000_000


class Episode(NamedTuple):
    """It was `endless` if only Leadline's own limit ended it."""

    score: float
    success: bool
    endless: bool
    raw_return: float | None = None


Episodes = Generator[Episode, None, None]


def _greedy(agent: Agent, learner: Any, obs: Any) -> Any:
    return jnp.argmax(agent.values(learner, obs)[0]).astype(jnp.int32)


def on_host(
    agent: Agent,
    learner: Any,
    env: HostEnvironment,
    seed: int,
    normalisers: Normalisers,
    notes: list[str],
) -> Episodes:
    """Counts only the first actor: among many, the first episodes to end are the short ones."""
    policy = jax.jit(jax.vmap(lambda learner, obs: _greedy(agent, learner, obs), (None, 0)))
    rules = getattr(env, "rules", None)
    longest = rules.limit if rules and not rules.asked else None
    with OwnGlobalRandom(), contextlib.closing(env.open(seed, env.actors or 1)) as simulator:
        notes += _unmatched(normalisers, simulator.normalisers())
        simulator.freeze(normalisers)
        obs, earned, found, steps = simulator.start(), 0.0, False, 0
        while True:
            advance = simulator.step(np.asarray(policy(learner, obs)))
            step: Any = advance.step
            obs = advance.obs
            if advance.real[0]:
                earned, found = earned + float(step.reward[0]), found or bool(step.success[0])
                steps += 1
                if step.terminated[0] or step.truncated[0]:
                    total, count = simulator.drain().get("raw_return", (0, 0))
                    notes += [note for note in simulator.notes() if note not in notes]
                    endless = steps == longest and not step.terminated[0]
                    yield Episode(earned, found, endless, total / count if count else None)
                    earned, found, steps = 0.0, False, 0


def _unmatched(trained: Normalisers, offered: Normalisers) -> list[str]:
    return [
        f"The agent trained under {wrapper}, which this environment lacks."
        if name in trained
        else f"The agent holds no statistics for {wrapper}, so this environment's own are used, "
        "and they change as it plays."
        for name, wrapper in WRAPPERS.items()
        if (name in trained) != (name in offered)
    ]


def in_jax(agent: Agent, learner: Any, env: Environment, trained_seed: int, seed: int) -> Episodes:
    """The layout is the one that the agent trained on: another DeepSea map is another problem."""
    layout = env.layout(stream(np.uint32(trained_seed), "layout"))

    @eqx.filter_jit
    def episode(env: Environment, learner: Any, index: Any) -> tuple[Any, ...]:
        observations = env.task.observations
        key = rounds.round_key(np.uint32(seed), "evaluation", index)

        def step(loop: tuple) -> tuple:
            time, state, obs, earned, found, _, _ = loop
            shown = jnp.asarray(observations.table)[obs] if isinstance(observations, Rows) else obs
            action = _greedy(agent, learner, shown)
            state, answer = env.step(layout, state, action, jr.fold_in(key, time + 1))
            step = checks.checked_step(env, answer)
            over, stray = step.terminated | step.truncated, checks.stray_observation(env, obs, step)
            return (
                time + 1,
                state,
                step.obs,
                earned + step.reward,
                found | step.success,
                over,
                stray,
            )

        def going(loop: tuple) -> Any:
            return ~loop[5] & (loop[6] == 0) & (loop[0] < _LONGEST_EPISODE)

        state, obs = rounds.strongly_typed(env.reset(layout, jr.fold_in(key, 0)))
        obs, no = checks.checked_obs(env, obs, "reset"), jnp.array(False)
        return jax.lax.while_loop(
            going, step, (0, state, obs, jnp.zeros(()), no, no, jnp.uint32(0))
        )[3:]

    env = jax.tree.map(lambda leaf: jnp.asarray(leaf) if eqx.is_array(leaf) else leaf, env)
    for index in itertools.count():
        earned, found, over, stray = episode(env, learner, np.asarray(index, np.int32))
        if stray:
            raise checks.observation_error(env, int(stray.view(jnp.int32)))
        yield Episode(float(earned), bool(found), endless=not over)
