"""A run's agent as one that stands alone: it has a single actor, and needs no table."""

import dataclasses
import json
from typing import Any

import equinox as eqx
import numpy as np
from gymnasium.spaces import Box

from leadline.config import agent_file, registry
from leadline.config.agent_file import KeptRun, Origin
from leadline.config.building import plain_settings
from leadline.core.agent import Agent
from leadline.core.environment import Problem
from leadline.core.task import Dense, Rows
from leadline.engines import rounds
from leadline.engines.job import Arrays, Run
from leadline.engines.trees import under
from leadline.envs.choices import Choices
from leadline.envs.gymnasium.spaces import Codec

_PER_ACTOR = ("actors", "learner/search/earned", "learner/recalled")


def of_run(run: Run, state: Arrays, steps: int) -> tuple[Agent, Origin, KeptRun]:
    """All but the arrays, after so many steps. The `state` may hold a simulator's normalisers."""
    setup, normalisers = run.setup, json.loads(str(state.get("normalisers", "{}")))
    steps += setup.parent.steps if setup.parent else 0
    origin = Origin(setup.layout_seed(run.seed), steps, env=setup.env_name, normalisers=normalisers)
    kept = KeptRun(run.id, setup.config.task_checksum, setup.agent.actors)
    return *described(setup.agent, setup.env, origin), kept


def checkpoint_facts(run: Run) -> dict[str, Any]:
    """What lets a paused run's checkpoint open as an agent."""
    assert run.saved is not None
    setup, played = run.setup, max(int(run.saved["metrics/counts"][0]), 1)
    agent, origin, kept = of_run(run, under("state", run.saved), played * setup.agent.actors)
    needs = setup.on_a_kernel or isinstance(setup.agent.task.observations, Rows)
    facts = agent_file.facts_of(agent, origin) | {"run": kept._asdict(), "needs_environment": needs}
    return agent_file.sealed(facts)


def described(agent: Agent, env: Problem, origin: Origin) -> tuple[Agent, Origin]:
    agent = eqx.tree_at(lambda agent: agent.actors, agent, 1)
    if isinstance(rows := agent.task.observations, Rows):
        dense = Dense(rows.shape, str(rows.table.dtype))
        agent = eqx.tree_at(lambda agent: agent.task.observations, agent, dense)
    codec, encoder = (getattr(env, name, None) for name in ("codec", "encoder"))
    if isinstance(choices := getattr(env, "choices", None), Choices):
        codec = Codec.from_spaces(Box(-np.inf, np.inf, env.task.observations.shape), choices.space)
    return agent, dataclasses.replace(
        origin,
        spaces=codec and codec.to_json(),
        encoder=encoder and encoder.to_json(),
        env_settings=plain_settings(env, registry.path_of),
    )


def for_one_actor(state: Arrays, steps: int) -> Arrays:
    arrays = {name: x[:1] if name.startswith(_PER_ACTOR) else x for name, x in state.items()}
    arrays.pop("normalisers", None)
    return arrays | {"counters": np.full(2, steps)}


def with_rows(alone: Agent, trained: Agent, arrays: Arrays) -> Arrays:
    """Wherever the state holds observations, a table's row numbers become the rows themselves."""
    if not isinstance(rows := trained.task.observations, Rows):
        return arrays
    shapes = rounds.state_shapes(alone).items()
    numbered = (name for name, shape in shapes if shape == (*arrays[name].shape, *rows.shape))
    return arrays | {name: np.asarray(rows.table)[arrays[name]] for name in numbered}
