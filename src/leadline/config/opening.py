"""Opening a saved agent or a checkpoint, and the code that it names if that is trusted."""

import dataclasses
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium

from leadline.config import agent_file, registry
from leadline.config.agent_file import AgentFile, Origin
from leadline.config.building import find_env
from leadline.config.checkpoints import Checkpoint, read_checkpoint
from leadline.core.agent import Agent
from leadline.core.settings import settings_of
from leadline.envs import gymnasium_deep_sea
from leadline.envs.gymnasium.environment import GymnasiumEnvironment
from leadline.errors import InputError
from leadline.records.private import here
from leadline.store import files
from leadline.store.migration import added_settings


def open_file(path: str | os.PathLike[str]) -> AgentFile | Checkpoint:
    """Runs no code that it names."""
    try:
        arrays, facts = files.read_arrays(place := Path(path).expanduser())
    except OSError as error:
        raise InputError(f"Cannot read the agent {path}: {error.strerror}.") from None
    return (read_checkpoint if "run_id" in facts else agent_file.parse)(place, arrays, facts)


def with_code(
    path: str | os.PathLike[str],
    file: AgentFile | Checkpoint,
    cls: str | type | None,
    overrides: Mapping[str, Any],
    env: Any,
    trust_code: bool | None = None,
    env_settings: Mapping[str, Any] | None = None,
) -> tuple[type, AgentFile]:
    """The agent's class, and the file with `cls`, `overrides` and `env` in place of what it names.

    A caller that will go on to build the environment gives the `env_settings` that it will change.
    """
    settings, origin = file.settings | dict(overrides), file.origin
    origin = dataclasses.replace(origin, env=origin.env and here(origin.env))
    named = [here(file.agent)] if cls is None else []
    if "network" not in overrides and isinstance(settings.get("network"), str):
        settings["network"] = here(settings["network"])
        named.append(settings["network"])
    code = [name for name in named if not registry.is_built_in(name)]
    if env_settings is not None:
        code += _code_named(env, env_settings, origin)
    if isinstance(file, Checkpoint):
        # An earlier release's record gives an instance a name that may build something else.
        env = env if file.earlier or not origin.env else None
        code += _code_named(env, {}, origin)
    trusted = origin.trusted if trust_code is None else trust_code
    if code and not trusted:
        raise InputError(
            f"{path} names code to run: {', '.join(dict.fromkeys(code))}. Nothing was imported"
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
    if isinstance(file, AgentFile):
        return found, file._replace(settings=settings, origin=origin)
    if env is None and not origin.env:
        raise InputError(f"{path} needs the environment that it trained on. Give that too.")
    return found, file.as_agent(found, settings, origin.env if env is None else env, origin)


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
