"""A trained agent as a file: arrays, and the facts needed to build it again. No pickle."""

import dataclasses
import json
import logging
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import equinox as eqx
import numpy as np

from leadline.config import registry
from leadline.config.agent_file import KeptRun, Origin, open_agent_file
from leadline.config.building import build_agent, plain_settings
from leadline.config.parents import task_checksum
from leadline.core.agent import Agent
from leadline.core.task import Dense, Rows
from leadline.engines import rounds
from leadline.engines.job import Arrays, Run, Update
from leadline.errors import InputError
from leadline.records.outcome import Status
from leadline.store import files
from leadline.store.folder import Store
from leadline.store.migration import added_settings

log = logging.getLogger("leadline")


def write(
    path: Path, agent: Agent, arrays: Arrays, origin: Origin, run: KeptRun | None = None
) -> None:
    observations = agent.task.observations
    facts = {
        "agent": registry.path_of(type(agent)),
        "settings": plain_settings(agent, registry.path_of),
        "observations": {"kind": type(observations).__name__, **dataclasses.asdict(observations)},
        "actions": agent.task.actions,
        "action_shape": agent.task.action_shape,
        "masked": agent.task.masked,
        "origin": dataclasses.asdict(origin),
        **({"run": run._asdict()} if run else {}),
    }
    files.write_arrays(path, arrays, facts, compress=True)


def read(
    path: str | os.PathLike[str],
    cls: str | type | None = None,
    overrides: Mapping[str, Any] | None = None,
    trust_code: bool = True,
    env_code: Callable[[Origin], Iterable[str]] = lambda _: (),
) -> tuple[Agent, Arrays, Origin]:
    """`cls` and `overrides` replace the file's class and settings.

    `env_code` lists what the caller will go on to import for its environment.
    """
    saved, settings, task, arrays, origin, _ = open_agent_file(path)
    settings |= overrides or {}
    named = [saved] if cls is None else []
    if "network" not in (overrides or {}) and isinstance(settings.get("network"), str):
        named.append(settings["network"])
    classes = (name for name in named if not registry.is_built_in(name))
    _announce(path, [*classes, *env_code(origin)], trust_code)
    try:
        found = registry.find_class(cls or saved, "agent", Agent, registry.AGENTS)
    except InputError as error:
        raise InputError(f"{error} To open {path}, say where its class is now: --agent.") from None
    agent = build_agent(found, added_settings(found) | settings, task)
    for name, shape in rounds.state_shapes(agent).items():
        if name not in arrays or arrays[name].shape != shape:
            raise InputError(f"{path} does not fit {found.__name__} as it is now: {name} differs.")
    return agent, arrays, origin


def _announce(path: str | os.PathLike[str], names: list[str], trust_code: bool) -> None:
    """Each name is a module or a file, a colon, and something in it."""
    modules = dict.fromkeys(name.rpartition(":")[0] for name in names)
    if modules and not trust_code:
        raise InputError(
            f"{path} names code to import: {', '.join(names)}. Nothing was imported. If you have "
            "read that code, name it yourself, or leave out --no-trust-code (trust_code=False)."
        )
    for module in modules:
        log.warning("%s is about to run %s.", path, registry.file_of(module) or module)


def keep(store: Store, run: Run, update: Update) -> None:
    """Saves a finished run's agent, as one that has a single actor and needs no table."""
    if update.outcome is None or update.agent is None or update.outcome.status == Status.DIVERGED:
        return
    setup = run.setup
    steps = update.outcome.env_steps + (setup.parent.steps if setup.parent else 0)
    per_actor = ("actors", "learner/returns/running", "learner/search/earned")
    arrays = {name: x[:1] if name.startswith(per_actor) else x for name, x in update.agent.items()}
    normalisers = json.loads(str(arrays.pop("normalisers", "{}")))
    arrays["counters"] = np.array([steps, steps])
    agent = eqx.tree_at(lambda agent: agent.actors, setup.agent, 1)
    if isinstance(rows := agent.task.observations, Rows):
        dense = Dense(rows.shape, str(rows.table.dtype))
        agent = eqx.tree_at(lambda agent: agent.task.observations, agent, dense)
        # Wherever the state holds observations, row numbers become the rows themselves.
        for name, shape in rounds.state_shapes(agent).items():
            if shape == (*arrays[name].shape, *rows.shape):
                arrays[name] = np.asarray(rows.table)[arrays[name]]
    codec, encoder = (getattr(setup.env, name, None) for name in ("codec", "encoder"))
    origin = Origin(
        seed=setup.layout_seed(run.seed),
        planned_steps=steps,
        spaces=codec and codec.to_json(),
        encoder=encoder and encoder.to_json(),
        env=setup.env_name,
        normalisers=normalisers,
        env_settings=plain_settings(setup.env, registry.path_of),
    )
    kept = KeptRun(run.id, task_checksum(setup.config), setup.agent.actors)
    write(store.agent_path(run.id), agent, arrays, origin, kept)
