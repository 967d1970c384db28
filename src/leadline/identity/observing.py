"""The user's files that a run opens, modules included, and whether they are still the same.

Each has a mark, which is its checksum. That goes under its path, or under `import NAME`.
"""

import contextlib
import dataclasses
import functools
import os
import secrets
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from leadline.identity import modules
from leadline.identity.checksums import file_checksum, stamp

MODULE, OPENING = "import ", "the first steps at "
_EVENTS = {"open": 0, "os.listdir": 0, "os.scandir": 0, "sqlite3.connect": os.O_RDWR}  # With flags.
_OF_THE_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", str(Path(__file__).parents[1]) + os.sep)
_UNKNOWN = "changing"  # No file has this checksum.

# Under the thread that each observes. That of the main thread observes all others too.
_observers: dict[int | None, "Observer"] = {}


@dataclasses.dataclass
class Opening:
    """A simulator's first actions and a digest of its answers, which show what no file does."""

    seed: int
    actions: list[int] = dataclasses.field(default_factory=list)
    digest: int = 0


@dataclasses.dataclass
class Used:
    """The `marks` of what the runs of one configuration have used, and the files that it names.

    Those with the same code share a `scope`, and so what a worker compiled or read for them.
    """

    named: tuple[str, ...] = ()
    packages: frozenset[str] = frozenset()  # The installed ones that its code names.
    scope: str = dataclasses.field(default_factory=lambda: secrets.token_hex(8))
    marks: dict[str, str] = dataclasses.field(default_factory=dict)

    def confirm(self, marks: Mapping[str, str]) -> None:
        """Adds those of a job, unless its fellows or this machine have another version."""
        for name, mark in marks.items():
            known = self.marks.get(name, mark_now(name) if name.startswith(MODULE) else mark)
            if name.startswith(OPENING):
                mark = max(known, mark, key=len)
            elif _UNKNOWN in (known, mark):
                mark = _UNKNOWN
            elif mark != known:
                raise RuntimeError(
                    f"The run read another {name.removeprefix(MODULE)} than this study began with. "
                    "If you edited it, run again. On a cluster, give every worker the same copy."
                )
            self.marks[name] = mark


class Observer:
    """Of one run. Its simulators put their `openings` here, under their seeds."""

    def __init__(self) -> None:
        self.openings: dict[int, Opening] = {}
        self._read: dict[str, tuple[tuple[int, ...], str]] = {}  # A first stamp and checksum.
        self._written: set[str] = set()

    @contextlib.contextmanager
    def observing(self, named: Iterable[str]) -> Iterator[None]:
        """Native code opens files unseen, so those that the code has `named` count as well."""
        _listen()
        for name in named:
            self._note(name, os.O_RDONLY)
        _observers[threading.get_ident()] = self
        try:
            yield
        finally:
            del _observers[threading.get_ident()]

    def _note(self, path: str, flags: int) -> None:
        name = os.path.relpath(path) if Path(path).absolute().is_relative_to(Path.cwd()) else path
        if flags & (os.O_WRONLY | os.O_RDWR):
            self._written.add(name)
        if name not in self._read:
            self._read[name] = (), ""  # Reading it here opens it again.
            if not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
                self._read[name] = stamp(path), file_checksum(path)

    def marks(self) -> dict[str, str]:
        """A file that the run itself changes or deletes is taken for a log, and left out."""
        loaded = {name: x for name, x in modules.user_modules().items() if modules.find_file(name)}
        names = {os.path.relpath(str(module.__file__)): name for name, module in loaded.items()}
        marks = {}
        for path, (first, checksum) in list(self._read.items()):
            if name := names.get(os.path.relpath(path)):
                marks[MODULE + name] = checksum
            elif (now := stamp(path)) == first and (now or path not in self._written):
                marks[path] = checksum
            elif now and not any(path in (x, str(Path(x).parent)) for x in self._written):
                marks[path] = _UNKNOWN
        return marks


def current() -> Observer | None:
    return _observers.get(threading.get_ident()) or _observers.get(threading.main_thread().ident)


@functools.cache
def _listen() -> None:
    sys.addaudithook(_hear)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not (observer := current()):
        return
    path = os.fsdecode(arguments[0]) if isinstance(arguments[0], str | bytes | os.PathLike) else ""
    whole = os.path.abspath(path)  # noqa: PTH100 (pathlib would keep each "..")
    caller = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
    # Python lists folders to find modules, and reads their source to show a warning.
    if not path or caller == ("tokenize" if event == "open" else "importlib") or "-info/" in whole:
        return
    cache = os.environ.get("JAX_COMPILATION_CACHE_DIR") or os.devnull
    is_library = (whole in sys.path and event == "open") or not modules.is_user_file(whole)
    if is_library or whole.startswith((*_OF_THE_SYSTEM, cache)):
        return
    if "__pycache__" not in whole:
        observer._note(path, arguments[2] if event == "open" else _EVENTS[event])
    elif ".pyc" in whole:  # It would hide an edit made within a second of the last.
        raise PermissionError("A module of the user's is read from its source.")


def loaded_marks() -> dict[str, str]:
    """For a run in the study's own process, which may have used any module that is loaded."""
    return {
        MODULE + name: _UNKNOWN if modules.was_edited(module) else mark_now(MODULE + name)
        for name, module in modules.user_modules().items()
    }


def mark_now(name: str) -> str:
    is_module = name.startswith(MODULE)
    return file_checksum(modules.find_file(name.removeprefix(MODULE)) if is_module else name)
