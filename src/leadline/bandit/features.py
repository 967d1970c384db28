"""Turning contexts into features, fast enough for a single row."""

import dataclasses
import functools
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Float

from leadline.bandit.columns import Columns, Contexts, Note
from leadline.envs.bandits.encoder import MAX_CATEGORIES, NumberColumn, TextColumn

# Text columns share this many features, once they are too many for each to have its fill.
_TEXT_FEATURES = 1024
_MOST_DEVIATIONS = 4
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
        # With two values, the rank says it all.
        std = known.std() if len(ranks.knots) > 2 and not is_date else 0
        return cls(ranks, float(known.mean()), float(std), is_date)


class _Layout(NamedTuple):
    """What encoding needs, as arrays. The positions are those of columns in `Contexts.numbers`."""

    curves: list[tuple[np.ndarray, np.ndarray]]
    scored: np.ndarray
    means: np.ndarray
    stds: np.ndarray
    gappy: np.ndarray
    dates: list[int]
    places: list[tuple[dict[str | None, int], int]]


@dataclasses.dataclass(frozen=True)
class Features:
    numeric: tuple[Numeric, ...] = ()
    verbal: tuple[TextColumn, ...] = ()

    @classmethod
    def of(cls, columns: Columns, contexts: Contexts, note: Note) -> Self:
        numeric = (
            Numeric.of(name, values, columns.kinds[name] == "date")
            for name, values in zip(columns.numeric, contexts.numbers.T, strict=True)
        )
        counts = [pd.Series(words, dtype=object).nunique() for words in contexts.words.T]
        fitting = (n for n in range(MAX_CATEGORIES, 2, -1) if _total(counts, n) <= _TEXT_FEATURES)
        most = next(fitting, 2)
        verbal = []
        for name, words, count in zip(columns.verbal, contexts.words.T, counts, strict=True):
            verbal.append(TextColumn.of(name, words, most))
            if count > most:
                note(
                    f"Column {name!r} has over {most} different values. Only the commonest are "
                    "told apart, and none that occurs just once."
                )
        return cls(tuple(numeric), tuple(verbal))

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
    def width(self) -> int:
        """With zeros for padding, so that new categories seldom call for compiling again."""
        count = len(self.names)
        return 32 if count <= 32 else -(-count // 128) * 128

    @functools.cached_property
    def _layout(self) -> _Layout:
        numeric, position = self.numeric, {name: at for at, name in enumerate(self.names)}
        scored = np.flatnonzero([column.std for column in numeric])
        return _Layout(
            [(np.array(column.ranks.knots), np.array(column.ranks.scores)) for column in numeric],
            scored,
            np.array([column.mean for column in numeric])[scored],
            np.array([column.std for column in numeric])[scored],
            np.flatnonzero([column.ranks.gaps for column in numeric]),
            [at for at, column in enumerate(numeric) if column.is_date],
            [
                (
                    {None: -1} | {word: position[column.name, word] for word in column.categories},
                    position[column.name, None],
                )
                for column in self.verbal
            ],
        )

    def note_strangers(self, contexts: Contexts, note: Note) -> None:
        for column, words, (known, _) in zip(
            self.verbal, contexts.words.T.tolist(), self._layout.places, strict=True
        ):
            if not known.keys() >= set(words):
                note(f"Column {column.name!r} has new or rare values, which count as one category.")

    def encode(self, contexts: Contexts) -> Float[np.ndarray, "row feature"]:
        layout, numbers = self._layout, contexts.numbers
        ranks = [np.interp(x, *curve) for x, curve in zip(numbers.T, layout.curves, strict=True)]
        scores = (numbers[:, layout.scored] - layout.means) / layout.stds
        dense = np.hstack(
            [
                np.array(ranks).T.reshape(numbers.shape),
                scores.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS),
                np.isnan(numbers[:, layout.gappy]),
                *(_calendar(numbers[:, at]) for at in layout.dates),
            ]
        )
        # A gap among words sets the spare feature at the end, which is cut off.
        features = np.zeros((len(numbers), self.width + 1), np.float32)
        features[:, : dense.shape[1]] = np.where(np.isnan(dense), 0, dense)
        if layout.places:
            hot = [
                [known.get(word, other) for word in words]
                for words, (known, other) in zip(
                    contexts.words.T.tolist(), layout.places, strict=True
                )
            ]
            features[np.arange(len(numbers)), np.array(hot, int)] = 1
        return features[:, :-1]


def _total(counts: list[int], most: int) -> int:
    return sum(min(count, most) + 1 for count in counts)


def _calendar(seconds: Float[np.ndarray, " row"]) -> Float[np.ndarray, "row 11"]:
    days = seconds[:, None] / _DAY
    angles = 2 * np.pi * days / np.array([1, 365.2425])
    return np.hstack([np.floor(days) % 7 == np.arange(7), np.sin(angles), np.cos(angles)])
