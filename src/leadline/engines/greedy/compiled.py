"""Greedy episodes of an environment written in JAX."""

import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from leadline.core.environment import Environment
from leadline.core.keys import stream
from leadline.engines import checks, rounds
from leadline.engines.greedy import schedule
from leadline.engines.greedy.episodes import SEED_OFFSET, Episode
from leadline.engines.job import Run
from leadline.parts.td import Allowed, restricted

# Threads that start together would otherwise each compile the same functions.
_COMPILING = threading.Lock()


class Play(NamedTuple):
    """An episode so far. `stray` is as in `checks.beyond`."""

    time: Any
    state: Any
    obs: Any
    allowed: Allowed
    earned: Any
    found: Any
    over: Any
    stray: Any

    def is_going(self, limit: ArrayLike) -> Array:
        sound = (self.stray == 0) & ~checks.is_stuck(self.allowed)
        return ~self.over & sound & (self.time < limit)


class Game(NamedTuple):
    """One episode's environment and chance."""

    env: Environment
    masked: bool
    layout: Any
    key: Array

    @staticmethod
    def of(env: Environment, masked: bool, layout: Any, seed: ArrayLike, index: Any) -> "Game":
        return Game(env, masked, layout, rounds.round_key(seed, "evaluation", index))

    def begin(self) -> Play:
        first = self.env.reset(self.layout, jr.fold_in(self.key, 0))
        shown = rounds.strongly_typed(checks.checked_reset(self.env, first, self.masked))
        state, obs, allowed = shown
        no, zero = jnp.array(False), jnp.zeros(())
        return Play(jnp.int32(0), state, obs, allowed, zero, no, no, jnp.uint32(0))

    def step(self, play: Play, values: Float[Array, " action"]) -> Play:
        """Takes the allowed action that has the highest value."""
        values, time = restricted(values, play.allowed), play.time + 1
        action = jnp.argmax(values).astype(jnp.int32)
        state, answer = self.env.step(self.layout, play.state, action, jr.fold_in(self.key, time))
        step = checks.checked_step(self.env, answer, self.masked)
        return Play(
            *(time, state, step.obs, step.action_mask),
            earned=play.earned + step.reward,
            found=play.found | step.success,
            over=step.terminated | step.truncated,
            stray=checks.stray_observation(self.env, play.obs, step),
        )

    def play(self, values_of: Callable[[Array], Array], limit: ArrayLike) -> Play:
        """The whole episode, or `limit` steps of it."""
        return jax.lax.while_loop(
            lambda play: play.is_going(limit),
            lambda play: self.step(play, values_of(play.obs)),
            self.begin(),
        )


def results(env: Any, ends: Play) -> list[Episode]:
    """Of episodes that have stopped, which lie along the first axis."""
    ends = jax.device_get(ends._replace(state=None, obs=None))
    if stray := ends.stray.max():
        raise checks.observation_error(env, int(stray.view(np.int32)))
    if ends.allowed is not None and (~ends.over & ~ends.allowed.any(axis=1)).any():
        raise checks.mask_error(env)
    columns = ends.earned, ends.found, ~ends.over
    return [Episode(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]


class SideBySide:
    """Episodes that step together, for a kernel, whose values can only be had from Python."""

    def __init__(self, run: Run) -> None:
        setup = run.setup
        data, rules = eqx.partition(setup.env, eqx.is_array)
        self._env, self._data = setup.env, jax.device_put(data)
        self._seeds = np.uint32(setup.layout_seed(run.seed)), np.uint32(SEED_OFFSET + run.seed)
        sizes = setup.config.budget.eval_episodes, schedule.episode_limit(setup)
        with _COMPILING:
            self._begin, self._step = _compile(rules, *sizes, *rounds.shapes_of(self._data))

    def play(self, values_of: Callable[[np.ndarray], np.ndarray]) -> list[Episode]:
        """`values_of` takes an observation of each episode."""
        games, plays = self._begin(self._data, *self._seeds)
        going = True
        while going:
            values = np.asarray(values_of(np.asarray(plays.obs)), np.float32)
            plays, going = self._step(self._data, games, plays, values)
        return results(self._env, plays)


@functools.lru_cache(maxsize=64)
def _compile(rules: Any, count: int, limit: int, structure: Any, leaves: tuple) -> tuple[Any, Any]:
    def game(data: Any, games: tuple[Any, Array], index: Array) -> Game:
        return Game.of(eqx.combine(data, rules), False, *games, index)

    def begin(data: Any, layout_seed: Array, seed: Array) -> tuple[Any, Play]:
        games = eqx.combine(data, rules).layout(stream(layout_seed, "layout")), seed
        return games, jax.vmap(lambda index: game(data, games, index).begin())(jnp.arange(count))

    def step(data: Any, games: Any, plays: Play, values: Array) -> tuple[Play, Array]:
        def step_one(index: Array, play: Play, values: Array) -> tuple[Play, Array]:
            stepped, going = game(data, games, index).step(play, values), play.is_going(limit)
            play = jax.tree.map(lambda new, old: jnp.where(going, new, old), stepped, play)
            return play, play.is_going(limit)

        plays, going = jax.vmap(step_one)(jnp.arange(count), plays, values)
        return plays, going.any()

    data = jax.tree.unflatten(structure, leaves)
    values = jax.ShapeDtypeStruct((count, eqx.combine(data, rules).task.actions), jnp.float32)
    beginning = jax.jit(begin).trace(data, np.uint32(0), np.uint32(0))
    stepping = jax.jit(step).lower(data, *beginning.out_info, values)
    return beginning.lower().compile(), stepping.compile()
