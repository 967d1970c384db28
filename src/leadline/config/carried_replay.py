"""A saved agent's replay, fitted to a run that starts from it."""

from collections.abc import Mapping

import numpy as np

from leadline.core.agent import Agent
from leadline.core.task import Rows
from leadline.engines.job import Arrays
from leadline.errors import InputError
from leadline.parts.replay_agent import ReplayAgent

REPLAY = "learner/replay/"
ADDED, _ITEMS = f"{REPLAY}added", f"{REPLAY}items"
_KEPT = "Its weights, optimiser state and any statistics were carried over"

Shapes = Mapping[str, tuple[int, ...]]


def carried_replay(
    saved: Arrays, agent: Agent, shapes: Shapes, same_task: bool | None
) -> tuple[Arrays, list[str]]:
    """The arrays of replay, or none if it is to start empty, and what to say of that.

    Only a `ReplayAgent` can do without its past: another's state may count on it.
    """
    optional = isinstance(agent, ReplayAgent)
    if optional and same_task is False:
        return {}, [f"{_KEPT}. Its replay was not, since this is another environment or setting."]
    replay = _fitted(saved, agent, shapes, may_resize=optional)
    if replay is None and not optional:
        raise InputError(
            f"{type(agent).__name__} needs its parent's replay, which does not fit this run. Keep "
            "the parent's agent.replay_capacity, and in any table the rows that it saw."
        )
    if replay is None:
        return {}, [f"{_KEPT}. Its replay was not, since it does not fit this run's."]
    held, kept = _size(saved), _size(replay)
    count = f"{kept:,}" if kept == held else f"the newest {kept:,} of the {held:,}"
    doubt = {
        True: "",
        None: ", on the assumption that they are from this environment",
        False: ", though they are from another environment or setting",
    }
    return replay, [f"{_KEPT}, with {count} transitions in its replay{doubt[same_task]}."]


def _capacity(arrays: Arrays) -> int:
    return next(len(array) for name, array in arrays.items() if name.startswith(_ITEMS))


def _size(arrays: Arrays) -> int:
    return min(int(arrays[ADDED]), _capacity(arrays))


def _fitted(saved: Arrays, agent: Agent, shapes: Shapes, may_resize: bool) -> Arrays | None:
    wanted = {name: shape for name, shape in shapes.items() if name.startswith(_ITEMS)}
    if not (wanted and {ADDED, *wanted} <= saved.keys()):
        return None
    added, before, capacity = int(saved[ADDED]), _capacity(saved), next(iter(wanted.values()))[0]
    slots = np.arange(_size(saved))
    if capacity != before:
        if not may_resize:
            return None
        slots = np.arange(added - min(len(slots), capacity), added) % before  # Oldest first.
        added = len(slots)
    observations, replay = agent.task.observations, {ADDED: np.array(added, np.int32)}
    for name, shape in wanted.items():
        items: np.ndarray | None = saved[name][slots]
        if isinstance(observations, Rows) and saved[name].ndim > len(shape):
            items = _row_numbers(saved[name][slots], np.asarray(observations.table))
        if items is None or items.shape[1:] != shape[1:]:
            return None
        replay[name] = np.zeros(shape, items.dtype)
        replay[name][: len(items)] = items
    return replay


def _row_numbers(rows: np.ndarray, table: np.ndarray) -> np.ndarray | None:
    """A saved agent holds a table's rows themselves. None if this table lacks any of them."""
    numbers = {row.tobytes(): number for number, row in enumerate(table)}
    found = np.array([numbers.get(row.tobytes(), -1) for row in rows], np.int32)
    return None if (found < 0).any() else found
