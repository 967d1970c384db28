"""Keeping new runs apart from stored ones that have the same checksums but may not be alike.

That happens after `fresh`, when a module or a file that the runs used on their way has changed, and
when one cell has two objects that hold different things. The new runs then belong to a later
revision. Its number ends the environment's checksum if that is the user's own, or else the agent's.

A configuration also stays on the engine that made its stored runs, unless one was asked for.
"""

import collections
import dataclasses
import functools
import json
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version
from typing import Any

from leadline.engines.job import Setup
from leadline.identity import imports
from leadline.identity.imports import Imports
from leadline.records.revision import split_revision, with_revision
from leadline.records.run import Config
from leadline.store.folder import Store

_COLUMNS = "config_id", "agent", "env", "agent_checksum", "env_checksum", "own", "held", "imports"
Family = tuple[str, str]  # The name and checksum of an agent or an environment.


@dataclasses.dataclass
class _Revision:
    """All that its runs are known to have used. Each import comes with the agent that made it."""

    pairs: set[tuple[str, str]] = dataclasses.field(default_factory=set)
    held: dict[str, str] = dataclasses.field(default_factory=dict)
    imports: set[tuple[str, str, str]] = dataclasses.field(default_factory=set)


class Revisions:
    def __init__(self, store: Store, fresh: bool, for_gpu: bool = False) -> None:
        """`for_gpu` has `auto` take the `jax` engine for what is stored from no engine."""
        self._for_gpu = for_gpu
        self.fresh, self._loaded = fresh, imports.loaded_variables()
        self._families: dict[Family, dict[int, _Revision]] = collections.defaultdict(dict)
        self._stored: set[str] = set()
        self._begun = store.runs_begun()
        self._staying: set[tuple[str, str]] = set()  # Agents on environments, in this study.
        self._suspect: set[str] = set()
        self._caveats: dict[tuple[str, str], str] = {}
        self._first_new: dict[Family, int] = {}
        self._placed: dict[tuple[Family, str], set[int]] = collections.defaultdict(set)
        self._scopes: dict[str, str] = {}
        self._gymnax: dict[tuple[str, str], str] = {}
        self._matches = functools.cache(lambda *mark: Imports(self._loaded).still_match(*mark))
        for row in store.distinct(*_COLUMNS, "caveat", "format", "settings"):
            self._read(row)

    def _read(self, row: dict[str, Any]) -> None:
        if row["caveat"]:
            self._suspect.add(row["config_id"])
            self._caveats[row["agent"], row["env"]] = row["caveat"]
            return
        self._stored.add(row["config_id"])
        if row["format"] == 1 and row["env"].startswith("gymnax:"):
            options = json.loads(row["settings"])["env.options"]
            self._gymnax[row["env"], options] = row["env_checksum"]
        side = _side(row["own"])
        checksum, number = split_revision(row[f"{side}_checksum"])
        revision = self._families[row[side], checksum].setdefault(number, _Revision())
        revision.pairs.add((row["agent"], row["env"]))
        revision.held |= json.loads(row["held"] or "{}")
        revision.imports |= {(row["agent"], *x) for x in json.loads(row["imports"] or "{}").items()}

    def place(self, setup: Setup, near: Setup | None = None) -> Setup:
        """The setup on the engine and in the revision that it belongs to: if it can, `near`'s."""
        setup = self._on_its_engine(setup, near)
        config, side = self._as_released(setup.config), _side(setup.config.own)
        family, number = _family(config), self._revision_of(config, near)
        revisions = self._families[family]
        at = functools.cache(lambda number: _numbered(config, side, number))
        self._placed[family, config.env].add(number)
        notes = [*setup.notes, *self._hardness_notes(config, revisions, number)]
        notes += self._reuse_notes(at, family, number)
        chosen = revisions.setdefault(number, _Revision())
        chosen.held |= config.held
        chosen.pairs.add((config.agent, config.env))
        # Configurations with the same code share what a worker compiles for it.
        loaded, code = self._loaded if config.own else {}, config.checksum
        scope = self._scopes.setdefault(code, Imports(loaded).scope)
        used = Imports(loaded, scope, setup.imports.files)
        return dataclasses.replace(setup, config=at(number), notes=tuple(notes), imports=used)

    def keep_together(self, setups: Iterable[Setup]) -> None:
        """New cells of a grid will join those that stay on an engine, to be analysed with them."""
        if self._stored or self._begun:
            moved = [
                x for x in setups if self._on_its_engine(x, None).config.engine != x.config.engine
            ]
            self._staying |= {(x.config.agent, x.config.env) for x in moved if not self._for_gpu}

    def _on_its_engine(self, setup: Setup, near: Setup | None) -> Setup:
        """Leaves a kernel for the general engine, where more of the runs are stored from that."""
        fast, general = setup.config, setup.general
        if general is None:
            return setup

        def claim(config: Config) -> tuple[Any, ...]:
            config = self._as_released(config)
            number = self._revision_of(config, near)
            config_id = _numbered(config, _side(config.own), number).id
            # Runs that were only asked for count too, or they would show as missing for good.
            known = config_id in self._stored or config_id in self._begun
            follows = near is not None and near.config.engine == config.engine
            follows |= config.engine != fast.engine and (fast.agent, fast.env) in self._staying
            return number if known else -1, self._begun[config_id], follows

        if claim(general) == claim(fast) and self._for_gpu and general.engine == "jax":
            return dataclasses.replace(setup, config=general, general=None)
        if claim(general) <= claim(fast):
            return setup
        note = (
            f"Runs of {fast.agent} on {fast.env} stay on the {general.engine} engine, where the "
            f"stored ones began. --engine {fast.engine} is faster on a CPU, and starts again."
        )
        return dataclasses.replace(setup, config=general, general=None, notes=(*setup.notes, note))

    def _revision_of(self, config: Config, near: Setup | None) -> int:
        side, family = _side(config.own), _family(config)
        revisions = self._families[family]
        first_new = self._first_new.setdefault(family, max(revisions, default=-1) + 1)
        nearby = split_revision(getattr(near.config, f"{side}_checksum"))[1] if near else None
        at = functools.cache(lambda number: _numbered(config, side, number))

        def closeness(number: int) -> tuple[Any, ...]:
            if config.own and not config.held:  # Whatever called for `fresh` may affect it too.
                return number == nearby, number
            revision = revisions[number]
            alike = set(_uncelled(revision.held)) & set(_uncelled(config.held))
            related = (config.agent, config.env) in revision.pairs
            return number == nearby, at(number).id in self._stored, len(alike), related, number

        possible = [
            number
            for number, revision in revisions.items()
            if (number >= first_new or not self.fresh) and at(number).id not in self._suspect
            if self._fits(revision, config)
        ]
        possible = possible or [max(revisions, default=-1) + 1]
        number = max(possible, key=closeness) if len(possible) > 1 else possible[0]
        return number + (at(number).id in self._suspect)

    def _fits(self, revision: _Revision, config: Config) -> bool:
        if any(revision.held.get(name, value) != value for name, value in config.held.items()):
            return False
        return not any(self._changed(revision, config))

    def _changed(self, revision: _Revision, config: Config) -> Iterator[str]:
        for agent, name, mark in revision.imports:
            same = self._matches(name, mark)
            # Another agent's helper need not be at hand.
            if not same and (same is not None or agent == config.agent):
                yield name

    def _reuse_notes(self, at: Callable[[int], Config], family: Family, own: int) -> Iterator[str]:
        """`at` gives the configuration as it is in each revision."""
        config, revisions = at(own), self._families[family]
        runs, is_new = f"runs of {config.agent} on {config.env}", config.id not in self._stored
        stored = [number for number in revisions if at(number).id in self._stored]
        if is_new and stored and not self.fresh:
            names = ", ".join(sorted(set(self._changed(revisions[max(stored)], config))))
            cause = f"{names} changed" if names else "others were trained again"
            yield f"Stored {runs} are not reused: {cause} since."
        if len(self._placed[family, config.env]) > 1 and not config.own:
            yield (
                f"Only some {runs} were trained again with --fresh, and those are analysed apart. "
                "To have them together, repeat this with it."
            )
        if is_new and (caveat := self._caveats.get((config.agent, config.env))):
            yield f"Some stored {runs} are not reused. {caveat}"

    def _hardness_notes(
        self, config: Config, revisions: dict[int, _Revision], own: int
    ) -> Iterator[str]:
        """Says where instances that are labelled with a hardness differ."""
        if "env.hardness" not in config.settings or not config.env.startswith("gymnasium:"):
            return
        held = {name: x for name, x in config.held.items() if name.startswith("env.")}
        if any(r.held.get(name, x) != x for r in revisions.values() for name, x in held.items()):
            yield (
                f"Some instances of {config.env} have one env.hardness but hold different things, "
                "so they are kept apart. To say which belong together, give them one env.name."
            )
        values = dict(_uncelled(held))
        others = _uncelled(revisions[own].held if own in revisions else {})
        if names := sorted({name[4:] for name, x in others if values.get(name, x) != x} - {""}):
            yield (
                f"Instances of {config.env} are fitted together, on the assumption that these "
                f"follow from env.hardness: {', '.join(names)}."
            )

    def _as_released(self, config: Config) -> Config:
        """The first release had another checksum for gymnax 1.1.0. Where it is stored, it stays."""
        released = self._gymnax.get((config.env, config.settings.get("env.options", "")))
        if not released or version("gymnax") != "1.1.0":
            return config
        checksum = config.checksum.replace(config.env_checksum, released)
        return dataclasses.replace(config, checksum=checksum, env_checksum=released)


def _side(own: str) -> str:
    return "env" if "env" in own else "agent"


def _family(config: Config) -> Family:
    side = _side(config.own)
    return getattr(config, side), getattr(config, f"{side}_checksum")


def _uncelled(held: Any) -> Iterator[tuple[str, str]]:
    return ((name.rpartition("@")[0], checksum) for name, checksum in held.items())


def _numbered(config: Config, side: str, number: int) -> Config:
    names = ("checksum", f"{side}_checksum")
    changes: Any = {name: with_revision(getattr(config, name), number) for name in names}
    return dataclasses.replace(config, **changes) if number else config
