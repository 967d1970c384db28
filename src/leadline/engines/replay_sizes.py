"""Replay that is no larger than a budget can fill, and stored replay in another size."""

from collections.abc import Mapping

import equinox as eqx
import jax
import numpy as np

from leadline.core.agent import Agent
from leadline.engines.job import Arrays
from leadline.engines.trees import size_in_bytes

REPLAY = "learner/replay/"
ADDED, ITEMS, _FRAMES = f"{REPLAY}added", f"{REPLAY}items", f"{REPLAY}frames/items"
_FRAMES_ADDED, _OBS, _NEXT_OBS = f"{REPLAY}frames/added", f"{ITEMS}/obs", f"{ITEMS}/next_obs"
# So many bytes of observations cost less than to compile again for each budget.
_FREE_BYTES = 2**22


def with_room_for(agent: Agent, transitions: int) -> Agent:
    each = size_in_bytes(jax.eval_shape(agent.task.observations.blank))
    rows = max(transitions, _FREE_BYTES // each)
    fills = agent.warmup_rounds or rows >= getattr(agent, "replay_capacity", 0)
    if fills and agent.replay_rows is None:
        return agent
    return eqx.tree_at(
        lambda x: x.replay_rows, agent, None if fills else rows, is_leaf=lambda x: x is None
    )


def rows_of(arrays: Arrays) -> int:
    return next((len(array) for name, array in arrays.items() if name.startswith(ITEMS)), 0)


def held_in(arrays: Arrays) -> int:
    return min(int(arrays.get(ADDED, 0)), rows_of(arrays))


def resized(arrays: Arrays, shapes: Mapping[str, tuple[int, ...]]) -> Arrays:
    """A stored state whose replay has as many rows as `shapes`, with its newest transitions."""
    names = [name for name in shapes if name.startswith(ITEMS)]
    if not (names and {ADDED, *names} <= arrays.keys()):
        return arrays
    if all(np.shape(arrays.get(x, 0))[:1] == shapes[x][:1] for x in shapes if x.startswith(REPLAY)):
        return arrays
    added, rows, frames = int(arrays[ADDED]), shapes[names[0]][0], {}
    slots = np.arange(added - min(held_in(arrays), rows), added) % rows_of(arrays)  # Oldest first.
    items = {name: arrays[name][slots] for name in names}
    if _FRAMES in shapes:
        old, written = _frames_of(arrays, items)
        new = np.zeros((shapes[_FRAMES][0], *old.shape[1:]), old.dtype)
        numbers = np.arange(first := written - min(written, len(old), len(new)), written)
        new[numbers % len(new)] = old[numbers % len(old)]
        frames = {_FRAMES: new, _FRAMES_ADDED: np.array(written, np.int32)}
        items = {name: column[items[_OBS] >= first] for name, column in items.items()}
    count = np.array(len(items[names[0]]), np.int32)
    for name, column in items.items():
        items[name] = np.zeros((rows, *column.shape[1:]), column.dtype)
        items[name][:count] = column
    return arrays | items | frames | {ADDED: count}


def _frames_of(arrays: Arrays, items: Arrays) -> tuple[np.ndarray, int]:
    """The images and their count. Earlier releases kept them in the `items`, which get numbers."""
    if _FRAMES in arrays:
        return arrays[_FRAMES], int(arrays[_FRAMES_ADDED])
    images = np.stack([items[_OBS], items[_NEXT_OBS]], axis=1)
    new = np.ones(images.shape[:2], bool)
    new[1:, 0] = (images[1:, 0] != images[:-1, 1]).any(axis=(1, 2, 3))
    items[_OBS], items[_NEXT_OBS] = np.cumsum(new, dtype=np.int32).reshape(-1, 2).T - 1
    return images[new], int(new.sum())
