"""A trained agent as a file: arrays, and the facts needed to build it again. No pickle."""

import dataclasses
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import equinox as eqx
import gymnasium
import numpy as np
from gymnasium.spaces import Box

from leadline.config import registry
from leadline.config.agent_file import KeptRun, Origin, open_agent_file, write_agent_file
from leadline.config.building import build_agent, find_env, plain_settings
from leadline.config.parents import task_checksum
from leadline.core.agent import Agent
from leadline.core.environment import Problem
from leadline.core.forks import check_not_forked
from leadline.core.settings import settings_of
from leadline.core.task import Dense, Rows
from leadline.engines import rounds
from leadline.engines.job import Arrays, Run, Update
from leadline.engines.replay_sizes import resized, rows_of, with_room_for
from leadline.engines.soundness import check_indices
from leadline.envs import gymnasium_deep_sea, masking
from leadline.envs.choices import Choices
from leadline.envs.gymnasium.environment import GymnasiumEnvironment
from leadline.envs.gymnasium.spaces import Codec
from leadline.errors import InputError
from leadline.records.outcome import Status
from leadline.records.private import here
from leadline.store.folder import Store
from leadline.store.migration import added_settings
from leadline.trained.checkpoints import Checkpoint


def write(path: Path, agent: Agent, arrays: Arrays, origin: Origin, **more: Any) -> None:
    observations = agent.task.observations
    facts = {
        "agent": registry.path_of(type(agent)),
        "settings": plain_settings(agent, registry.path_of),
        "observations": {"kind": type(observations).__name__, **dataclasses.asdict(observations)},
        "actions": agent.task.actions,
        "action_shape": agent.task.action_shape,
        "action_sizes": agent.task.action_sizes,
        "masked": agent.task.masked,
        "origin": dataclasses.asdict(origin),
        **more,
    }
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
    """A saved agent or a checkpoint. `cls`, `overrides` and `env` replace what the file names.

    A caller that will go on to build the environment gives the `env_settings` that it will change.
    """
    check_not_forked("A saved agent")
    place = Path(path).expanduser().absolute()
    is_checkpoint = (
        Store(place.parent.parent).checkpoint_path(place.stem) == place and place.exists()
    )
    file = Checkpoint(place) if is_checkpoint else open_agent_file(path)
    settings, origin = file.settings | dict(overrides or {}), file.origin
    origin = dataclasses.replace(origin, env=origin.env and here(origin.env))
    named = [here(file.agent)] if cls is None else []
    if "network" not in (overrides or {}) and isinstance(settings.get("network"), str):
        settings["network"] = here(settings["network"])
        named.append(settings["network"])
    code = [name for name in named if not registry.is_built_in(name)]
    if is_checkpoint or env_settings is not None:
        code += _code_named(env, {} if is_checkpoint else env_settings or {}, origin)
    trusted = origin.trusted if trust_code is None else trust_code
    if code and not trusted:
        raise InputError(
            f"{path} names code to run: {', '.join(code)}. Nothing was imported"
            f"{'' if origin.trusted else ', since this user did not sign it'}. If you trust that "
            "code, name it yourself, or pass --trust-code (trust_code=True)."
        )
    # Saving it again must not vouch for an environment that nobody has looked at.
    origin = dataclasses.replace(origin, trusted=trusted or not any(_code_named(None, {}, origin)))
    try:
        found = registry.find_class(cls or named[0], "agent", Agent, registry.AGENTS)
    except InputError as error:
        raise InputError(f"{error} To open {path}, say where its class is now: --agent.") from None
    settings = added_settings(found) | settings
    if isinstance(file, Checkpoint):
        problem, masked = file.environment(env)
        known = {name: x for name, x in settings.items() if name in settings_of(found)}
        agent = build_agent(found, known, masking.task_for(problem, masked))
        agent = with_room_for(agent, rows_of(file.state))
        origin = dataclasses.replace(origin, normalisers=file.normalisers(problem))
        agent, arrays, origin = _standing_alone(agent, file.state, problem, origin)
    else:
        agent, arrays = build_agent(found, settings, file.task), file.arrays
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
        harmless = {*gymnasium.wrappers.__all__} - {"RecordVideo"}  # That one writes anywhere.
        built_in = {f"gymnasium.wrappers:{name}" for name in harmless}
        yield from sorted({wrapper.partition("{")[0] for wrapper in parsed} - built_in)


def keep(store: Store, run: Run, update: Update) -> None:
    """Saves a run's best agent so far, and its last."""
    if best := update.best:
        _keep(store.agent_path(run.id, "best"), run, best.agent, best.steps, score=best.score)
    if update.outcome and update.agent and update.outcome.status != Status.DIVERGED:
        _keep(store.agent_path(run.id), run, update.agent, update.outcome.env_steps)


def _keep(path: Path, run: Run, state: Arrays, steps: int, **facts: Any) -> None:
    setup, arrays = run.setup, dict(state)
    steps += setup.parent.steps if setup.parent else 0
    normalisers = json.loads(str(arrays.pop("normalisers", "{}")))
    origin = Origin(setup.layout_seed(run.seed), steps, env=setup.env_name, normalisers=normalisers)
    kept = KeptRun(run.id, task_checksum(setup.config), setup.agent.actors)
    alone = _standing_alone(setup.agent, arrays, setup.env, origin)
    write(path, *alone, run=kept._asdict(), **facts)


def _standing_alone(
    agent: Agent, state: Arrays, env: Problem, origin: Origin
) -> tuple[Agent, Arrays, Origin]:
    """A run's agent as one that has a single actor and needs no table."""
    per_actor = ("actors", "learner/search/earned", "learner/recalled")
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
    if isinstance(choices := getattr(env, "choices", None), Choices):
        codec = Codec.from_spaces(Box(-np.inf, np.inf, env.task.observations.shape), choices.space)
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
