"""A trained agent as a file: arrays, and the facts needed to build it again. No pickle."""

import dataclasses
import json
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import equinox as eqx
import gymnasium
import numpy as np

from leadline.config import registry
from leadline.config.agent_file import KeptRun, Origin, open_agent_file
from leadline.config.building import build_agent, find_env, plain_settings
from leadline.config.parents import task_checksum
from leadline.core.agent import Agent
from leadline.core.environment import Problem
from leadline.core.settings import settings_of
from leadline.core.task import Dense, Rows
from leadline.engines import rounds
from leadline.engines.job import Arrays, Run, Update
from leadline.envs import gymnasium_deep_sea, masking
from leadline.envs.gymnasium.environment import GymnasiumEnvironment
from leadline.errors import InputError
from leadline.records.outcome import Status
from leadline.store import files
from leadline.store.folder import Store
from leadline.store.migration import added_settings
from leadline.trained.checkpoints import Checkpoint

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
    env: Any = None,
    env_settings: Mapping[str, Any] | None = None,
) -> tuple[Agent, Arrays, Origin]:
    """A saved agent or a checkpoint. `cls`, `overrides` and `env` replace what the file names.

    A caller that will go on to build the environment gives the `env_settings` that it will change.
    """
    place = Path(path).expanduser().absolute()
    is_checkpoint = (
        Store(place.parent.parent).checkpoint_path(place.stem) == place and place.exists()
    )
    file = Checkpoint(place) if is_checkpoint else open_agent_file(path)
    settings, origin = file.settings | dict(overrides or {}), file.origin
    named = [file.agent] if cls is None else []
    if "network" not in (overrides or {}) and isinstance(settings.get("network"), str):
        named.append(settings["network"])
    code = [name for name in named if not registry.is_built_in(name)]
    if is_checkpoint or env_settings is not None:
        code += _code_named(env, {} if is_checkpoint else env_settings or {}, origin)
    _announce(path, code, trust_code)
    try:
        found = registry.find_class(cls or file.agent, "agent", Agent, registry.AGENTS)
    except InputError as error:
        raise InputError(f"{error} To open {path}, say where its class is now: --agent.") from None
    settings = added_settings(found) | settings
    if isinstance(file, Checkpoint):
        problem, masked = file.environment(env)
        known = {name: x for name, x in settings.items() if name in settings_of(found)}
        agent = build_agent(found, known, masking.task_for(problem, masked))
        origin = dataclasses.replace(origin, normalisers=file.normalisers(problem))
        agent, arrays, origin = _standing_alone(agent, file.state, problem, origin)
    else:
        agent, arrays = build_agent(found, settings, file.task), file.arrays
    for name, shape in rounds.state_shapes(agent).items():
        if name not in arrays or arrays[name].shape != shape:
            raise InputError(f"{path} does not fit {found.__name__} as it is now: {name} differs.")
    return agent, arrays, origin


def _code_named(env: Any, settings: Mapping[str, Any], origin: Origin) -> Iterator[str]:
    """What a saved agent's environment would import, less whatever the caller has overridden."""
    if env is None and origin.env:
        prefix, _, source = origin.env.partition(":")
        if registry.family(prefix) is GymnasiumEnvironment:
            if source.rpartition(":")[0] not in ("", gymnasium_deep_sea.__name__):
                yield source
        elif not (registry.family(prefix) or registry.is_built_in(origin.env)):
            yield origin.env
    wrappers = None if "env.wrappers" in settings else origin.env_settings.get("wrappers")
    if wrappers and (env is None or find_env(env)[0] is GymnasiumEnvironment):
        parsed = settings_of(GymnasiumEnvironment)["wrappers"].parse(wrappers, "env")
        built_in = {f"gymnasium.wrappers:{name}" for name in gymnasium.wrappers.__all__}
        yield from sorted({wrapper.partition("{")[0] for wrapper in parsed} - built_in)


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
    """Saves a finished run's agent."""
    if update.outcome is None or update.agent is None or update.outcome.status == Status.DIVERGED:
        return
    setup = run.setup
    steps = update.outcome.env_steps + (setup.parent.steps if setup.parent else 0)
    arrays = dict(update.agent)
    normalisers = json.loads(str(arrays.pop("normalisers", "{}")))
    origin = Origin(setup.layout_seed(run.seed), steps, env=setup.env_name, normalisers=normalisers)
    kept = KeptRun(run.id, task_checksum(setup.config), setup.agent.actors)
    write(store.agent_path(run.id), *_standing_alone(setup.agent, arrays, setup.env, origin), kept)


def _standing_alone(
    agent: Agent, state: Arrays, env: Problem, origin: Origin
) -> tuple[Agent, Arrays, Origin]:
    """A run's agent as one that has a single actor and needs no table."""
    per_actor = ("actors", "learner/returns/running", "learner/search/earned")
    arrays = {name: x[:1] if name.startswith(per_actor) else x for name, x in state.items()}
    arrays["counters"] = np.full(2, origin.planned_steps)
    agent = eqx.tree_at(lambda agent: agent.actors, agent, 1)
    if isinstance(rows := agent.task.observations, Rows):
        dense = Dense(rows.shape, str(rows.table.dtype))
        agent = eqx.tree_at(lambda agent: agent.task.observations, agent, dense)
        # Wherever the state holds observations, row numbers become the rows themselves.
        for name, shape in rounds.state_shapes(agent).items():
            if shape == (*arrays[name].shape, *rows.shape):
                arrays[name] = np.asarray(rows.table)[arrays[name]]
    codec, encoder = (getattr(env, name, None) for name in ("codec", "encoder"))
    return (
        agent,
        arrays,
        dataclasses.replace(
            origin,
            spaces=codec and codec.to_json(),
            encoder=encoder and encoder.to_json(),
            env_settings=plain_settings(env, registry.path_of),
        ),
    )
