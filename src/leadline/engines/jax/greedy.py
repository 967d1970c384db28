"""Playing a greedy policy without learning, during training or afterwards."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jaxtyping import Array

from leadline.core.agent import Agent, Allowed
from leadline.core.environment import Simulator
from leadline.core.keys import round_key, stream
from leadline.core.task import Rows
from leadline.core.transition import Transition
from leadline.engines import checks, rounds
from leadline.engines.compiling import arrays_of, compiled, copied, own_cpu
from leadline.engines.episodes import Episode, Episodes
from leadline.engines.jax.environments import Env, JaxEnv, Position, PythonEnv
from leadline.engines.jax.simulation import answerer
from leadline.engines.rounds import Total
from leadline.parts.baselines import Baseline


class AgentPolicy(eqx.Module):
    """An agent's greedy policy. Its float settings are arrays, as from `rounds.traced`."""

    agent: Agent
    learner: Any

    def begin(self) -> Any:
        return rounds.strongly_typed(self.agent.init_policy(self.learner))

    def act(self, env: Env, state: Any, obs: Array, allowed: Allowed, key: Array) -> Any:
        shown, taken = env.task.observations, self.agent.task.observations
        if isinstance(shown, Rows) and not isinstance(taken, Rows):  # A saved agent has no table.
            obs = jnp.asarray(shown.table)[obs]
        learner = key if isinstance(self.agent, Baseline) else self.learner
        return self.agent.policy(learner, state, obs, allowed)


class ListedPolicy(eqx.Module):
    """An action for each observation, where those are indices."""

    actions: Any

    def begin(self) -> None:
        return None

    def act(self, env: Env, state: None, obs: Array, allowed: Allowed, key: Array) -> Any:
        return None, self.actions[obs]


class Play(NamedTuple):
    """The first actor's episode so far. Among many, the first to end would be the short ones."""

    time: Any
    position: Position
    policy_states: Any
    earned: Total
    found: Any
    terminated: Any
    over: Any
    strays: Any


class Game(eqx.Module):
    """A policy in an environment, whose episodes are cut after `limit` steps.

    `layout_seed` draws the environment's layout, and `seed` each episode's chance.
    """

    policy: AgentPolicy | ListedPolicy
    env: Env
    layout_seed: Any
    seed: Any
    limit: int

    @property
    def layout(self) -> Any:
        return self.env.layout(stream(self.layout_seed, "layout"))

    def is_going(self, play: Play) -> Array:
        return ~play.over & ~play.strays.any() & (play.time < self.limit)

    def begin(self, layout: Any, index: Array, at: Position | None = None) -> Play:
        """The episode with this number. A simulator's begins where it stands."""
        if isinstance(self.env, JaxEnv):
            at = self.env.reset(layout, 1, round_key(self.seed, "evaluation", index))
        assert at is not None
        states, no = rounds.over_actors(lambda _: self.policy.begin(), at.first), jnp.array(False)
        return Play(jnp.int32(0), at, states, Total.zero(), no, no, no, jnp.zeros(3, jnp.uint32))

    def step(self, layout: Any, index: Array, play: Play) -> Play:
        def act(state: Any, obs: Array, first: Array, allowed: Allowed) -> tuple[Any, Array]:
            state = jax.tree.map(lambda a, b: jnp.where(first, a, b), self.policy.begin(), state)
            chance = jr.fold_in(round_key(self.seed, "greedy action", index), play.time)
            state, action = self.policy.act(self.env, state, obs, allowed, chance)
            return state, action.astype(jnp.int32)

        at, key = play.position, jr.fold_in(round_key(self.seed, "greedy step", index), play.time)
        states, actions = rounds.over_actors(act, play.policy_states, *at[1:])
        after, step, real = self.env.step(layout, at, actions, key)
        seen = Transition(at.obs, actions, step.reward, step.obs, step.terminated, step.truncated)
        return Play(
            *(play.time + real[0], after, states),
            earned=play.earned.plus(jnp.where(real, step.reward, 0)[0]),
            found=play.found | (real & step.success)[0],
            terminated=seen.terminated[0],
            over=(real & seen.ended)[0],
            strays=checks.strays(self.env.task, at, seen) * isinstance(self.env, JaxEnv),
        )

    def play(self, layout: Any, index: Array, at: Position | None = None) -> Play:
        return jax.lax.while_loop(
            lambda play: self.is_going(play),  # JAX hashes the function, and so a method's object.
            lambda play: self.step(layout, index, play),
            self.begin(layout, index, at),
        )


def _play_each(game: Game, indices: Array) -> Play:
    layout = game.layout
    return jax.lax.map(lambda i: game.play(layout, i)._replace(position=None), indices)  # type: ignore[arg-type]


def _play_on(game: Game, index: Array, at: Position) -> Play:
    return game.play(None, index, at)


def prepare(game: Game, count: int) -> None:
    """Compiles what playing so many episodes at a time will need."""
    if isinstance(game.env, JaxEnv):
        compiled(_play_each, game, np.arange(count, dtype=np.int32))
    else:
        at = game.env.position_shape
        compiled(_play_on, _connected(game)[0], np.int32(0), at, device=own_cpu())


def _connected(game: Game) -> tuple[Game, Any]:
    assert isinstance(game.env, PythonEnv)
    env, relay = game.env.connected()
    return Game(game.policy, env, game.layout_seed, game.seed, game.limit), relay


def jax_episodes(game: Game, count: int) -> Episodes:
    """Without end, played `count` at a time."""
    assert isinstance(game.env, JaxEnv)
    program = compiled(_play_each, game, np.arange(count, dtype=np.int32))
    for start in itertools.count(0, count):
        ends = jax.device_get(program(game, np.arange(start, start + count, dtype=np.int32)))
        checks.refuse_strays(game.env.env, ends.strays.max(axis=0))
        columns = ends.earned.value, ends.found, ~ends.over
        yield from itertools.starmap(Episode, zip(*(x.tolist() for x in columns), strict=True))


def simulated_episodes(
    game: Game, simulator: Simulator, tick: Callable[[], None] = lambda: None
) -> Iterator[Episode]:
    """Up to any that only the limit ends. `tick` is called at every step."""
    game, relay = _connected(game)
    assert isinstance(game.env, PythonEnv)
    game, at = copied((game, game.env.start(simulator, simulator.start())), own_cpu())
    program, respond = (
        compiled(_play_on, game, np.int32(0), at, device=own_cpu()),
        answerer(simulator, game.env.task),
    )

    def answer(actions: np.ndarray) -> bytes:
        tick()
        return respond(actions)

    play_on = partial(program.on_arrays, arrays_of(game))
    for index in itertools.count():
        play = relay.run(partial(play_on, [np.int32(index)], arrays_of(at)), answer)
        at, end = play.position, jax.device_get(play._replace(position=None, policy_states=None))
        endless = bool(end.time == game.limit and not end.terminated)
        total, count = simulator.drain().get("raw_return", (0, 0))
        raw_return = total / count if count else None
        yield Episode(float(end.earned.value), bool(end.found), endless, raw_return)
        if endless:
            return
