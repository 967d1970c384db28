"""The contract of an environment."""

import contextlib
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np

from leadline.config.setups import build_env, find_env, split_by_owner
from leadline.config.study_file import flattened
from leadline.core.agent import Agent
from leadline.core.environment import Environment, HostEnvironment, Problem, Step
from leadline.core.global_random import OwnGlobalRandom
from leadline.core.keys import stream
from leadline.core.task import Dense, Observations, OneHot
from leadline.engines import rounds
from leadline.engines.jax import checks
from leadline.errors import InputError
from leadline.testing.checks import require, require_pure, require_same_shapes


def check_environment(
    env: Any, settings: Mapping[str, Any] | None = None, *, steps: int = 2000
) -> None:
    """Raises an `AssertionError` that names the first rule that the environment breaks.

    `env` and `settings` are as for `run`. It plays so many `steps` at random, in which at least
    one episode must end.
    """
    cls, source = find_env(env)
    problem = build_env(cls, source, split_by_owner(flattened(settings or {}), Agent, cls)[1])
    actions = np.random.default_rng(0).integers(problem.task.actions, size=steps, dtype=np.int32)
    try:
        _check(problem, actions)
    except InputError as error:  # The engines' own checks.
        raise AssertionError(str(error)) from None


def _check(problem: Problem, actions: np.ndarray) -> None:
    if isinstance(problem, HostEnvironment):
        played, again = (_play_on_host(problem, actions) for _ in range(2))
        same = all(map(np.array_equal, played[:5], again[:5]))
        require(same, "The same seed and actions led elsewhere. Draw from `self.np_random`.")
    else:
        assert isinstance(problem, Environment)
        require_pure(lambda: _play_in_jax(problem, actions), "The environment")
        obs, played = jax.device_get(jax.jit(lambda: _play_in_jax(problem, actions))())
        _check_values(problem.task.observations, obs)
    _check_values(problem.task.observations, np.asarray(played.obs))
    require(np.isfinite(played.reward).all(), "A reward was not finite.")
    ends = np.flatnonzero(np.logical_or(played.terminated, played.truncated))
    require(
        len(ends), f"No episode ended in {len(actions):,} steps. Truncate them, or raise `steps`."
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


def _play_on_host(env: HostEnvironment, actions: np.ndarray) -> Step:
    """The first actor's steps."""
    actors = env.actors or 1
    with OwnGlobalRandom(), contextlib.closing(env.open(0, actors)) as simulator:
        simulator.start()
        advances = [simulator.step(np.full(actors, action)) for action in actions]
    steps = [advance.step for advance in advances if advance.real[0]]
    return jax.tree.map(lambda *columns: np.array(columns)[:, 0], *steps)


def _play_in_jax(env: Environment, actions: np.ndarray) -> tuple[Any, Step]:
    """The first observation of an episode for every step, and the steps."""
    layout = env.layout(stream(0, "layout"))

    def play(state: Any, inputs: tuple[Any, Any]) -> tuple[Any, tuple[Any, Step]]:
        action, (step_key, reset_key) = inputs
        after, step = rounds.strongly_typed(env.step(layout, state, action, step_key))
        fresh, obs = rounds.strongly_typed(env.reset(layout, reset_key))
        require_same_shapes(state, after, "The environment's state")
        checks.checked_obs(env, obs, "reset"), checks.checked_step(env, step)
        over = jnp.logical_or(step.terminated, step.truncated)
        return jax.tree.map(lambda a, b: jnp.where(over, a, b), fresh, after), (obs, step)

    state, _ = rounds.strongly_typed(env.reset(layout, stream(0, "first reset")))
    return jax.lax.scan(play, state, (actions, jr.split(stream(0, "step"), (len(actions), 2))))[1]
