"""Files that are either whole or absent."""

import contextlib
import errno
import io
import json
import os
import platform
import re
import secrets
import stat
import time
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from leadline.errors import InputError, StoreError
from leadline.store.migration import from_format_1, with_later_arrays

FORMAT = 3

# Readers of Parquet folders pass over names that start with a dot.
_PARTIAL = re.compile(r"\.[0-9a-f]{16}(?:-(?P<machine>\w+)-(?P<process>\d{1,9}))?\.partial")
_ABANDONED_SECONDS = 24 * 3600
_BAD_VALUES = KeyError, TypeError, ValueError
_DAMAGE = (EOFError, *_BAD_VALUES, RuntimeError, zipfile.BadZipFile, zlib.error)


class DamagedFile(InputError):
    pass


def output_path(file: str | os.PathLike[str], *suffixes: str) -> Path:
    """Checks the name that a user gave for a file to be written."""
    path = Path(file).expanduser()
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}: its name must end in {' or '.join(suffixes)}.")
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(f"Cannot write {path}: it must be a file in a folder that exists.")
    return path


def write_atomically(path: Path, content: bytes | memoryview, private: bool = False) -> None:
    """A replaced file keeps its mode, and a link stays. A new `private` file has mode 600."""
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{secrets.token_hex(8)}-{_machine()}-{os.getpid()}.partial")
    try:
        if (old := path.stat() if path.exists() else None) and not stat.S_ISREG(old.st_mode):
            path.write_bytes(content)  # Such as a pipe, which must not be replaced.
            return
        if old and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, "It is read-only")
        target.parent.mkdir(parents=True, exist_ok=True)
        clear_abandoned(target.parent)
        partial.touch(0o600 if old or private else 0o666, exist_ok=False)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if old:
            with contextlib.suppress(PermissionError, AttributeError):  # Windows has no chown.
                os.chown(partial, -1, old.st_gid)
                os.chown(partial, old.st_uid, -1)
            with contextlib.suppress(PermissionError):  # FAT has no modes.
                partial.chmod(stat.S_IMODE(old.st_mode))
        partial.replace(target)
    except OSError as error:
        raise StoreError(
            f"Cannot write {path}: {error.strerror}. Everything written before is safe. "
            "Put that right, and the same command will continue."
        ) from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def clear_abandoned(folder: Path) -> None:
    """Deletes what killed saves left. Only its age can tell that of another machine's."""
    for path in folder.glob(".*.partial"):
        with contextlib.suppress(OSError):
            if not (name := _PARTIAL.fullmatch(path.name)):
                continue
            if name["machine"] == _machine():
                abandoned = not psutil.pid_exists(int(name["process"]))
            else:
                abandoned = time.time() - path.stat().st_mtime > _ABANDONED_SECONDS
            if abandoned:
                path.unlink()


def _machine() -> str:
    """Containers may share a host's name, but each has its own process IDs."""
    namespace = os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
    return f"{zlib.crc32((platform.node() + namespace).encode()):08x}"


def is_gone(error: OSError) -> bool:
    """On NFS, a file that another machine has just deleted or replaced is "stale"."""
    return error.errno in (errno.ENOENT, errno.ESTALE)


def discard(path: Path) -> None:
    """Deletes a file that is no longer needed. Windows refuses while another process reads it."""
    try:
        path.unlink()
    except OSError as error:
        if not (is_gone(error) or isinstance(error, PermissionError)):
            raise


def check_format(path: Path, version: int) -> None:
    if version > FORMAT:
        raise InputError(
            f"{path} is in format {version}, and this Leadline reads up to {FORMAT}. Upgrade it."
        )


def write_arrays(
    path: Path,
    arrays: dict[str, np.ndarray],
    facts: dict[str, Any],
    compress: bool = False,
    private: bool = False,
) -> None:
    """Writes a NumPy `.npz` file, whose entry `facts` is JSON."""
    content = io.BytesIO()
    rings = [name for name, array in arrays.items() if "/items" in name and np.ndim(array)]
    facts = facts | {"lengths": {name: len(arrays[name]) for name in rings}}
    arrays = arrays | {name: _filled(arrays[name]) for name in rings}
    entries: dict[str, Any] = {**arrays, "facts": json.dumps({"format": FORMAT, **facts})}
    (np.savez_compressed if compress else np.savez)(content, **entries)
    write_atomically(path, content.getbuffer(), private)


def _filled(ring: np.ndarray) -> np.ndarray:
    """Without the rows of zeros at its end."""
    rows = np.ascontiguousarray(ring).view(np.uint8).reshape(len(ring), -1 if ring.size else 0)
    return ring[: np.flatnonzero(rows.any(axis=1)).max(initial=-1) + 1]


def read_facts(path: Path) -> dict[str, Any]:
    """Without reading any array. Empty if the file is missing or damaged."""
    with contextlib.suppress(OSError, *_DAMAGE), np.load(path) as archive:
        return json.loads(str(archive["facts"]))
    return {}


def read_arrays(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        facts = json.loads(str(arrays.pop("facts")))
        version = int(facts["format"])
        for name, length in dict(facts.get("lengths", {})).items():
            filled = arrays[name]
            arrays[name] = np.zeros((int(length), *filled.shape[1:]), filled.dtype)
            arrays[name][: len(filled)] = filled
    except (FileNotFoundError, PermissionError, IsADirectoryError):
        raise
    except (OSError, *_DAMAGE):
        raise DamagedFile(f"{path} is damaged, or was not written by Leadline.") from None
    check_format(path, version)
    return with_later_arrays(from_format_1(arrays) if version == 1 else arrays), facts
