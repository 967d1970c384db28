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
from leadline.parts.td import Allowed, restricted

_LONGEST_EPISODE = 1_000_000


class _Play(NamedTuple):
    """An episode in JAX so far. `stray` is as in `checks.beyond`."""

    time: Any
    state: Any
    obs: Any
    allowed: Allowed
    earned: Any
    found: Any
    over: Any
    stray: Any


class Episode(NamedTuple):
    """It was `endless` if only Leadline's own limit ended it."""

    score: float
    success: bool
    endless: bool
    raw_return: float | None = None


Episodes = Generator[Episode, None, None]


def _greedy(agent: Agent, learner: Any, obs: Any, allowed: Allowed) -> Any:
    return jnp.argmax(restricted(agent.values(learner, obs)[0], allowed)).astype(jnp.int32)


def on_host(
    agent: Agent,
    learner: Any,
    env: HostEnvironment,
    seed: int,
    normalisers: Normalisers,
    notes: list[str],
) -> Episodes:
    """Counts only the first actor: among many, the first episodes to end are the short ones."""
    policy = jax.jit(jax.vmap(lambda *inputs: _greedy(agent, *inputs), (None, 0, 0)))
    rules = getattr(env, "rules", None)
    longest = rules.limit if rules and not rules.asked else None
    with OwnGlobalRandom(), contextlib.closing(env.open(seed, env.actors or 1)) as simulator:
        notes += _unmatched(normalisers, simulator.normalisers())
        simulator.freeze(normalisers)
        obs, earned, found, steps = simulator.start(), 0.0, False, 0
        while True:
            advance = simulator.step(np.asarray(policy(learner, obs, simulator.allowed())))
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


def in_jax(
    agent: Agent, learner: Any, env: Environment, trained_seed: int, seed: int, masked: bool
) -> Episodes:
    """The layout is the one that the agent trained on: another DeepSea map is another problem."""
    layout = env.layout(stream(np.uint32(trained_seed), "layout"))

    @eqx.filter_jit
    def episode(env: Environment, learner: Any, index: Any) -> tuple[Any, ...]:
        observations = env.task.observations
        key = rounds.round_key(np.uint32(seed), "evaluation", index)

        def step(play: _Play) -> _Play:
            obs, time = play.obs, play.time + 1
            shown = jnp.asarray(observations.table)[obs] if isinstance(observations, Rows) else obs
            action = _greedy(agent, learner, shown, play.allowed)
            state, answer = env.step(layout, play.state, action, jr.fold_in(key, time))
            step = checks.checked_step(env, answer, masked)
            earned, found = play.earned + step.reward, play.found | step.success
            over, stray = step.terminated | step.truncated, checks.stray_observation(env, obs, step)
            return _Play(time, state, step.obs, step.action_mask, earned, found, over, stray)

        def going(play: _Play) -> Any:
            sound = (play.stray == 0) & ~checks.is_stuck(play.allowed)
            return ~play.over & sound & (play.time < _LONGEST_EPISODE)

        first = checks.checked_reset(env, env.reset(layout, jr.fold_in(key, 0)), masked)
        (state, obs, allowed), no = rounds.strongly_typed(first), jnp.array(False)
        start = _Play(0, state, obs, allowed, jnp.zeros(()), no, no, jnp.uint32(0))
        end = jax.lax.while_loop(going, step, start)
        return end.earned, end.found, end.over, end.stray, ~end.over & checks.is_stuck(end.allowed)

    env = jax.tree.map(lambda leaf: jnp.asarray(leaf) if eqx.is_array(leaf) else leaf, env)
    for index in itertools.count():
        earned, found, over, stray, stuck = episode(env, learner, np.asarray(index, np.int32))
        if stray:
            raise checks.observation_error(env, int(stray.view(jnp.int32)))
        if stuck:
            raise checks.mask_error(env)
        yield Episode(float(earned), bool(found), endless=not over)
