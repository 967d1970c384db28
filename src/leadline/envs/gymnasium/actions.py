"""Numbering the combinations of a `MultiDiscrete` action space, with its last part the fastest."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from leadline.errors import InputError

MAX_COMBINATIONS = 1024


def count(space: spaces.MultiDiscrete) -> int:
    # The exact product of very many parts would take long to work out.
    if np.log2(space.nvec, dtype=float).sum() > math.log2(MAX_COMBINATIONS + 0.5):
        raise InputError(
            f"The actions, {space}, make more than {MAX_COMBINATIONS:,} combinations, and an agent "
            "learns a value for each. Offer fewer with a gymnasium.ActionWrapper."
        )
    return math.prod(space.nvec.ravel().tolist())


def combinations(space: spaces.MultiDiscrete) -> np.ndarray:
    """Every action of the space, along a new first axis."""
    sizes = space.nvec.ravel().astype(np.int64)
    strides = np.cumprod(sizes[::-1])[::-1] // sizes
    digits = np.arange(count(space))[:, None] // strides % sizes
    return (digits + space.start.ravel()).astype(space.dtype).reshape(-1, *space.nvec.shape)


def position(action: Any, table: np.ndarray) -> int | None:
    """Where an action is among `combinations`, if it is one of them."""
    try:
        given = np.asarray(action)
    except ValueError:
        return None
    if given.shape != table.shape[1:] or given.dtype.kind not in "iu":
        return None
    same = (table == given).reshape(len(table), -1).all(axis=1)
    return int(same.argmax()) if same.any() else None
