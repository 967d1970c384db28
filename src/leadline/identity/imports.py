"""The user's modules that a run imports on its way, which nothing can list beforehand.

A worker loads them from their files for each run and reports what it loaded. A stored run is
reused only if the same would be loaded now.
"""

import collections
import contextlib
import dataclasses
import functools
import hashlib
import importlib
import io
import os
import pickle
import secrets
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from leadline.identity import modules
from leadline.identity.checksums import file_checksum, stamp

Variables = dict[str, bytes]  # A module's globals that are not code, each pickled.
_MOST_BYTES = 2**20
_CHANGED, _FILE = "changed:", "the file "

# A process has one `sys.modules`, so its threads take turns with the user's code.
turn = threading.RLock()
# In a worker: what each scope imported, which compiled code then uses without importing it again.
_imported: dict[str, dict[str, str]] = {}


class Imports:
    """What the runs of one configuration import, and the `files` that their code names.

    Each has a mark: the checksum of the file, and of a module's variables. A module's mark goes
    under its name, or under its path if it has no name to be imported by. `loaded` is from
    `loaded_variables`.
    """

    def __init__(
        self,
        loaded: Mapping[str, Variables] | None = None,
        scope: str = "",
        files: Iterable[str] = (),
    ) -> None:
        self.scope = scope or secrets.token_hex(8)
        self.files = {name: stamp(name) for name in files}
        self._seen: dict[str, str] = {}
        self._loaded = loaded or {}
        self._path: list[str] = []

    def marks(self) -> dict[str, str]:
        """A file that has changed since the study began is taken for a log, and left out."""
        unchanged = (file for file in self.files.items() if stamp(file[0]) == file[1])
        return self._seen | {_FILE + name: _read_once(name, then) for name, then in unchanged}

    def __getstate__(self) -> dict[str, Any]:
        # On another machine, libraries may be elsewhere. The user's folders may well be shared.
        folders = (str(Path(entry).absolute()) for entry in sys.path)
        return vars(self) | {
            "seen": {},
            "_path": [f for f in folders if modules.is_own_file(f, "")],
        }

    def still_match(self, name: str, mark: str) -> bool | None:
        """Whether a run would load a module just as an earlier one did. None if it is not there."""
        file, _, variables = mark.partition(" ")
        if not (now := _checksum_on_disk(name)):
            return None
        if name in self._loaded and now == file:
            return _state(self._loaded[name]) == variables.removeprefix(_CHANGED)
        return now == file and not variables.startswith(_CHANGED)

    def confirm(self, marks: Mapping[str, str]) -> None:
        """Adds what a job imported, unless it is other code than its fellows' or this machine's."""
        for name, mark in marks.items():
            if name.startswith(_FILE):
                continue
            here = _checksum_on_disk(name), modules.loaded_checksum(modules.globals_of(name))
            if mark.split()[0] not in (
                self._seen[name].split()[:1] if name in self._seen else here
            ):
                raise ImportError(
                    f"The run imported another {name} than this study began with. If you edited "
                    "it, run again. On a cluster, give every worker the same copy."
                )
            self._seen.setdefault(name, mark)

    @contextlib.contextmanager
    def apart(self, run: "RunModules") -> Iterator[dict[str, str]]:
        """Hides the user's modules but for the run's own, and yields the marks of its imports."""

        def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
            if not modules.is_own_file(loader.path, loader.name):
                return usual(loader, module)
            by_name = modules.find_file(loader.name) == loader.path
            # Cached bytecode would hide an edit made within a second of the last.
            text = loader.get_data(loader.path)
            copy = run.sent.pop(loader.name, None) if by_name else None
            with _as_the_copy(module, copy) as (module, scope):
                exec(loader.source_to_code(text, loader.path), vars(module), scope)
                mark = f"{hashlib.sha256(text).hexdigest()[:32]} {self._take_variables(module)}"
            marks[loader.name if by_name else str(Path(loader.path).absolute())] = mark

        with turn:
            marks, path = _imported.setdefault(self.scope, {}), sys.path.copy()
            hidden = {name: sys.modules.pop(name) for name in modules.own_modules()}
            sys.modules.update(run.imported)
            sys.path += [folder for folder in self._path if folder not in path]
            importlib.invalidate_caches()
            usual, listening = SourceFileLoader.exec_module, modules.arrived.set(run.sent)
            SourceFileLoader.exec_module = exec_module  # type: ignore[assignment, method-assign]
            try:
                yield marks
            finally:
                SourceFileLoader.exec_module = usual  # type: ignore[method-assign]
                modules.arrived.reset(listening)
                sys.path[:] = path
                run.imported |= {name: sys.modules.pop(name) for name in modules.own_modules()}
                sys.modules.update(hidden)

    def _take_variables(self, module: ModuleType) -> str:
        """Gives a module the values to which the study's process has changed its variables."""
        here = _variables(module)
        wanted = self._loaded.get(module.__name__, here)
        differ = (k for k in wanted if _state({k: wanted[k]}) != _state({k: here.get(k, b"")}))
        changed = _values({name: wanted[name] for name in differ})
        for name, value in changed.items():
            _assign(vars(module), name, value)
        return (_CHANGED if changed else "") + _state(wanted)


