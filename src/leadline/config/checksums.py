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
from leadline.identity.contents import Contents
from leadline.identity.known import Known
from leadline.records.run import Config

_NAMES_FILES = (
    "An option of the environment names a file or folder, so runs are reused only while that stays "
    "as it is now. Have a wrapper or a function name any that is for output."
)


class Checksums:
    """For one study, in which each class and each file is read once."""

    def __init__(self, store: Path | None) -> None:
        self._code = functools.cache(lambda *classes: Known.of(Contents(*classes)))
        self._files = functools.cache(lambda text: [*named_files(json.loads(text), store)])

    def of(self, built: Agent | Problem) -> Known:
        data = built.checksum if isinstance(built, Problem) else ""
        declared = settings_of(type(built))
        values = {name: getattr(built, name) for name in declared if declared[name].recorded}
        classes = [x for x in (type(built), *values.values()) if _is_not_built_in(x)]
        if not classes:
            known = getattr(built, "known", None) or Known(data)
            files = self._files(json.dumps(getattr(built, "arguments", None), default=str))
            if not files:
                return known
            checksum, notes = digest(known.checksum, *files), (*known.notes, _NAMES_FILES)
            return dataclasses.replace(known, checksum=checksum, own=True, notes=notes)

        inherited = (vars(base) for base in type(built).__mro__ if not _is_not_built_in(base))
        built_in = {name for base in inherited for name in base.get("__dataclass_fields__", ())}
        files = self._files(
            json.dumps([values[k] for k in values if k not in built_in], default=str)
        )
        version = getattr(built, "version", None) if "version" not in declared else None
        code = self._code(*classes)
        # Whatever `__post_init__` worked out, from anything that it imported or read.
        worked_out = {k: x for k, x in vars(built).items() if k not in {*declared, *built_in}}
        held = tuple((name, Contents(x).checksum) for name, x in worked_out.items())
        checksum = digest(data, code.checksum, Contents(version, code=False).checksum, *files)
        return dataclasses.replace(code, checksum=checksum, held=held, own=True)


def _is_not_built_in(value: Any) -> bool:
    return isinstance(value, type) and not value.__module__.startswith("leadline.")


def with_checksums(config: Config, agent: Known, env: Known) -> Config:
    """What is held goes under `OWNER.NAME@CELL`. A cell is all that should decide its value."""
    settings = json.loads(config.settings_json)
    of_env = {name: value for name, value in settings.items() if name.startswith("env.")}
    cells = {
        "env": digest(config.env, env.checksum, json.dumps(of_env)),
        "agent": digest(config.agent, agent.checksum, config.env, env.checksum, str(settings)),
    }
    both = {"env": env, "agent": agent}
    held = {
        f"{owner}.{name}@{cells[owner][:12]}": checksum[:12]
        for owner, known in both.items()
        for name, checksum in known.held
    }
    parts = [env.checksum, agent.checksum, digest(str(sorted(held.items()))) if held else ""]
    return dataclasses.replace(
        config,
        checksum="-".join(filter(None, parts)),
        env_checksum=env.checksum,
        agent_checksum=agent.checksum,
        own=" ".join(owner for owner, known in both.items() if known.own),
        held=held,
    )
