"""What a saved agent's file holds. Opening it here runs none of the code that it names."""

import contextlib
import dataclasses
import glob
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import pydantic

from leadline.config import registry
from leadline.config.building import plain_settings
from leadline.core.agent import Agent
from leadline.core.environment import Normalisers
from leadline.core.task import Codes, Dense, OneHot, Task
from leadline.engines.job import Arrays
from leadline.engines.soundness import check_indices
from leadline.errors import InputError
from leadline.identity.checksums import digest
from leadline.records.private import HIDDEN
from leadline.store import files, trust


@dataclasses.dataclass(frozen=True)
class Origin:
    """Where an agent comes from. `spaces` and `encoder` are JSON, and translate observations.

    `seed` also draws the layout of an environment written in JAX.
    """

    seed: Annotated[int, pydantic.Field(ge=0, lt=2**32)]
    planned_steps: pydantic.PositiveInt
    spaces: str | None = None
    encoder: str | None = None
    env: str | None = None
    env_settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    first: bool = True  # Whether its next observation begins an episode.
    outstanding: int = 0  # Decisions whose outcomes it has yet to observe.
    one_step: bool | None = None  # Whether every transition so far has ended its episode.
    normalisers: Normalisers = dataclasses.field(default_factory=dict)
    trusted: bool = True  # Whether this user wrote, or has allowed, any code that it names.
    absent_rows: str = ""  # The checksum of its table's rows, if their file was not found.


_ORIGIN = pydantic.TypeAdapter(Origin)


class KeptRun(NamedTuple):
    """The run that trained an agent. `task` is a checksum of its environment, with the settings."""

    id: str
    task: str
    actors: int


class AgentFile(NamedTuple):
    """`agent` names its class. An `Explorer`'s file has no `run`."""

    agent: str
    settings: dict[str, Any]
    task: Task
    arrays: Arrays
    origin: Origin
    run: KeptRun | None


def facts_of(agent: Agent, origin: Origin) -> dict[str, Any]:
    observations = agent.task.observations
    return {
        "agent": registry.path_of(type(agent)),
        "settings": plain_settings(agent, registry.path_of),
        "observations": {"kind": type(observations).__name__, **dataclasses.asdict(observations)},
        "actions": agent.task.actions,
        "action_shape": agent.task.action_shape,
        "action_sizes": agent.task.action_sizes,
        "masked": agent.task.masked,
        "origin": dataclasses.asdict(origin),
    }


def sealed(facts: dict[str, Any]) -> dict[str, Any]:
    """With secrets and folders hidden, and with a signature on whatever may name code."""
    origin = facts["origin"]
    names = [facts["agent"], facts["settings"], origin["env"], origin["env_settings"]]
    shown, signature = trust.sealed(names, origin["trusted"])
    facts = facts | {"agent": shown[0], "settings": shown[1], "signature": signature}
    return facts | {"origin": origin | {"env": shown[2], "env_settings": shown[3]}}


def write_agent_file(path: Path, facts: dict[str, Any], arrays: Arrays, rows: Arrays) -> None:
    """New `rows` wait under another name until the agent is in place, so a kill loses neither."""
    origin, facts = facts["origin"], sealed(facts)
    facts["rows"] = origin["absent_rows"] or (digest(*rows.values())[:16] if rows else "")
    waiting, beside = _files_of_rows(path, facts["rows"])
    if has_rows := rows and not origin["absent_rows"]:
        files.write_arrays(waiting, rows, {"rows": facts["rows"]}, compress=True, private=True)
    files.write_arrays(path, arrays, facts, compress=True)
    if has_rows:
        waiting.replace(beside)
        for stale in beside.parent.glob(f".{glob.escape(beside.stem)}.{'[0-9a-f]' * 16}.rows"):
            files.discard(stale)


def parse(path: Path, arrays: Arrays, facts: dict[str, Any]) -> AgentFile:
    if "agent" not in facts:
        raise InputError(f"{path} is not a saved agent. Those are in a store's folder `agents`.")
    try:
        space = dict(facts["observations"])
        kind = {"Dense": Dense, "OneHot": OneHot, "Codes": Codes}[space.pop("kind")]
        actions = facts["actions"], facts.get("masked", False), facts.get("action_shape", ())
        task = Task(kind(**space), *actions, facts.get("action_sizes", ()))
        origin = _ORIGIN.validate_python(vars(Origin(**facts["origin"])))
        run = KeptRun(**facts["run"]) if "run" in facts else None
        shown = [facts["agent"] + "", {**facts["settings"]}, origin.env, origin.env_settings]
        names, trusted = trust.unsealed(shown, facts.get("signature"))
        rows = _read_rows(path, mark := facts.get("rows", ""))
        check_indices(arrays | rows, task, path)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: its facts are not an agent's ({error}).") from None
    found = {"env": names[2], "env_settings": names[3], "absent_rows": "" if rows else mark}
    origin = dataclasses.replace(origin, trusted=trusted, **found)
    return AgentFile(names[0], names[1], task, arrays | rows, origin, run)


def refuse_hidden(env_settings: Mapping[str, Any]) -> None:
    for name, value in env_settings.items():
        if HIDDEN.search(str(value)):
            raise InputError(
                f"The agent trained with env.{name}={value}, whose secrets and folders stayed with "
                "whoever trained it. Give evaluate your own value, with --set."
            )


def _read_rows(path: Path, mark: str) -> Arrays:
    for file in _files_of_rows(path, mark) if mark else ():
        with contextlib.suppress(OSError, files.DamagedFile):
            rows, facts = files.read_arrays(file)
            if facts.get("rows") == mark:
                return rows
    return {}


def _files_of_rows(path: Path, mark: str) -> tuple[Path, Path]:
    path = path.resolve()
    return path.with_name(f".{path.name}.{mark}.rows"), path.with_name(f"{path.name}.rows")
