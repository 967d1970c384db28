"""Scoring a saved agent's greedy policy, without learning."""

import dataclasses
import os
from collections.abc import Iterator, Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np

from leadline.analysis.stats.intervals import Interval, mean_interval
from leadline.config.setups import build_env, find_env, split_by_owner
from leadline.core.agent import Agent
from leadline.core.environment import Environment, HostEnvironment
from leadline.core.keys import stream
from leadline.core.settings import left_unrecorded, settings_of
from leadline.core.task import OneHot, Rows, Task
from leadline.engines import rounds
from leadline.engines.trees import unflatten
from leadline.envs.bandits.encoder import Encoder
from leadline.errors import InputError
from leadline.reports.progress import Progress
from leadline.trained import saved_agents

_MOST_EPISODES = 1_000_000
_LONGEST_EPISODE = 1_000_000
# Training uses small seeds, so these draws are never those that an agent learnt from.
_SEED_OFFSET = 2**31

Episodes = Iterator[tuple[float, bool]]  # Each one's return, and whether it found the goal.


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """`score` is the mean return, and `score_interval` its 95% interval over episodes."""

    episodes: int
    score: float
    score_interval: Interval | None
    success_rate: float


def evaluate(
    path: str | os.PathLike[str],
    env: Any,
    agent_class: str | type | None,
    settings: Mapping[str, Any],
    episodes: int,
    seed: int,
    progress: Progress,
) -> Evaluation:
    if not (1 <= episodes <= _MOST_EPISODES and 0 <= seed < _SEED_OFFSET):
        raise InputError(
            f"episodes must be from 1 to {_MOST_EPISODES:,}, and seed from 0 to 2³¹ − 1."
        )
    agent, arrays, origin = saved_agents.read(path, agent_class)
    if env is None and origin.env is None:
        raise InputError(f"{path} does not name an environment. Give the one to evaluate it on.")
    cls, source = find_env(origin.env if env is None else env)
    changed, values = split_by_owner(settings, type(agent), cls)
    if changed:
        raise InputError("A saved agent's settings are fixed. Only env.NAME can be set.")
    trained_with = left_unrecorded(cls) | origin.env_settings
    same_kind = trained_with.keys() == settings_of(cls).keys()
    dropped = ("log_dir",) if isinstance(source, str) else ("log_dir", "options")
    inherited = {k: v for k, v in trained_with.items() if same_kind and k not in dropped}
    encoder = {"encoder": Encoder.from_json(origin.encoder)} if origin.encoder and same_kind else {}
    problem = build_env(cls, source, inherited | values, **encoder)
    _check_fit(agent.task, problem.task)

    state = unflatten(jax.eval_shape(lambda: rounds.new_agent_state(agent, np.uint32(0))), arrays)
    learner, draws = jax.device_put(state.learner), _SEED_OFFSET + seed
    if isinstance(problem, HostEnvironment):
        played = _on_host(agent, learner, problem, draws)
    else:
        assert isinstance(problem, Environment)
        played = _in_jax(agent, learner, problem, origin.seed, draws)
    results = []
    for _ in range(episodes):
        results.append(next(played))
        progress.show(len(results), episodes, f"{len(results):,} of {episodes:,} episodes")
    played.close()  # type: ignore[attr-defined]
    returns, successes = np.array(results, float).T
    interval = mean_interval(returns) if episodes > 1 else None
    return Evaluation(episodes, float(returns.mean()), interval, float(successes.mean()))


def _check_fit(trained: Task, offered: Task) -> None:
    def described(task: Task) -> str:
        kind = "one-hot " if isinstance(task.observations, OneHot) else ""
        return f"{kind}observations of shape {task.observations.shape} and {task.actions} actions"

    if described(trained) != described(offered):
        raise InputError(
            f"The agent was trained with {described(trained)}, but this environment has "
            f"{described(offered)}."
        )


def _greedy(agent: Agent, learner: Any, obs: Any) -> Any:
    return jnp.argmax(agent.values(learner, obs)[0]).astype(jnp.int32)


def _on_host(agent: Agent, learner: Any, env: HostEnvironment, seed: int) -> Episodes:
    """Counts only the first actor: among many, the first episodes to end are the short ones."""
    policy = jax.jit(jax.vmap(lambda learner, obs: _greedy(agent, learner, obs), (None, 0)))
    simulator = env.open(seed, env.actors or 1)
    try:
        obs, earned, found = simulator.start(), 0.0, False
        while True:
            advance = simulator.step(np.asarray(policy(learner, obs)))
            step: Any = advance.step
            obs = advance.obs
            if advance.real[0]:
                earned, found = earned + float(step.reward[0]), found or bool(step.success[0])
                if step.terminated[0] or step.truncated[0]:
                    yield earned, found
                    earned, found = 0.0, False
    finally:
        simulator.close()


def _in_jax(agent: Agent, learner: Any, env: Environment, trained_seed: int, seed: int) -> Episodes:
    """The layout is the one that the agent trained on: another DeepSea map is another problem."""
    layout = env.layout(stream(np.uint32(trained_seed), "layout"))

    @eqx.filter_jit
    def episode(env: Environment, learner: Any, index: Any) -> tuple[Any, Any]:
        observations = env.task.observations
        key = rounds.round_key(np.uint32(seed), "evaluation", index)

        def step(loop: tuple) -> tuple:
            time, state, obs, earned, found, _ = loop
            shown = jnp.asarray(observations.table)[obs] if isinstance(observations, Rows) else obs
            action = _greedy(agent, learner, shown)
            state, step = env.step(layout, state, action, jr.fold_in(key, time + 1))
            over = jnp.logical_or(step.terminated, step.truncated) | (time + 1 >= _LONGEST_EPISODE)
            obs = jnp.asarray(step.obs, obs.dtype)
            return time + 1, state, obs, earned + step.reward, found | step.success, over

        state, obs = rounds.strongly_typed(env.reset(layout, jr.fold_in(key, 0)))
        start = 0, state, obs, jnp.zeros(()), jnp.array(False), jnp.array(False)
        return jax.lax.while_loop(lambda loop: ~loop[-1], step, start)[3:5]

    env = jax.tree.map(lambda leaf: jnp.asarray(leaf) if eqx.is_array(leaf) else leaf, env)
    for index in range(_MOST_EPISODES):
        earned, found = episode(env, learner, np.asarray(index, np.int32))
        yield float(earned), bool(found)
