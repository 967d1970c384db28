"""The IDX format in which MNIST is published: a header of sizes, then unsigned bytes."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np

from leadline.errors import InputError

MAX_BYTES = 1_000_000_000
_UNSIGNED_BYTES = b"\0\0\x08"


def read_idx(path: Path, axes: int) -> np.ndarray:
    """Reads a raw or gzipped file, which must hold exactly what its header promises."""
    try:
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            if file.read(4) != _UNSIGNED_BYTES + bytes([axes]):
                raise InputError(
                    f"{path} is not an IDX file of bytes with {axes} axes. Get the file again."
                )
            shape = struct.unpack(f">{axes}I", file.read(4 * axes))
            size = math.prod(shape)
            if not 0 < size <= MAX_BYTES:
                raise InputError(
                    f"{path} declares {size:,} values, but from 1 to {MAX_BYTES:,} can be used."
                )
            body = file.read(size + 1)
    except (OSError, EOFError, zlib.error, struct.error) as error:
        raise InputError(f"{path} cannot be read ({error}). Get the file again.") from None
    if len(body) != size:
        found = f"only {len(body):,}" if len(body) < size else "more"
        raise InputError(f"{path} declares {size:,} values but holds {found}. Get the file again.")
    return np.frombuffer(body, np.uint8).reshape(shape)


def idx_bytes(values: np.ndarray) -> bytes:
    sizes = struct.pack(f">B{values.ndim}I", values.ndim, *values.shape)
    return _UNSIGNED_BYTES + sizes + values.astype(np.uint8).tobytes()
