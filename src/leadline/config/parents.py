"""Starting from a saved agent: whether it fits a configuration, and what is carried over."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from leadline.config import registry
from leadline.config.agent_file import AgentFile
from leadline.core.agent import Agent
from leadline.core.environment import Problem
from leadline.core.settings import settings_of
from leadline.core.task import Codes, OneHot, Rows, Task
from leadline.engines import rounds
from leadline.engines.job import Arrays, Parent
from leadline.engines.replay_sizes import ADDED, REPLAY, held_in, resized
from leadline.errors import InputError
from leadline.identity.checksums import digest
from leadline.parts.replay_agent import ReplayAgent
from leadline.records.run import Config, canonical
from leadline.store.migration import added_settings

SETTING = "agent.start_from"
# These are built into the weights, or say what the weights mean.
_FIXED = (
    *("network", "hidden_sizes", "activation", "layer_norm", "weight_init", "first_target"),
    *("ensemble_size", "shared_trunk", "prior_scale", "prior_fan_in", "index_size"),
    *("normalise_observations", "normalise_rewards", "memory", "embedding_size"),
)
# These belong to an episode in progress, or are drawn again from replay.
_NOT_CARRIED = ("learner/search/earned", "learner/recalled", "learner/probes")
# These describe a task's rewards, and begin afresh when replay does.
_OF_THE_TASK = (REPLAY, "learner/returns/", "learner/shocks/", "learner/brake/", "learner/search/")


class ParentFile:
    """A saved agent or a checkpoint, read once for all of a study's runs that start from it."""

    def __init__(self, path: Path, cls: type, given: Mapping[str, Any], env: Any) -> None:
        """The rest is what the first of them asks for, and stands in for a checkpoint's code."""
        from leadline.config import opening  # It imports Gymnasium.

        self._path, file = path, opening.open_file(path)
        if not isinstance(file, AgentFile):
            own = None if registry.is_built_in(file.agent) else cls
            network = {name: x for name, x in given.items() if name == "network"}
            file = opening.with_code(path, file, own, network, env)[1]
        self._file, origin = file, file.origin
        self._learner = {
            name: array
            for name, array in sorted(file.arrays.items())
            if name.startswith("learner/") and not name.startswith(_NOT_CARRIED)
        }
        self.transitions = held_in(self._learner)
        facts = json.dumps([origin.seed, origin.spaces, origin.normalisers, *self._learner])
        self.checksum = digest(facts, *self._learner.values())[:16]
        self._carried: dict[Any, Arrays] = {}

    def translators(self, env: type) -> dict[str, Any]:
        """What makes an environment show its observations in the form that the agent learnt."""
        origin = self._file.origin
        if origin.encoder and env is registry.family("table"):
            from leadline.envs.bandits.encoder import Encoder  # It imports pandas.

            return {"encoder": Encoder.from_json(origin.encoder)}
        if origin.spaces and env is registry.family("gymnasium"):
            from leadline.envs.gymnasium.spaces import Codec

            return {"codec": Codec.from_json(origin.spaces)}
        return {}

    def settings(self, cls: type, given: Mapping[str, Any]) -> dict[str, Any]:
        """Its settings, beneath those that were `given`. No code that it names is imported."""
        self._check_class(cls)
        if SETTING.removeprefix("agent.") in settings_of(cls):
            raise InputError(f"{cls.__name__} has a setting {SETTING} of its own. Rename it.")
        network = self._file.settings.get("network")
        if isinstance(network, str) and ":" in network and "network" not in given:
            raise InputError(
                f"{self._path} has a network of your own. Name it: --set agent.network={network}."
            )
        return self._settings_for(cls) | dict(given)

    def _settings_for(self, cls: type) -> dict[str, Any]:
        file = self._file
        known = added_settings(cls) | file.settings | {"actors": file.run.actors if file.run else 1}
        return {name: x for name, x in known.items() if name in settings_of(cls)}

    def _check_class(self, cls: type) -> None:
        """Its own class will do, wherever that is now, and so will a subclass of the user's."""
        saved = self._file.agent
        names = [x for base in cls.__mro__ for x in (registry.name_of(base), base.__name__)]
        built_in = registry.name_of(cls) in registry.AGENTS
        if saved.rpartition(":")[2] not in (names[:1] if built_in else names):
            raise InputError(
                f"{self._path} holds {saved}, so {registry.name_of(cls)} cannot start from it. "
                f"Train {saved} instead."
            )

    def parent_of(
        self, agent: Agent, settings: Mapping[str, Any], env: Problem, config: Config
    ) -> Parent:
        """What the runs of this agent, which has these settings, start from."""
        self._check_spaces(agent.task, config)
        changes, origin = self._changes(type(agent), settings), self._file.origin
        key = rounds.split_settings(agent)[1], id(env), agent.task.masked
        if key not in self._carried:
            self._carried[key] = self._carry(agent, self._is_same_task(config), changes)
        learner = self._carried[key]
        steps = max(int(self._file.arrays.get("counters", [0])[0]), 0)
        name = f"run {self._file.run.id}" if self._file.run else Path(self._path).name
        lineage = f"Started from the agent of {name}, which had trained for {steps:,} steps"
        held = f"{held_in(learner):,} transitions of" if ADDED in learner else "none of"
        lineage += f", with {held} its replay." if ADDED in self._learner else "."
        return Parent(self.checksum, learner, origin.seed, steps, origin.normalisers, lineage)

    def _check_spaces(self, task: Task, config: Config) -> None:
        if (trained := _described(self._file.task)) != (offered := _described(task)):
            differ = ", ".join(self._other_env_settings(config))
            remedy = f"It trained with {differ}" if differ else "Give an environment like its own"
            raise InputError(
                f"{self._path} was trained with {trained}, but {config.env} has {offered}. "
                f"{remedy}."
            )

    def _other_env_settings(self, config: Config) -> list[str]:
        return [
            f"env.{name}={_typed(value)}"
            for name, value in self._file.origin.env_settings.items()
            if canonical(config.settings.get(f"env.{name}", value)) != canonical(value)
        ]

    def _is_same_task(self, config: Config) -> bool:
        run = self._file.run
        return run.task == config.task_checksum if run else not self._other_env_settings(config)

    def _changes(self, cls: type, settings: Mapping[str, Any]) -> list[str]:
        changes = []
        for name, then in self._settings_for(cls).items():
            now = settings[name]
            if name == "network":  # It may have moved.
                now, then = (x and str(x).rpartition(":")[2] for x in (now, then))
            if canonical(now) == canonical(then):
                continue
            if name in _FIXED:
                raise InputError(
                    f"agent.{name}={_typed(now)}, but the weights in {self._path} were made with "
                    f"{_typed(then)}, which cannot change. Set it to that, or train from the start."
                )
            changes.append(f"agent.{name}={_typed(now)} (was {_typed(then)})")
        return changes

    def _carry(self, agent: Agent, same_task: bool, changes: list[str]) -> Arrays:
        shapes, learner = rounds.state_shapes(agent), dict(self._learner)
        dropped: tuple[str, ...] = (REPLAY,)
        # Only a `ReplayAgent` can do without its past: another's state may count on it.
        optional = isinstance(agent, ReplayAgent)
        if ADDED in shapes:
            replay = _fitted(learner, agent, shapes, optional) if same_task or not optional else {}
            if not (replay or optional):
                raise InputError(
                    f"{type(agent).__name__} needs its parent's replay, which does not fit. Keep "
                    "the parent's agent.replay_capacity, and in any table the rows that it saw."
                )
            dropped = dropped if replay else _OF_THE_TASK
            learner = {k: x for k, x in learner.items() if not k.startswith(dropped)} | replay
        for name, shape in shapes.items():
            carried = name.startswith("learner/") and not name.startswith((*dropped, *_NOT_CARRIED))
            if carried and (name not in learner or learner[name].shape != shape):
                cause = f"Undo one of: {', '.join(changes)}" if changes else ""
                raise InputError(
                    f"{self._path} does not fit {type(agent).__name__} as it is now: {name} "
                    f"differs. {cause or 'Use the class that it was trained with'}."
                )
        return learner


