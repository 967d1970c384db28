"""What a saved agent's file holds. Opening it here runs none of the code that it names."""

import dataclasses
import os
from pathlib import Path
from typing import Any, NamedTuple

from leadline.core.environment import Normalisers
from leadline.core.task import Codes, Dense, OneHot, Task
from leadline.engines.job import Arrays
from leadline.errors import InputError
from leadline.store import files


@dataclasses.dataclass(frozen=True)
class Origin:
    """Where an agent comes from. `spaces` and `encoder` are JSON, and translate observations.

    `seed` also draws the layout of an environment written in JAX.
    """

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


class KeptRun(NamedTuple):
    """The run that trained an agent. `task` is a checksum of its environment, with the settings."""

    id: str
    task: str
    actors: int


class AgentFile(NamedTuple):
    """`agent` names its class. Only `--keep-agents` records a `run`."""

    agent: str
    settings: dict[str, Any]
    task: Task
    arrays: Arrays
    origin: Origin
    run: KeptRun | None


def open_agent_file(path: str | os.PathLike[str]) -> AgentFile:
    try:
        arrays, facts = files.read_arrays(Path(path).expanduser())
    except OSError as error:
        raise InputError(f"Cannot read the agent {path}: {error.strerror}.") from None
    if "agent" not in facts:
        raise InputError(f"{path} is not a saved agent. Those are in a store's folder `agents`.")
    try:
        space = dict(facts["observations"])
        kind = {"Dense": Dense, "OneHot": OneHot, "Codes": Codes}[space.pop("kind")]
        actions = facts["actions"], facts.get("masked", False), facts.get("action_shape", ())
        task = Task(kind(**space), *actions)
        origin, run = Origin(**facts["origin"]), KeptRun(**facts["run"]) if "run" in facts else None
        return AgentFile(facts["agent"], {**facts["settings"]}, task, arrays, origin, run)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: its facts are not an agent's ({error}).") from None
