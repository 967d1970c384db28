"""A policy in plain Python, from an environment's own observations to its own actions."""

import contextlib
import functools
import inspect
import reprlib
from typing import Any

import numpy as np
from gymnasium import spaces

from leadline.errors import InputError


class Rule:
    """Calls a policy's `reset` before each episode, and gives it a mask if it takes `allowed`.

    `actions` is a Gymnasium space, or the names of a table's actions.
    """

    def __init__(self, policy: Any, actions: Any) -> None:
        self._choose = policy if callable(policy) else functools.partial(policy.act, explore=False)
        self._reset, self._actions = getattr(policy, "reset", None), actions
        self._takes_mask = False
        with contextlib.suppress(ValueError):  # Native code may have no signature.
            self._takes_mask = "allowed" in inspect.signature(self._choose).parameters

    def __call__(self, obs: Any, first: bool, allowed: Any) -> Any:
        if first and self._reset:
            self._reset()
        if isinstance(self._actions, spaces.MultiDiscrete) and np.ndim(allowed) == 1:
            allowed = np.reshape(allowed, self._actions.nvec.ravel())  # It is over combinations.
        action = self._choose(obs, allowed=allowed) if self._takes_mask else self._choose(obs)
        try:
            return self._checked(action)
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                f"The baseline chose {reprlib.repr(action)}, which is not one of {self._actions}. "
                "Have it return one action, as the environment takes it."
            ) from None

    def _checked(self, action: Any) -> Any:
        space = self._actions
        if isinstance(space, tuple):
            return space.index(str(action))
        given = np.asarray(action).astype(float, casting="same_kind").reshape(space.shape)
        if np.isfinite(given).all():
            given = given.clip(space.low, space.high) if isinstance(space, spaces.Box) else given
            taken = np.asarray(given, space.dtype)
            if taken.dtype.kind == "f" or ((taken == given).all() and space.contains(taken)):
                return int(taken) if isinstance(space, spaces.Discrete) else taken
        raise ValueError
