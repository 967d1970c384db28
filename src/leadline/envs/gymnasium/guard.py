"""What stands between Leadline and each single environment: its resets, and its mask method."""

import json
import random
from typing import Any

import gymnasium
import numpy as np

from leadline.envs.gymnasium import masks

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_MOST_BYTES_DRAWN = 2**18  # By one reset, from a global generator.


class Guard(gymnasium.Wrapper):
    """Gives each reset the `options`, which are JSON, and puts `action_masks()` into the info.

    An environment is seeded once, unless its second reset shows that it would take no seed as
    cause to seed itself from the system, as `random.seed(seed)` does. Then each reset has one.
    """

    def __init__(self, env: gymnasium.Env, options: str, masked: bool) -> None:
        super().__init__(env)
        self._options, self._has_method = options, masked and env.has_wrapper_attr(masks.METHOD)
        self._seeds = random.Random(0)
        self._needs_seeds: bool | None = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            self._seeds.seed(seed)
        elif self._needs_seeds is None:
            generators, ahead = self._generators(), _upcoming(_MOST_BYTES_DRAWN)
            answer = self._reset(None)
            went_on = all(map(bytes.__contains__, ahead, _upcoming(16)))
            self._needs_seeds = not went_on or generators != self._generators()
            if not self._needs_seeds:
                return answer
        return self._reset(
            self._seeds.getrandbits(31) if self._needs_seeds and seed is None else seed
        )

    def _reset(self, seed: int | None) -> Any:
        given = {"options": json.loads(self._options)} if self._options else {}
        answer = self.env.reset(**given) if seed is None else self.env.reset(seed=seed, **given)
        return self._with_mask(*answer) if self._has_method else answer

    def _generators(self) -> list[Any]:
        return [x for x in vars(self.unwrapped).values() if isinstance(x, GENERATORS)]

    def step(self, action: Any) -> Any:
        answer = self.env.step(action)
        # Once it has terminated, an environment may have no state left to ask about.
        return self._with_mask(*answer) if self._has_method and not answer[2] else answer

    def _with_mask(self, *answer: Any) -> tuple[Any, ...]:
        mask = self.env.get_wrapper_attr(masks.METHOD)
        return *answer[:-1], {masks.KEY: mask() if callable(mask) else mask, **answer[-1]}


def _upcoming(count: int) -> tuple[bytes, bytes]:
    """What the global generators of Python and NumPy would give next."""
    python, numpy = random.Random(), np.random.RandomState()
    python.setstate(random.getstate())
    numpy.set_state(np.random.get_state())
    return python.randbytes(count), numpy.bytes(count)
