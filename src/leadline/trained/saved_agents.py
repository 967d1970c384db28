"""A trained agent as a file: arrays, and the facts needed to build it again. No pickle."""

import dataclasses
import json
import logging
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np

from leadline.config import registry
from leadline.config.setups import build_agent, plain_settings
from leadline.core.agent import Agent
from leadline.core.environment import Normalisers
from leadline.core.settings import left_unrecorded
from leadline.core.task import Codes, Dense, OneHot, Rows, Task
from leadline.engines import rounds
from leadline.engines.job import Arrays, Run, Update
from leadline.engines.trees import shapes_by_name
from leadline.errors import InputError
from leadline.records.outcome import Status
from leadline.store import files
from leadline.store.folder import Store

log = logging.getLogger("leadline")


@dataclasses.dataclass(frozen=True)
class Origin:
    """Where an agent comes from. `spaces` and `encoder` are JSON, and translate observations."""

    seed: int
    planned_steps: int
    spaces: str | None = None
    encoder: str | None = None
    env: str | None = None
    env_settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    first: bool = True  # Whether its next observation begins an episode.
    outstanding: int = 0  # Decisions whose outcomes it has yet to observe.
    one_step: bool | None = None  # Whether every transition so far has ended its episode.
    normalisers: Normalisers = dataclasses.field(default_factory=dict)


def write(path: Path, agent: Agent, arrays: Arrays, origin: Origin) -> None:
    observations = agent.task.observations
    facts = {
        "agent": registry.path_of(type(agent)),
        "settings": plain_settings(agent, registry.path_of),
        "observations": {"kind": type(observations).__name__, **dataclasses.asdict(observations)},
        "actions": agent.task.actions,
        "masked": agent.task.masked,
        "origin": dataclasses.asdict(origin),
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
    try:
        arrays, facts = files.read_arrays(Path(path).expanduser())
    except OSError as error:
        raise InputError(f"Cannot read the agent {path}: {error.strerror}.") from None
    if "agent" not in facts:
        raise InputError(f"{path} is not a saved agent. Those are in a store's folder `agents`.")
    try:
        origin, settings = Origin(**facts["origin"]), {**facts["settings"], **(overrides or {})}
        space = dict(facts["observations"])
        observations = {"Dense": Dense, "OneHot": OneHot, "Codes": Codes}[space.pop("kind")](
            **space
        )
        task = Task(observations, facts["actions"], facts.get("masked", False))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: its facts are not an agent's ({error}).") from None
    named = [facts["agent"]] if cls is None else []
    if "network" not in (overrides or {}) and isinstance(settings.get("network"), str):
        named.append(settings["network"])
    classes = (name for name in named if not registry.is_built_in(name))
    _announce(path, [*classes, *env_code(origin)], trust_code)
    try:
        found = registry.find_class(cls or facts["agent"], "agent", Agent, registry.AGENTS)
    except InputError as error:
        raise InputError(f"{error} To open {path}, say where its class is now: --agent.") from None
    agent = build_agent(found, left_unrecorded(found) | settings, task)
    for name, shape in shapes_of(agent).items():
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


def shapes_of(agent: Agent) -> dict[str, tuple[int, ...]]:
    return shapes_by_name(jax.eval_shape(lambda: rounds.new_agent_state(agent, np.uint32(0))))


def keep(store: Store, run: Run, update: Update) -> None:
    """Saves a finished run's agent, as one that has a single actor and needs no table."""
    if update.outcome is None or update.agent is None or update.outcome.status == Status.DIVERGED:
        return
    setup, steps = run.setup, update.outcome.env_steps
    per_actor = ("actors", "learner/returns/running")
    arrays = {name: x[:1] if name.startswith(per_actor) else x for name, x in update.agent.items()}
    normalisers = json.loads(str(arrays.pop("normalisers", "{}")))
    arrays["counters"] = np.array([steps, steps])
    agent = eqx.tree_at(lambda agent: agent.actors, setup.agent, 1)
    if isinstance(rows := agent.task.observations, Rows):
        dense = Dense(rows.shape, str(rows.table.dtype))
        agent = eqx.tree_at(lambda agent: agent.task.observations, agent, dense)
        # Wherever the state holds observations, row numbers become the rows themselves.
        for name, shape in shapes_of(agent).items():
            if shape == (*arrays[name].shape, *rows.shape):
                arrays[name] = np.asarray(rows.table)[arrays[name]]
    codec, encoder = (getattr(setup.env, name, None) for name in ("codec", "encoder"))
    origin = Origin(
        seed=run.seed,
        planned_steps=steps,
        spaces=codec and codec.to_json(),
        encoder=encoder and encoder.to_json(),
        env=setup.env_name,
        normalisers=normalisers,
        env_settings=plain_settings(setup.env, registry.path_of),
    )
    write(store.agent_path(run.id), agent, arrays, origin)
