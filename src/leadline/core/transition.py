"""One step of experience."""

import operator
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array

_UNSET: Any = object()


class _Tuple(NamedTuple):
    obs: Array
    action: Array
    reward: Array
    next_obs: Array
    terminated: Array


class Transition(_Tuple):
    """A named tuple of five fields, and three more that are read only by name.

    `truncated` says that the episode was cut off, as by a time limit. Only `terminated` stops a
    bootstrap. `extras` is any tree that an agent stores beside the transition, or None.
    `next_allowed` is the action mask at `next_obs`, or None if the task has no masks.
    """

    # Kept out of the tuple, so that agents which unpack five fields go on working.
    truncated: Any
    extras: Any
    next_allowed: Any

    def __new__(
        cls,
        obs: Any,
        action: Any,
        reward: Any,
        next_obs: Any,
        terminated: Any,
        truncated: Any = _UNSET,
        extras: Any = None,
        next_allowed: Any = None,
    ) -> "Transition":
        self = tuple.__new__(cls, (obs, action, reward, next_obs, terminated))
        self.truncated = np.zeros(np.shape(terminated), bool) if truncated is _UNSET else truncated
        self.extras, self.next_allowed = extras, next_allowed
        return self

    @property
    def ended(self) -> Array:
        """Whether the next transition belongs to another episode."""
        return self.terminated | self.truncated

    def _replace(self, **changes: Any) -> "Transition":
        return Transition(**self._asdict() | vars(self) | changes)


_FIELDS = (*_Tuple._fields, "truncated", "extras", "next_allowed")
_KEYS, _children = list(map(jax.tree_util.GetAttrKey, _FIELDS)), operator.attrgetter(*_FIELDS)
jax.tree_util.register_pytree_with_keys(
    Transition,
    lambda transition: (list(zip(_KEYS, _children(transition), strict=True)), None),
    lambda _, children: Transition(*children),
)
