"""A trained agent as a file: arrays, and the facts needed to build it again. No pickle."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import equinox as eqx
import numpy as np

from leadline.config import kept, opening
from leadline.config.agent_file import Origin, facts_of, write_agent_file
from leadline.config.building import build_agent
from leadline.core.agent import Agent
from leadline.core.forks import check_not_forked
from leadline.core.task import Rows
from leadline.engines import rounds
from leadline.engines.job import Arrays, Run, Update
from leadline.engines.replay_sizes import resized, rows_of, with_room_for
from leadline.engines.soundness import check_indices
from leadline.errors import InputError
from leadline.records.outcome import Status
from leadline.store.folder import Store


def write(path: Path, agent: Agent, arrays: Arrays, origin: Origin, **more: Any) -> None:
    facts = facts_of(agent, origin) | more
    rows = {name: arrays[name] for name in _holding_rows(agent)} if origin.encoder else {}
    write_agent_file(path, facts, {k: x for k, x in arrays.items() if k not in rows}, rows)


def _holding_rows(agent: Agent) -> list[str]:
    """Replay, and any other array that would hold row numbers in training."""
    table = Rows(np.zeros((1, *agent.task.observations.shape), np.float32))
    training = eqx.tree_at(lambda agent: agent.task.observations, agent, table)
    numbered, shapes = rounds.state_shapes(training), rounds.state_shapes(agent)
    return [name for name in shapes if "replay/items" in name or shapes[name] != numbered.get(name)]


def read(
    path: str | os.PathLike[str],
    cls: str | type | None = None,
    overrides: Mapping[str, Any] | None = None,
    trust_code: bool | None = None,
    env: Any = None,
    env_settings: Mapping[str, Any] | None = None,
) -> tuple[Agent, Arrays, Origin]:
    """A saved agent or a checkpoint. See `opening.with_code`."""
    check_not_forked("A saved agent")
    chosen = cls, overrides or {}, env, trust_code, env_settings
    found, file = opening.with_code(path, opening.open_file(path), *chosen)
    agent, arrays, origin = build_agent(found, file.settings, file.task), file.arrays, file.origin
    agent = with_room_for(agent, rows_of(arrays))
    like = rounds.state_layout(agent)
    arrays = resized(arrays, {name: wanted.shape for name, wanted in like.items()})
    if origin.absent_rows:
        arrays |= {x: np.zeros(like[x].shape, like[x].dtype) for x in _holding_rows(agent)}
    for name, wanted in (like | {"counters": np.zeros(2, np.int64)}).items():
        given = arrays.get(name)
        if given is None or (given.shape, given.dtype) != (wanted.shape, wanted.dtype):
            raise InputError(f"{path} does not fit {found.__name__} as it is now: {name} differs.")
    check_indices(arrays, agent.task, path)
    if min(arrays["counters"] + (agent.warmup_rounds, 0)) < 0:
        raise InputError(f"{path} is damaged: its counters are negative.")
    return agent, arrays, origin


def keep(store: Store, run: Run, update: Update) -> None:
    """Saves a run's best agent so far, and its last."""
    if best := update.best:
        _keep(store.agent_path(run.id, best=True), run, best.agent, best.steps, score=best.score)
    if update.outcome and update.agent and update.outcome.status != Status.DIVERGED:
        _keep(store.agent_path(run.id), run, update.agent, update.outcome.env_steps)


def _keep(path: Path, run: Run, state: Arrays, steps: int, **facts: Any) -> None:
    agent, origin, of_run = kept.of_run(run, state, steps)
    arrays = kept.with_rows(agent, run.setup.agent, kept.for_one_actor(state, origin.planned_steps))
    write(path, agent, arrays, origin, run=of_run._asdict(), **facts)
