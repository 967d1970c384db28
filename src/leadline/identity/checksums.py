"""Checksums of arrays, text, files and folders."""

import functools
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np


def digest(*parts: np.ndarray | bytes | str) -> str:
    """Changes with any part's content, and with an array's shape or type."""
    whole = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            whole.update(f"{part.dtype.str}{part.shape}".encode())
            whole.update(hashlib.sha256(np.ascontiguousarray(part).data).digest())
        else:
            whole.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return whole.hexdigest()[:32]


def file_checksum(path: str | os.PathLike[str]) -> str:
    """Of a file's bytes, or of the names in a folder. Empty if there is neither to read."""
    try:
        if Path(path).is_dir():
            return digest(*sorted(child.name for child in Path(path).iterdir()))
        return _read_once(Path(path), stamp(path)) if Path(path).is_file() else ""
    except (OSError, ValueError):
        return ""


@functools.lru_cache(maxsize=4096)
def _read_once(path: Path, version: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def stamp(path: str | os.PathLike[str]) -> tuple[int, ...]:
    """A file's inode, size and two times, of which any write changes one. Empty if it is absent."""
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def named_files(value: object, store: Path | None = None) -> Iterator[str]:
    """A checksum of each file or folder that a setting names, in any list or table that it holds.

    A folder is known by the names and bytes of its files, but for hidden ones and the `store`.
    """
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from named_files(item, store)
    elif isinstance(value, str | os.PathLike) and str(value).strip("/"):
        path = os.path.expanduser(value)  # noqa: PTH111 (pathlib raises for "~x")
        if os.path.isdir(path):  # noqa: PTH112 (and for text that is too long to be a name)
            yield digest(*_folder(Path(path).resolve(), store and store.resolve()))
        elif found := file_checksum(path):
            yield found


def _folder(root: Path, store: Path | None) -> Iterator[str]:
    seen = {root, store}
    for parent, folders, files in os.walk(root, followlinks=True):
        inside = functools.partial(Path, parent)
        wanted = (name for name in sorted(folders) if not name.startswith((".", "__pycache__")))
        folders[:] = [name for name in wanted if inside(name).resolve() not in seen]
        seen.update(inside(name).resolve() for name in folders)
        for file in (inside(name) for name in sorted(files) if not name.startswith(".")):
            yield from (file.relative_to(root).as_posix(), file_checksum(file))
