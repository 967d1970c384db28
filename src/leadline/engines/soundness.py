"""Checking a stored state, whose indices compiled code would follow wherever they lead."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from leadline.core.task import OneHot, Rows, Task
from leadline.engines.job import Arrays
from leadline.errors import InputError


def check_indices(arrays: Arrays, task: Task, source: Any) -> None:
    """For the state of any agent with this task."""
    ends, seen = {"replay/added": 2**31, "items/action": task.actions}, task.observations
    if isinstance(seen, OneHot | Rows):
        states = seen.size + 1 if isinstance(seen, OneHot) else len(seen.table)
        ends |= dict.fromkeys(("items/obs", "items/next_obs", "learner/probes"), states)
    check_ranges(arrays, ends, source)


def check_ranges(arrays: Arrays, ends: Mapping[str, int], source: Any) -> None:
    """Integers whose name ends in a key of `ends` must run from 0 up to its value."""
    for name, array in arrays.items():
        for end in (end for key, end in ends.items() if name.endswith(key)):
            if array.dtype.kind in "iu" and not np.all((array >= 0) & (array < end)):
                raise InputError(f"{source} is damaged: {name} is out of range.")
