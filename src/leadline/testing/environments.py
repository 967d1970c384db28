"""The contract of an environment."""

import contextlib
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np

from leadline.config.building import build_env, find_env, split_by_owner
from leadline.config.study_file import flattened
from leadline.core.agent import Agent
from leadline.core.environment import Environment, HostEnvironment, Problem, Step
from leadline.core.global_random import OwnGlobalRandom
from leadline.core.keys import stream
from leadline.core.task import Dense, Observations, OneHot
from leadline.engines import checks, rounds
from leadline.envs import masking
from leadline.errors import InputError
from leadline.parts.td import random_action
from leadline.testing.checks import require, require_pure, require_same_shapes


def check_environment(
    env: Any, settings: Mapping[str, Any] | None = None, *, steps: int = 2000
) -> None:
    """Raises an `AssertionError` that names the first rule that the environment breaks.

    `env` and `settings` are as for `run`. It plays so many `steps` at random among the allowed
    actions, in which at least one episode must end.
    """
    cls, source = find_env(env)
    settings, masks_wanted = masking.take_setting(flattened(settings or {}), cls)
    problem = build_env(cls, source, split_by_owner(settings, Agent, cls)[1])
    draws = np.random.default_rng(0).random(steps, np.float32)
    try:
        _check(problem, draws, masking.task_for(problem, masks_wanted).masked)
    except InputError as error:  # The engines' own checks.
        raise AssertionError(str(error)) from None


def _check(problem: Problem, draws: np.ndarray, masked: bool) -> None:
    if isinstance(problem, HostEnvironment):
        played, again = (_play_on_host(problem, draws) for _ in range(2))
        same = all(map(np.array_equal, played[:5], again[:5]))
        require(same, "The same seed and actions led elsewhere. Draw from `self.np_random`.")
    else:
        assert isinstance(problem, Environment)
        require_pure(lambda: _play_in_jax(problem, draws, masked), "The environment")
        obs, played, stuck = jax.device_get(jax.jit(lambda: _play_in_jax(problem, draws, masked))())
        if stuck.any():
            raise checks.mask_error(problem)
        _check_values(problem.task.observations, obs)
    _check_values(problem.task.observations, np.asarray(played.obs))
    require(np.isfinite(played.reward).all(), "A reward was not finite.")
    ends = np.flatnonzero(np.logical_or(played.terminated, played.truncated))
    require(
        len(ends), f"No episode ended in {len(draws):,} steps. Truncate them, or raise `steps`."
    )
    lengths, declared = set(np.diff(ends, prepend=-1).tolist()), problem.episode_length
    fault = f"`episode_length` is {declared}, but episodes lasted {sorted(lengths)} steps."
    require(declared is None or lengths == {declared}, fault)


def _check_values(declared: Observations, obs: np.ndarray) -> None:
    kind = declared.blank().dtype
    fits = kind.kind == "f" or np.array_equal(obs.astype(kind), obs)
    require(fits, f"An observation has values that its type, {kind}, cannot hold.")
    if isinstance(declared, OneHot):
        strays = obs[(obs < 0) | (obs > declared.size)]
        require(not len(strays), f"The observation {strays[:1]} is not from 0 to {declared.size}.")
    elif isinstance(declared, Dense):
        require(np.isfinite(obs).all(), "An observation was not finite.")


def _play_on_host(env: HostEnvironment, draws: np.ndarray) -> Step:
    """The first actor's steps."""
    actors = env.actors or 1
    everything = np.ones((actors, *env.task.mask_shape), bool)
    with OwnGlobalRandom(), contextlib.closing(env.open(0, actors)) as simulator:
        simulator.start()
        advances = []
        for draw in draws:
            masks = everything if (allowed := simulator.allowed()) is None else allowed
            passed = masks.cumsum(axis=-1) > float(draw) * masks.sum(axis=-1, keepdims=True)
            advances.append(simulator.step(passed.argmax(axis=-1)))
    steps = [advance.step for advance in advances if advance.real[0]]
    return jax.tree.map(lambda *columns: np.array(columns)[:, 0], *steps)


def _play_in_jax(env: Environment, draws: np.ndarray, masked: bool) -> tuple[Any, Step, Any]:
    """For every step, an episode's first observation, the step, and whether nothing was allowed."""
    layout = env.layout(stream(0, "layout"))

    def reset(key: Any) -> tuple[tuple[Any, Any], Any]:
        first = rounds.strongly_typed(env.reset(layout, key))
        state, _, allowed = checks.checked_reset(env, first, masked)
        return (state, allowed), first[1]

    def play(now: tuple[Any, Any], inputs: tuple[Any, Any]) -> tuple[Any, tuple[Any, Step, Any]]:
        (state, allowed), (draw, (step_key, reset_key)) = now, inputs
        draws = jnp.full(env.task.action_shape, draw)
        action = random_action(draws, env.task.action_sizes or env.task.actions, allowed)
        after, step = rounds.strongly_typed(env.step(layout, state, action, step_key))
        fresh, obs = reset(reset_key)
        require_same_shapes(state, after, "The environment's state")
        going_on = after, checks.checked_step(env, step, masked).action_mask
        over = jnp.logical_or(step.terminated, step.truncated)
        picked = jax.tree.map(lambda a, b: jnp.where(over, a, b), fresh, going_on)
        return picked, (obs, step, checks.is_stuck(allowed))

    keys = jr.split(stream(0, "step"), (len(draws), 2))
    return jax.lax.scan(play, reset(stream(0, "first reset"))[0], (draws, keys))[1]
