"""The frontier walk of Knyazhitskiy (2025)."""

import functools
from collections.abc import Callable, Sequence

from leadline.engines.job import Setup
from leadline.studies.searches.base import Forecast, Results, Search


class FrontierWalk(Search):
    """For each ensemble size, walks up through hardness until `patience` cells have no discovery.

    The thesis's code counts those in total, and its text only if they are `consecutive`.
    """

    def __init__(
        self,
        cell: Callable[[int, float], Setup],
        sizes: Sequence[int],
        hardness: Sequence[float],
        patience: int,
        consecutive: bool,
    ) -> None:
        self._sizes, self._hardness = sorted(set(sizes)), sorted(set(hardness))
        self._cell = functools.cache(lambda k, n: cell(self._sizes[k], self._hardness[n]))
        self._patience, self._consecutive = patience, consecutive
        self._size = self._start = self._next = 0  # Indices into the sizes and the hardness.
        self._last_length = min(8, len(self._hardness))
        self.counts: dict[tuple[int, float], tuple[int, int]] = {}  # Discoveries so far, and runs.

    @property
    def over(self) -> bool:
        return self._size == len(self._sizes)

    def advance(self, results: Results) -> list[Setup]:
        wanted = []
        while not self.over:
            settled, empty, hardest_full = True, 0, self._start
            for level in range(self._start, len(self._hardness)):
                # A cell counts as empty until it has a discovery. So whatever is asked for is sure
                # to be needed, and several cells run at once.
                if empty >= self._patience:
                    break
                cell = self._cell(self._size, level)
                if level >= self._next:
                    wanted.append(cell)
                    self._next = level + 1
                verdicts = results(cell)
                found = sum(bool(verdict and verdict.discovered) for verdict in verdicts)
                self.counts[self._sizes[self._size], self._hardness[level]] = found, len(verdicts)
                settled &= None not in verdicts
                empty = empty + 1 if not found else 0 if self._consecutive else empty
                hardest_full = level if found == len(verdicts) else hardest_full
            if not settled:
                break
            self._last_length = self._next - self._start
            self._size, self._start, self._next = self._size + 1, hardest_full, hardest_full
        return wanted

    def examples(self) -> list[Setup]:
        by_size = [self._cell(k, 0) for k in range(len(self._sizes))]
        return by_size + [self._cell(len(self._sizes) - 1, n) for n in range(len(self._hardness))]

    def forecast(self) -> Forecast:
        """Supposes that the walks to come are as long as the last."""
        levels, end = len(self._hardness), self._start + self._last_length
        at_most, likely = 0, []
        for size in range(self._size, len(self._sizes)):
            first = self._next if size == self._size else self._start
            at_most += levels - first
            likely += [self._cell(size, level) for level in range(first, min(end, levels))]
        return Forecast(at_most, likely)
