"""Keeping new runs apart from stored ones that have the same checksums but may not be alike.

That happens after `fresh`, when something that the runs used on their way has changed, and when
the same settings come with objects that hold different things. The new runs then belong to a later
revision. Its number ends the environment's checksum if that is the user's, or else the agent's.
"""

import collections
import dataclasses
import functools
import json
from collections.abc import Iterator
from typing import Any

from leadline.engines.job import Setup
from leadline.execution.packing import opening_name
from leadline.identity.observing import MODULE, OPENING, Opening, mark_now
from leadline.records.revision import split_revision, with_revision
from leadline.records.run import Config
from leadline.store.folder import Store

_COLUMNS = "config_id", "agent", "env", "agent_checksum", "env_checksum", "own", "held", "imports"
_ANSWERS, _CHANCE = "the environment's answers changed", "the environment does not repeat itself"
Family = tuple[str, str]  # The name and checksum of an agent or an environment.


@dataclasses.dataclass
class _Revision:
    """All that its runs are known to have used. Each mark comes with the agent that made it."""

    configs: set[str] = dataclasses.field(default_factory=set)
    pairs: set[tuple[str, str]] = dataclasses.field(default_factory=set)
    held: dict[str, str] = dataclasses.field(default_factory=dict)
    marks: set[tuple[str, str, str]] = dataclasses.field(default_factory=set)


class Revisions:
    def __init__(self, store: Store, fresh: bool, first_new: list[Any] | None = None) -> None:
        """Under `fresh`, runs join no revision before a family's `first_new`."""
        self.fresh = fresh
        self._families: dict[Family, dict[int, _Revision]] = collections.defaultdict(dict)
        self._scopes: dict[str, str] = {}
        self._replays: dict[tuple[str, str], str] = {}
        self._mark_now = functools.cache(mark_now)
        for row in store.distinct(*_COLUMNS):
            side = _side(row["own"])
            checksum, number = split_revision(row[f"{side}_checksum"])
            revision = self._families[row[side], checksum].setdefault(number, _Revision())
            revision.configs.add(row["config_id"])
            revision.pairs.add((row["agent"], row["env"]))
            revision.held |= json.loads(row["held"] or "{}")
            revision.marks |= {
                (row["agent"], *x) for x in json.loads(row["imports"] or "{}").items()
            }
        beyond: Any = [[*family, max(numbers) + 1] for family, numbers in self._families.items()]
        self.first_new: list[Any] = beyond if first_new is None else first_new
        self._first_new = {(row[0], row[1]): int(row[2]) for row in self.first_new}

    def place(self, setup: Setup, near: Setup | None = None) -> Setup:
        """The setup in the revision that it belongs to: if it can, that of `near`."""
        config, side = setup.config, _side(setup.config.user_code)
        family = getattr(config, side), getattr(config, f"{side}_checksum")
        revisions = self._families[family]
        new = max(revisions, default=-1) + 1
        first_new = self._first_new.get(family, 0)
        nearby = split_revision(getattr(near.config, f"{side}_checksum"))[1] if near else None
        stored = [n for n in revisions if _numbered(config, n).id in revisions[n].configs]

        def closeness(number: int) -> tuple[Any, ...]:
            if config.user_code and not config.held:  # The cause for `fresh` may affect it too.
                return number == nearby, number
            alike = set(_unkeyed(revisions[number].held)) & set(_unkeyed(config.held))
            related = (config.agent, config.env) in revisions[number].pairs
            return number == nearby, number in stored, len(alike), related, number

        allowed = (n for n in revisions if n >= first_new or not self.fresh)
        ranked = sorted(allowed, key=closeness, reverse=True)
        number = next(
            (n for n in ranked if not self._changes(revisions[n], setup, n in stored)), new
        )
        chosen, notes = revisions.setdefault(number, _Revision()), list(setup.notes)
        if stored and number not in stored and not self.fresh:
            cause = (
                self._changes(revisions[max(stored)], setup, True) or "others were trained again"
            )
            notes.append(f"Stored runs of {config.agent} on {config.env} are not reused: {cause}.")
        if "env.hardness" in config.settings and config.env.startswith("gymnasium:"):
            notes += _hardness_notes(config, chosen)
        chosen.held |= config.held
        chosen.pairs.add((config.agent, config.env))
        scope = self._scopes.setdefault(config.checksum, setup.used.scope)
        used = dataclasses.replace(setup.used, scope=scope, marks={})
        if number and config.env.startswith("bsuite:"):
            env: Any = setup.env
            env = dataclasses.replace(env, log_dir=with_revision(env.log_dir, number))
            setup = dataclasses.replace(setup, env=env)
        placed = _numbered(config, number)
        return dataclasses.replace(setup, config=placed, notes=tuple(notes), used=used)

    def _changes(self, revision: _Revision, setup: Setup, is_stored: bool) -> str:
        """Why a setup cannot join a revision, if it cannot."""
        if any(revision.held.get(name, x) != x for name, x in setup.config.held.items()):
            return "what it holds changed"
        changed = {
            name.removeprefix(MODULE)
            for agent, name, mark in revision.marks
            if not name.startswith(OPENING) and self._mark_now(name) != mark
            # Another agent's helper need not be at hand.
            if self._mark_now(name) or agent == setup.config.agent
        }
        if changed:
            return f"{', '.join(sorted(changed))} changed"
        wanted = opening_name(setup)
        if not (marks := [mark for _, name, mark in revision.marks if name == wanted]):
            return ""
        key = wanted, max(marks, key=lambda mark: (len(mark), mark))
        if key not in self._replays:
            self._replays[key] = _replay(setup, Opening(**json.loads(key[1])))
        # Nothing says that it has changed, so other configurations may still join it.
        return self._replays[key] * (is_stored or self._replays[key] == _ANSWERS)


def _replay(setup: Setup, opening: Opening) -> str:
    env: Any = setup.env
    given = opening, setup.agent.actors, setup.parent.normalisers if setup.parent else {}
    if (first := env.replayed(*given)) == opening.digest:
        return ""
    if first == env.replayed(*given):
        return _ANSWERS
    return f"{_CHANCE}. To reuse them all the same, give it an env.name"


def _hardness_notes(config: Config, chosen: _Revision) -> Iterator[str]:
    values = {name: x for name, x in _unkeyed(config.held) if name.startswith("env.")}
    if names := {name[4:] for name, x in _unkeyed(chosen.held) if values.get(name, x) != x} - {""}:
        yield (
            f"Instances of {config.env} are fitted together, on the assumption that these "
            f"follow from env.hardness: {', '.join(sorted(names))}."
        )


def _side(user_code: str) -> str:
    return "env" if "env" in user_code else "agent"


def _unkeyed(held: Any) -> Iterator[tuple[str, str]]:
    return ((name.rpartition("@")[0], checksum) for name, checksum in held.items())


def _numbered(config: Config, number: int) -> Config:
    names = ("checksum", f"{_side(config.user_code)}_checksum")
    changes: Any = {name: with_revision(getattr(config, name), number) for name in names}
    return dataclasses.replace(config, **changes) if number else config
