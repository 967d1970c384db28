"""The state that a replay agent learns."""

import types
from typing import Any

import jax


@jax.tree_util.register_pytree_with_keys_class
class LearnerState(types.SimpleNamespace):
    """Any named fields. A replay agent's are `online`, `target`, `opt_state` and `replay`."""

    def _replace(self, **fields: Any) -> "LearnerState":
        """As a named tuple's, but a field may be new. Add those in `init`."""
        return LearnerState(**vars(self) | fields)

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], tuple[str, ...]]:
        names = tuple(sorted(vars(self)))
        return [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in names], names

    @classmethod
    def tree_unflatten(cls, names: tuple[str, ...], fields: Any) -> "LearnerState":
        return cls(**dict(zip(names, fields, strict=True)))
