"""Short identities for the data and code behind an environment."""

import hashlib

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
