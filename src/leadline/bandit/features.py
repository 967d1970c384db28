"""Turning contexts and the descriptions of actions into features, fast enough for a single row."""

import dataclasses
import functools
import hashlib
from collections.abc import Iterator
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float

from leadline.bandit.columns import Columns, Contexts
from leadline.bandit.history import joined
from leadline.bandit.inputs import MAX_NUMBER, SEPARATOR, Inputs
from leadline.envs.bandits.encoder import MAX_CATEGORIES, NumberColumn, TextColumn
from leadline.tables.cells import loose_spelling

# Text columns share this many features, once they are too many for each to have its fill.
_TEXT_FEATURES = 1024
_MOST_SCORE = 4
_DAY = 86_400
_CALENDAR = ("Th", "Fr", "Sa", "Su", "Mo", "Tu", "We", "sin day", "sin year", "cos day", "cos year")


@dataclasses.dataclass(frozen=True)
class Numeric:
    """A number is given by its rank, which no outlier distorts, and by its standard score too.

    The score, which keeps a linear effect linear, is left out where `std` is 0. A date has its
    weekday, time of day and season instead.
    """

    ranks: NumberColumn
    mean: float
    std: float
    is_date: bool

    @classmethod
    def of(cls, name: str, values: Float[np.ndarray, " row"], is_date: bool) -> Self:
        known = values[~np.isnan(values)]
        if not len(known):
            return cls(NumberColumn(name, (0.0,), (0.0,), False), 0.0, 0.0, is_date)
        ranks = NumberColumn.of(name, values)
        ranks = dataclasses.replace(ranks, knots=_blurred(np.array(ranks.knots)))
        # With two values, the rank says it all.
        std = known.std() if len(ranks.knots) > 2 and not is_date else 0
        return cls(ranks, float(known.mean()), float(std), is_date)


@dataclasses.dataclass(frozen=True)
class Features:
    """It goes into the file for serving, so its categories are digests of the words."""

    numeric: tuple[Numeric, ...] = ()
    verbal: tuple[TextColumn, ...] = ()
    tagged: tuple[str, ...] = ()

    @classmethod
    def of(cls, columns: Columns, contexts: Contexts) -> Self:
        numeric = (
            Numeric.of(name, values, columns.kinds[name] == "date")
            for name, values in zip(columns.numeric, contexts.numbers.T, strict=True)
        )
        tagged = tuple(name for name in columns.verbal if columns.kinds[name] == "tags")
        listed = [
            pd.Series(words, dtype=object).str.split(SEPARATOR).explode().to_numpy()
            if name in tagged
            else words
            for name, words in zip(columns.verbal, contexts.words.T, strict=True)
        ]
        counts = [pd.Series(words, dtype=object).nunique() for words in listed]
        totals = {n: sum(min(count, n) + 1 for count in counts) for n in range(MAX_CATEGORIES + 1)}
        most = max(n for n, total in totals.items() if n <= 2 or total <= _TEXT_FEATURES)
        verbal = (
            TextColumn(name, tuple(map(veiled, TextColumn.of(name, words, most).categories)))
            for name, words in zip(columns.verbal, listed, strict=True)
        )
        return cls(tuple(numeric), tuple(verbal), tagged)

    @functools.cached_property
    def names(self) -> list[tuple[str, str | None]]:
        """Each feature's column and meaning, in order. None means any other word."""
        numeric = [(column.ranks.name, column) for column in self.numeric]
        return [
            *((name, "rank") for name, _ in numeric),
            *((name, "score") for name, column in numeric if column.std),
            *((name, "gap") for name, column in numeric if column.ranks.gaps),
            *((name, part) for name, column in numeric if column.is_date for part in _CALENDAR),
            *((column.name, word) for column in self.verbal for word in (*column.categories, None)),
        ]

    @functools.cached_property
    def _positions(self) -> dict[tuple[str, str | None], int]:
        return {name: position for position, name in enumerate(self.names)}

    @functools.cached_property
    def _arrays(self) -> tuple:
        """The columns' rank curves, means and deviations, and which have gaps."""
        curves = [np.array([column.ranks.knots, column.ranks.scores]) for column in self.numeric]
        means, stds = np.reshape([(x.mean, x.std) for x in self.numeric], (-1, 2)).T
        return curves, means, stds, np.flatnonzero([column.ranks.gaps for column in self.numeric])

    def _places(self, column: str, cell: str | None) -> Iterator[int]:
        places = self._positions
        words = [] if cell is None else cell.split(SEPARATOR) if column in self.tagged else [cell]
        for word in words:
            keys = ((column, veiled(spell(word))) for spell in (str, loose_spelling))
            yield next((places[key] for key in keys if key in places), places[column, None])

    def encode(self, contexts: Contexts) -> Float[np.ndarray, "row feature"]:
        (curves, means, stds, gappy), numbers = self._arrays, contexts.numbers
        ranks = [np.interp(x, *curve) for x, curve in zip(numbers.T, curves, strict=True)]
        scores = ((numbers - means)[:, stds > 0] / stds[stds > 0]).clip(-_MOST_SCORE, _MOST_SCORE)
        dates = (_calendar(numbers[:, at]) for at, x in enumerate(self.numeric) if x.is_date)
        parts = np.array(ranks).T.reshape(numbers.shape), scores, np.isnan(numbers[:, gappy])
        dense = np.hstack([*parts, *dates])
        features = np.zeros((len(numbers), len(self.names)), np.float32)
        features[:, : dense.shape[1]] = np.where(np.isnan(dense), 0, dense)
        hot: list[int] = []
        for column, words in zip(self.verbal, contexts.words.T.tolist(), strict=True):
            places = {word: list(self._places(column.name, word)) for word in set(words)}
            hot += [row * len(self.names) + at for row, w in enumerate(words) for at in places[w]]
        features.put(hot, 1)
        return features


@dataclasses.dataclass(frozen=True)
class Descriptions:
    """A row for each action. Its name is a column too, which tells apart a few that look alike."""

    columns: Columns
    rows: Contexts

    def including(self, frame: pd.DataFrame) -> "Descriptions":
        given = Inputs.of(frame.assign(**{"(name)": pd.Categorical(frame.index)}))
        columns = self.columns.including(given)
        return Descriptions(columns, joined([self.rows.widened(columns), columns.read(given)]))

    @functools.cached_property
    def features(self) -> Features:
        return Features.of(self.columns, self.rows)

    @functools.cached_property
    def encoded(self) -> Float[np.ndarray, "action feature"]:
        return self.features.encode(self.rows)


@functools.lru_cache(maxsize=4096)
def veiled(word: str) -> str:
    return hashlib.sha256(word.encode(errors="replace")).hexdigest()[:16]


def _blurred(knots: np.ndarray) -> tuple[float, ...]:
    """Rounded to a hundredth of their spacing, since a quantile may be someone's phone number."""
    gaps = np.diff(knots, prepend=-np.inf, append=np.inf)
    digits = 2 - np.floor(np.log10(np.minimum(gaps[1:], gaps[:-1]).clip(max=MAX_NUMBER)))
    return tuple(map(round, knots.tolist(), digits.astype(int).tolist()))


def _calendar(seconds: Float[np.ndarray, " row"]) -> Float[np.ndarray, "row 11"]:
    days = seconds[:, None] / _DAY
    angles = 2 * np.pi * days / np.array([1, 365.2425])
    return np.hstack([np.floor(days) % 7 == np.arange(7), np.sin(angles), np.cos(angles)])