def _fitted(saved: Arrays, agent: Agent, shapes: Mapping[str, Any], may_forget: bool) -> Arrays:
    """The saved replay in these shapes, or nothing if it does not fit them."""
    wanted = {name: shape for name, shape in shapes.items() if name.startswith(REPLAY)}
    replay, observations = resized(saved, shapes), agent.task.observations
    if not wanted.keys() <= replay.keys() or not (may_forget or replay[ADDED] == saved[ADDED]):
        return {}
    replay, held = {name: replay[name] for name in wanted}, held_in(replay)
    for name, shape in wanted.items():
        if isinstance(observations, Rows) and replay[name].ndim > len(shape):
            # A saved agent holds a table's rows themselves.
            numbers = {row.tobytes(): i for i, row in enumerate(np.asarray(observations.table))}
            found = [numbers.get(row.tobytes(), -1) for row in replay[name][:held]]
            if -1 in found:
                return {}
            replay[name] = np.pad(np.array(found, np.int32), (0, shape[0] - held))
    return replay if all(replay[name].shape == wanted[name] for name in wanted) else {}


def _described(task: Task) -> str:
    seen = task.observations
    if isinstance(seen, OneHot):
        return f"{seen.size:,} one-hot states and {task.described_actions}"
    if isinstance(seen, Codes):
        return f"categories of sizes {seen.sizes} and {task.described_actions}"
    dtype = np.dtype(seen.table.dtype if isinstance(seen, Rows) else seen.dtype)
    return f"{dtype} observations of shape {seen.shape} and {task.described_actions}"


def _typed(value: Any) -> str:
    """As it would be given to --set."""
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, bool | None) else str(canonical(value))
