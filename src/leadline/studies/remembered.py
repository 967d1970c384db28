"""The configurations that a study stood for when it was last built, kept in the user's cache.

Building them takes JAX, whose import is most of the time of a command that trains nothing. They
follow from the study's words and from the installed code alone, provided that the agents and
environments are built in and read no data. Only such studies are remembered, and only until any
file that was loaded changes. Whether their runs are stored is always asked of the store.
"""

import contextlib
import dataclasses
import importlib.util
import json
import os
import sys
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import platformdirs

from leadline.core.nesting import check_nesting
from leadline.engines.job import Setup
from leadline.identity.checksums import digest, stamp
from leadline.identity.modules import globals_of
from leadline.records.run import Budget, Config
from leadline.store.files import write_atomically
from leadline.studies.searches.base import Branch, Listed

_MOST_STUDIES = 64
_WITHOUT_DATA = ("deep-sea", "cartpole", "cartpole-swingup", "bsuite-swingup")
# A program that has loaded one of these may have changed what a name stands for.
_NAMERS = ("jax", "gymnasium", "leadline.config.registry")
_UNBUILT: Any = None
_CLOCK_TICK_NS = 2 * 10**9  # The coarsest with which a file system dates a change.


class Remembered:
    """Make it before anything of the study is imported."""

    def __init__(self, study: Mapping[str, Any]) -> None:
        self._path: Path | None = None
        self._since_ns = time.time_ns() - _CLOCK_TICK_NS
        if any(name in sys.modules for name in _NAMERS):
            return
        check_nesting(study, "The study")
        # A study that holds classes or instances is not JSON.
        with contextlib.suppress(TypeError, ValueError):
            words = json.dumps([study, sys.version, sys.path, __file__, _origin("gymnasium")])
            folder = platformdirs.user_cache_path("leadline") / "studies"
            self._path = folder / f"{digest(words)}.json"

    def branches(self) -> list[Branch] | None:
        """Their setups have no agent and no environment, so they can be looked up but not run."""
        if self._path is None:
            return None
        with contextlib.suppress(OSError, ValueError):
            checksum, _, text = self._path.read_text("utf-8").partition("\n")
            if checksum == digest(text):
                kept = json.loads(text)
                if kept["stamps"] == _stamps(kept["files"]):
                    return [Branch(Listed(map(_setup, x)), n) for x, n in kept["branches"]]
        return None

    def keep(self, branches: list[Branch]) -> None:
        lists = [(search.setups, seeds) for search, seeds in branches if isinstance(search, Listed)]
        if self._path is None or len(lists) < len(branches):
            return
        if not all(_follows_from_words(setup) for setups, _ in lists for setup in setups):
            return
        loaded = (globals_of(name).get("__file__") for name in list(sys.modules))
        files = sorted({file for file in loaded if isinstance(file, str)})
        # Installing or removing a package changes its folder.
        files += [folder for folder in sys.path if Path(folder).name.endswith("-packages")]
        stamps = _stamps(files)
        if any(max(stamp(file)[2:], default=0) > self._since_ns for file in files):
            return  # What is loaded may be older than that file.
        plain = [([_plain(setup) for setup in setups], list(seeds)) for setups, seeds in lists]
        with contextlib.suppress(OSError, TypeError):  # Without it, the next command is slower.
            text = json.dumps({"files": files, "stamps": stamps, "branches": plain})
            write_atomically(self._path, f"{digest(text)}\n{text}".encode())
            by_age = sorted(self._path.parent.glob("*.json"), key=os.path.getmtime)
            for path in by_age[:-_MOST_STUDIES]:
                path.unlink()


def _follows_from_words(setup: Setup) -> bool:
    config, env = setup.config, setup.env
    if config.own or config.agent_checksum or setup.parent:
        return False
    if config.env.startswith("gymnasium:") and config.env.count(":") == 1:
        # An option may name a file, even one that does not exist yet.
        plain = not (config.settings["env.options"] or config.settings.get("env.wrappers"))
        return plain and getattr(env, "lineage", ("",))[0].startswith("gymnasium.")
    return config.env in _WITHOUT_DATA and not config.checksum


def _origin(package: str) -> str | None:
    spec = importlib.util.find_spec(package)
    return spec.origin if spec else None


def _stamps(files: Iterable[str]) -> str:
    return digest(repr([stamp(file) for file in files]))


def _plain(setup: Setup) -> list[Any]:
    configs = (config and dataclasses.asdict(config) for config in (setup.config, setup.general))
    return [*configs, setup.notes]


def _setup(plain: list[Any]) -> Setup:
    config, general, notes = plain
    general = general and _config(general)
    return Setup(_config(config), _UNBUILT, _UNBUILT, notes=tuple(notes), general=general)


def _config(fields: dict[str, Any]) -> Config:
    budget = Budget(**fields.pop("budget"))
    return Config(budget=budget, **fields)
