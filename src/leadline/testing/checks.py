"""What the checks of agents and of environments share."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np


def require(holds: Any, fault: str) -> None:
    """An `assert` that `python -O` does not remove."""
    if not holds:
        raise AssertionError(fault)


def require_same_shapes(before: Any, after: Any, what: str) -> None:
    """A compiled loop needs its state to keep its structure, shapes and types."""
    old, new = (
        {jax.tree_util.keystr(path): f"{x.dtype}{list(x.shape)}" for path, x in leaves}
        for leaves in map(jax.tree.leaves_with_path, (before, after))
    )
    for name in sorted(old.keys() | new.keys()):
        was, now = old.get(name, "absent"), new.get(name, "absent")
        require(was == now, f"{what}{name} changes from {was} to {now}. It must stay the same.")


def require_pure(function: Callable[[], Any], what: str) -> None:
    """Randomness from Python or NumPy is drawn once, when JAX traces, and so differs by trace."""
    first, second = (jax.make_jaxpr(lambda: function())() for _ in range(2))
    same = str(first) == str(second) and all(
        np.array_equal(a, b, equal_nan=True)
        for a, b in zip(first.consts, second.consts, strict=True)
        if not jax.dtypes.issubdtype(a.dtype, jax.dtypes.prng_key)
    )
    require(same, f"{what} is not pure. Draw from `key`, and keep what changes in the state.")
