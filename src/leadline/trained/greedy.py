"""Playing a trained agent's greedy policy, one episode after another."""

import contextlib
from typing import Any

import numpy as np

from leadline.core.agent import Agent
from leadline.core.environment import HostEnvironment, Normalisers, Problem
from leadline.core.global_random import OwnGlobalRandom
from leadline.core.task import Task
from leadline.engines import rounds
from leadline.engines.compiling import copied, default_device, own_cpu
from leadline.engines.episodes import LONGEST_EPISODE, Episodes
from leadline.engines.jax.environments import stepped
from leadline.engines.jax.greedy import AgentPolicy, Game, simulated_episodes
from leadline.envs.gymnasium.filming import Camera
from leadline.errors import InputError


def game_of(
    agent: Agent, learner: Any, env: Problem, task: Task, trained_seed: int, seed: int
) -> Game:
    """On the layout that the agent trained on: another DeepSea map is another problem."""
    actors, limit, device = 1, LONGEST_EPISODE, default_device()
    if isinstance(env, HostEnvironment):
        actors, limit, device = env.actors or 1, env.fallback_limit or 2**31 - 1, own_cpu()
    policy = AgentPolicy(rounds.traced(agent, agent.task), copied(learner, device))
    return Game(policy, stepped(env, task, actors), np.uint32(trained_seed), np.uint32(seed), limit)


def in_simulator(
    game: Game,
    env: HostEnvironment,
    normalisers: Normalisers,
    notes: list[str],
    camera: Camera | None = None,
) -> Episodes:
    """Only a Gymnasium environment takes a `camera`."""
    arguments: Any = int(game.seed), env.actors or 1, *([camera] if camera else [])
    with OwnGlobalRandom(), contextlib.closing(env.open(*arguments)) as simulator:
        trained, offered = ("obs_rms" in each for each in (normalisers, simulator.normalisers()))
        if trained and not offered:
            raise InputError(
                "The agent trained under NormalizeObservation, which this environment lacks. Add "
                "it, as with --set env.wrappers=NormalizeObservation, and its statistics are used."
            )
        if offered and not trained:
            notes.append("The agent holds no statistics for NormalizeObservation, so they are new.")
        simulator.freeze(normalisers)
        for episode in simulated_episodes(game, simulator):
            notes += [note for note in simulator.notes() if note not in notes]
            yield episode
