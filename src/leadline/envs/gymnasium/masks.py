"""Reading a Gymnasium environment's action masks."""

import contextlib
import functools
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from leadline.envs.choices import Choices
from leadline.errors import InputError

KEY, METHOD = "action_mask", "action_masks"  # The method is sb3-contrib's.
KEYS = KEY, METHOD, "mask"  # The last is Tianshou's, but an image may have a mask too.
_REMEDY = "Correct it, or set env.action_mask=false to ignore masks."


def mask_in(obs: Any, info: Any, space: Discrete | Choices) -> Any:
    """The observation's mask, or else the info's, as it was given. None if there is neither."""
    for key in KEYS:
        for holder in (obs, info):
            if isinstance(holder, Mapping) and (mask := holder.get(key)) is not None:
                with contextlib.suppress(InputError):
                    if key != "mask" or allowed_by(mask, space, over=True).size:
                        return mask
    return None


def allowed_by(
    mask: Any, space: Discrete | Choices, over: bool = False, remedy: str = _REMEDY
) -> np.ndarray:
    """A flag for each of the agent's actions. A mask may be empty only if the episode is `over`."""
    try:
        if isinstance(space, Discrete):
            allowed = _flags(mask, (int(space.n),))
        else:
            allowed = _of_parts(mask, space)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The action mask {reprlib.repr(mask)} does not fit {space}: {error}. {remedy}"
        ) from None
    if allowed.any(axis=-1).all():
        return allowed
    if over:
        return np.ones_like(allowed)
    raise InputError(f"An action mask allows no action, but the episode goes on. {remedy}")


def _flags(mask: Any, shape: tuple[int, ...]) -> np.ndarray:
    values = np.asarray(mask)
    if values.shape != shape:
        raise ValueError(f"its shape is {values.shape}, and not {shape}")
    if not {0, 1}.issuperset(values.ravel().tolist()):
        raise ValueError("it must hold 1 for each action that is allowed, and 0 for the others")
    return values.astype(bool)


def _of_parts(mask: Any, choices: Choices) -> np.ndarray:
    """From a tuple of the parts' masks, those end to end, or an array with an axis per part."""
    sizes = choices.sizes.tolist()
    if not (isinstance(mask, tuple) and np.ndim(mask[:1]) == 2):
        if np.ndim(mask) != 1:
            whole = _flags(mask, (*choices.shape, choices.count) if choices.shape else tuple(sizes))
            return whole if choices.shape else whole.ravel()
        mask = np.split(_flags(mask, (sum(sizes),)), np.cumsum(sizes[:-1], dtype=int))
    if len(mask) != len(sizes):
        raise ValueError(f"it has {len(mask)} parts")
    parts = (_flags(part, (size,)) for part, size in zip(mask, sizes, strict=True))
    if choices.shape:
        return np.array([np.pad(part, (0, choices.count - len(part))) for part in parts])
    return functools.reduce(np.logical_and.outer, parts).ravel()
