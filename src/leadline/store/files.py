"""Files that are either whole or absent."""

import contextlib
import errno
import io
import json
import os
import secrets
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from leadline.errors import InputError, StoreError
from leadline.store.migration import from_format_1

FORMAT = 2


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


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    # Readers of Parquet folders pass over names that start with a dot.
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise StoreError(
            f"Cannot write {path}: {error.strerror}. Everything written before is safe. "
            "Put that right, and the same command will continue."
        ) from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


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
    path: Path, arrays: dict[str, np.ndarray], facts: dict[str, Any], compress: bool = False
) -> None:
    """Writes a NumPy `.npz` file, whose entry `facts` is JSON."""
    content = io.BytesIO()
    entries: dict[str, Any] = {**arrays, "facts": json.dumps({"format": FORMAT, **facts})}
    (np.savez_compressed if compress else np.savez)(content, **entries)
    write_atomically(path, content.getbuffer())


def read_arrays(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        facts = json.loads(str(arrays.pop("facts")))
        version = int(facts["format"])
    except (FileNotFoundError, PermissionError, IsADirectoryError):
        raise
    except (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error):
        raise DamagedFile(f"{path} is damaged, or was not written by Leadline.") from None
    check_format(path, version)
    return from_format_1(arrays) if version == 1 else arrays, facts