@dataclasses.dataclass
class RunModules:
    """The user's modules that came with a run, whole or in part, and those that it has imported."""

    sent: dict[str, ModuleType] = dataclasses.field(default_factory=dict)
    imported: dict[str, ModuleType] = dataclasses.field(default_factory=dict)


@contextlib.contextmanager
def _as_the_copy(module: ModuleType, copy: ModuleType | None) -> Iterator[tuple[ModuleType, Any]]:
    """Where to run a module's file, so that it only completes any copy that came with the run.

    Otherwise the run would have two of each class, and two of each variable.
    """
    if copy is None:
        yield module, vars(module)
        return
    from jax.tree_util import is_tree_node

    sent = modules.public_globals(vars(copy))
    # JAX refuses to register a class twice, so a tree is put back only afterwards.
    classes = {k: x for k, x in sent.items() if isinstance(x, type) and not is_tree_node(x)}

    class Scope(collections.UserDict):
        def __setitem__(self, name: str, value: Any) -> None:
            self.data[name] = classes.get(name, value) if isinstance(value, type) else value

    scope = Scope()
    scope.data = vars(copy)
    scope.data.clear()
    scope.data.update(vars(module))
    sys.modules[module.__name__] = copy
    try:
        yield copy, scope
    finally:
        vars(copy).update(sent)


def _assign(namespace: dict[str, Any], name: str, value: Any) -> None:
    """In place where it can, since other globals may refer to the old value."""
    old = namespace.get(name)
    if type(old) is type(value) is list:
        old[:] = value
    elif type(old) is type(value) is dict:
        old.clear()
        old.update(value)
    else:
        namespace[name] = value


def loaded_variables() -> dict[str, Variables]:
    """Of the user's modules in this process, unless their files have since been edited."""
    own = modules.own_modules().items()
    return {name: _variables(m) for name, m in own if not modules.was_edited(vars(m))}


def loaded_marks() -> dict[str, str]:
    """For a run in the study's own process, which may have used any module that is loaded."""
    own = {name: m for name, m in modules.own_modules().items() if modules.find_file(name)}
    return {
        name: f"{modules.loaded_checksum(vars(m))} {_CHANGED}{_state(_variables(m))}"
        for name, m in own.items()
    }


class _Small(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > _MOST_BYTES:
            raise OverflowError
        return super().write(data)


def _variables(module: ModuleType) -> Variables:
    found = {}
    for name, value in modules.public_globals(vars(module)).items():
        if not (callable(value) or isinstance(value, ModuleType)):
            with contextlib.suppress(Exception):  # What cannot be sent is as its file makes it.
                pickle.dump(value, file := _Small(), pickle.HIGHEST_PROTOCOL)
                found[name] = file.getvalue()
    return found


def _state(variables: Variables) -> str:
    from leadline.identity.contents import Contents  # It imports JAX.

    return Contents(_values(variables), code=False).checksum


def _values(variables: Variables) -> dict[str, Any]:
    values = {}
    for name in sorted(variables):
        with contextlib.suppress(Exception):  # Not all that can be pickled can be loaded.
            values[name] = pickle.loads(variables[name])
    return values


def _checksum_on_disk(name: str) -> str:
    if name.startswith(_FILE) or os.sep in name:
        return _read_once(file := name.removeprefix(_FILE), stamp(file))
    return file_checksum(modules.find_file(name) or "")


@functools.lru_cache(maxsize=4096)
def _read_once(file: str, when: tuple[int, ...]) -> str:
    return file_checksum(file)
