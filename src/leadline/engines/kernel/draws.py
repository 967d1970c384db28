"""The kernel's random numbers."""

import numpy as np

from leadline.core.keys import host_stream


class Stream:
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


class Rng:
    """A run's streams, by name. Each draw is `count` rows of `width`, from the row `first` on."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self.streams: dict[str, Stream] = {}

    def bits(self, name: str, first: int, count: int, width: int) -> np.ndarray:
        if name not in self.streams:
            self.streams[name] = Stream(self._seed, name, width)
        return np.ascontiguousarray(self.streams[name].rows(first, count)[:, :width])

    def generator(self, name: str, first: int, width: int) -> np.ndarray:
        """For `kernel.pcg` to go on from the row `first`. An odd width takes one draw more."""
        generator = np.random.PCG64DXSM(host_stream(self._seed, name))
        now = generator.advance(first * ((width + 1) // 2)).state["state"]
        return np.array([*divmod(now["state"], 2**64), *divmod(now["inc"], 2**64)], np.uint64)

    def uniform(self, name: str, first: int, count: int, width: int) -> np.ndarray:
        """Strictly between 0 and 1."""
        return (self.bits(name, first, count, width) + 0.5) / 2**32


def normal(uniform: np.ndarray) -> np.ndarray:
    from scipy.special import ndtri  # Slow to import, and most runs draw no normals.

    return ndtri(uniform).astype(np.float32)
