"""A `MultiDiscrete` or `Box` action space, as a list of choices for each of its dimensions.

Where those make few combinations they are numbered, with the last dimension the fastest, and an
agent chooses one number. Otherwise it chooses in each dimension.
"""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from leadline.core.task import Observations, Task
from leadline.errors import InputError

MAX_COMBINATIONS = 1024  # Of a `MultiDiscrete`. A `Box` is never numbered beyond one dimension.
LEVELS = 5  # Of a continuous dimension.
_MAX_OUTPUTS = 100_000


class Choices:
    """An agent chooses a number below `count`, or an array of them of this `shape`."""

    def __init__(self, space: spaces.MultiDiscrete | spaces.Box) -> None:
        self.space, self._whole = space, np.dtype(space.dtype).kind != "f"
        if isinstance(space, spaces.MultiDiscrete):
            self.sizes, self._low = space.nvec.ravel().astype(np.int64), space.start.ravel()
            self._step = np.ones_like(self.sizes)
            # The exact product of very many parts would take long to work out.
            numbered = np.log2(self.sizes).sum() < math.log2(MAX_COMBINATIONS + 0.5)
        else:
            if not space.is_bounded():
                raise InputError(
                    f"The actions, {space}, have no bounds. Give their Box a finite low and high."
                )
            self._low = space.low.ravel().astype(float)
            span, whole = space.high.ravel() - self._low, self._whole
            sizes = span.clip(max=_MAX_OUTPUTS) + 1 if whole else np.where(span, LEVELS, 1)
            self.sizes, numbered = sizes.astype(np.int64), len(span) == 1
            self._step = span / np.maximum(self.sizes - 1, 1)
        if not 0 < len(self.sizes) * int(self.sizes.max(initial=0)) <= _MAX_OUTPUTS:
            raise InputError(
                f"The actions, {space}, must offer from 1 to {_MAX_OUTPUTS:,} choices over all "
                "their dimensions. Change them with a gymnasium.ActionWrapper."
            )
        self.shape = () if numbered else self.sizes.shape
        self.count = int(self.sizes.prod() if numbered else self.sizes.max())
        every = np.arange(self.count)
        if numbered:
            self._strides = np.cumprod(self.sizes[::-1])[::-1] // self.sizes
            self.table = self._at(every[:, None] // self._strides % self.sizes)
        else:
            self.table = self._at(np.minimum(every[:, None], self.sizes - 1))

    def __str__(self) -> str:
        return str(self.space)

    def task(self, observations: Observations) -> Task:
        uneven = tuple(self.sizes.tolist()) if self.shape and np.ptp(self.sizes) else ()
        return Task(observations, self.count, False, self.shape, uneven)

    def _at(self, levels: np.ndarray) -> np.ndarray:
        values = self._low + levels * self._step
        if isinstance(self.space, spaces.Box):
            values = values.clip(self.space.low.ravel(), self.space.high.ravel())
        return values.astype(self.space.dtype)

    def actions(self, chosen: Any, numpy: Any = np) -> Any:
        """The environment's action for an agent's. Any leading axes are a batch."""
        table = numpy.asarray(self.table)
        flat = table[chosen, np.arange(len(self.sizes))] if self.shape else table[chosen]
        return flat.reshape((*flat.shape[:-1], *self.space.shape)).copy()

    def nearest(self, action: Any) -> Any:
        """The agent's action for one of the environment's, or None if that is not in the space."""
        try:
            given = np.asarray(action)
        except ValueError:
            return None
        kinds = "iub" if self._whole else "iuf"
        if given.shape != self.space.shape or given.dtype.kind not in kinds:
            return None
        offsets, margin = given.ravel() - self._low, 1e-5 * self._step
        if not ((-margin <= offsets) & (offsets <= (self.sizes - 1) * self._step + margin)).all():
            return None
        levels = np.round(offsets / np.where(self._step, self._step, 1)).astype(np.int32)
        return levels if self.shape else int(levels @ self._strides)
