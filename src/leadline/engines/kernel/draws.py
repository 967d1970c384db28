"""The kernel's random bits."""

import numpy as np

from leadline.core.keys import host_stream


class Draws:
    """An endless table of random 32-bit integers. Any rows can be read, in any order."""

    def __init__(self, seed: int, name: str, width: int) -> None:
        self._generator = np.random.PCG64DXSM(host_stream(seed, name))
        self._words = (width + 1) // 2
        self._row = 0

    def rows(self, first: int, count: int) -> np.ndarray:
        if first != self._row:
            self._generator.advance((first - self._row) * self._words)
        self._row = first + count
        words = self._generator.random_raw(count * self._words)
        return words.view(np.uint32).reshape(count, 2 * self._words)
