"""Keeping a further copy of an environment from overwriting what the first one wrote."""

import contextlib
import functools
import gc
import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

# The bytes of each file that was overwritten, a link to each that was deleted, and None if new.
_touched: ContextVar[dict[Path, bytes | Path | None] | None] = ContextVar("touched", default=None)


@contextlib.contextmanager
def sparing_files() -> Iterator[None]:
    """Each file that this thread opens with "w", or deletes, is put back as it was."""
    _listen()
    outside = _touched.set(touched := dict[Path, bytes | Path | None]())
    try:
        yield
    finally:
        _touched.reset(outside)
        if any(kept is not None for kept in touched.values()):
            gc.collect()  # A file that is still open would write what it has buffered later.
        for path, kept in touched.items():
            if isinstance(kept, Path):
                kept.replace(path)
                kept.unlink(missing_ok=True)  # Renaming does nothing if the deletion failed.
            elif kept is not None and path.parent.is_dir():
                path.write_bytes(kept)


@functools.cache
def _listen() -> None:
    sys.addaudithook(_hear)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    deletes = event == "os.remove" and arguments[1] == -1  # And not within a folder that goes too.
    writes = event == "open" and arguments[2] & (os.O_TRUNC | os.O_EXCL)
    if (deletes or writes) and (touched := _touched.get()) is not None:
        with contextlib.suppress(OSError, TypeError):  # It may be only a descriptor.
            if (path := Path(os.fsdecode(arguments[0])).absolute()) in touched:
                return
            touched[path] = None
            if path.is_file() and deletes:
                (link := path.with_name(f".{path.name}.{os.getpid()}.spared")).hardlink_to(path)
                touched[path] = link
            elif path.is_file():
                touched[path] = path.read_bytes()
