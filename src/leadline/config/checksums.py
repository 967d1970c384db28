"""What the agent and the environment of a run are known by."""

import dataclasses
import functools
import json
from pathlib import Path
from typing import Any

from leadline.core.agent import Agent
from leadline.core.environment import Problem
from leadline.core.settings import settings_of
from leadline.identity.checksums import digest, named_files
from leadline.identity.known import Known
from leadline.records.run import Config


class Checksums:
    """For one study, in which each class and each file is read once."""

    def __init__(self, store: Path | None) -> None:
        self._code = functools.cache(lambda *classes: Known.of(classes))
        self._files = functools.cache(lambda text: [*named_files(json.loads(text), store)])

    def of(self, built: Agent | Problem) -> Known:
        data = built.checksum if isinstance(built, Problem) else ""
        declared = settings_of(type(built))
        values = {name: getattr(built, name) for name in declared if declared[name].recorded}
        classes = [x for x in (type(built), *values.values()) if _is_not_built_in(x)]
        inherited = (vars(base) for base in type(built).__mro__ if not _is_not_built_in(base))
        built_in = {name for base in inherited for name in base.get("__dataclass_fields__", ())}
        added = [values[name] for name in values if name not in built_in]
        files = self._files(json.dumps([getattr(built, "arguments", None), added], default=str))
        known = self._code(*classes) if classes else getattr(built, "known", None) or Known(data)
        if not (classes or files):
            return known
        # Whatever `__post_init__` worked out, from anything that it imported or read.
        worked_out = {k: x for k, x in vars(built).items() if k not in {*declared, *built_in}}
        held = known.held + tuple((name, Known.of(x).checksum) for name, x in worked_out.items())
        version = repr(getattr(type(built), "version", None)) if "version" not in declared else ""
        checksum = digest(data, known.checksum, version, *files)
        return dataclasses.replace(known, checksum=checksum, held=held, is_users=True)


def _is_not_built_in(value: Any) -> bool:
    return isinstance(value, type) and not value.__module__.startswith("leadline.")


def with_checksums(config: Config, agent: Known, env: Known) -> Config:
    """What is held goes under `OWNER.NAME@KEY`. The key stands for all that should decide it."""
    of_env = digest(config.env, env.checksum, config.env_settings_json)
    keys = {"env": of_env, "agent": digest(of_env, agent.checksum, config.settings_json)}
    both = {"env": env, "agent": agent}
    held = {
        f"{owner}.{name}@{keys[owner][:12]}": checksum[:12]
        for owner, known in both.items()
        for name, checksum in known.held
    }
    parts = [env.checksum, agent.checksum, digest(str(sorted(held.items()))) if held else ""]
    return dataclasses.replace(
        config,
        checksum="-".join(filter(None, parts)),
        env_checksum=env.checksum,
        agent_checksum=agent.checksum,
        user_code=" ".join(owner for owner, known in both.items() if known.is_users),
        held=held,
    )
