"""What a search is, and the simplest one: a list that is known in advance."""

import abc
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from leadline.engines.job import Setup
from leadline.records.outcome import Verdict

# A configuration's verdict for each seed, or None where the run has not finished.
Results = Callable[[Setup], list[Verdict | None]]


class Forecast(NamedTuple):
    """What a search has yet to ask for: at most so many configurations, probably these."""

    at_most: int
    likely: list[Setup]


class Search(abc.ABC):
    """What it asks for depends only on results, never on their timing. That makes it resumable."""

    @abc.abstractmethod
    def advance(self, results: Results) -> list[Setup]:
        """The configurations that the results so far call for, each only once."""

    @abc.abstractmethod
    def examples(self) -> list[Setup]:
        """Configurations that span the search, for checking before it starts."""

    def forecast(self) -> Forecast:
        return Forecast(0, [])


class Branch(NamedTuple):
    """A search, each of whose configurations is run with each of the `seeds`."""

    search: Search
    seeds: Sequence[int]


class Listed(Search):
    def __init__(self, setups: Iterable[Setup]) -> None:
        self.setups = list(setups)
        self._asked = False

    def advance(self, results: Results) -> list[Setup]:
        asked, self._asked = self._asked, True
        return [] if asked else self.setups

    def examples(self) -> list[Setup]:
        return []
