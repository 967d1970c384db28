"""Turning a table's columns into features, in a way that can be saved and applied to new rows."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import pydantic
from jaxtyping import Float
from scipy import special

from leadline.errors import InputError
from leadline.identity.checksums import digest
from leadline.tables.cells import name_key, positions
from leadline.tables.table import Table

MAX_CATEGORIES = 64
MAX_FEATURE_VALUES = 250_000_000
# Quantiles evenly spaced in normal score, so that the tails are resolved too.
_LEVELS = special.ndtr(np.linspace(-4, 4, 65))


@dataclasses.dataclass(frozen=True)
class NumberColumn:
    """Maps a number to the normal score of its rank, which no scale or outlier can distort.

    An empty cell scores 0, and sets a second feature if the column had `gaps` in training.
    """

    name: str
    knots: tuple[float, ...]
    scores: tuple[float, ...]
    gaps: bool

    @classmethod
    def of(cls, name: str, values: Float[np.ndarray, " row"]) -> Self:
        known = np.sort(values[~np.isnan(values)])
        knots = np.unique(known[(_LEVELS * len(known)).astype(int)])
        ranks = (known.searchsorted(knots, "left") + known.searchsorted(knots, "right")) / 2
        scores = special.ndtri(ranks / len(known))
        return cls(name, tuple(knots.tolist()), tuple(scores.tolist()), len(known) < len(values))

    @property
    def width(self) -> int:
        return 1 + self.gaps

    @property
    def checksum(self) -> str:
        # Adding zero makes -0.0 and 0.0 one number.
        return digest(name_key(self.name), np.array([*self.knots, *self.scores, self.gaps]) + 0.0)

    def fill(self, table: Table, out: Float[np.ndarray, "row width"]) -> None:
        values = table.numbers(self.name, allow_empty=True)
        # Halved, since the distance between two finite floats can overflow.
        scores = np.interp(values / 2, np.array(self.knots) / 2, self.scores)
        out[:, 0] = np.where(np.isnan(values), 0, scores.clip(self.scores[0], self.scores[-1]))
        if self.gaps:
            out[:, 1] = np.isnan(values)


@dataclasses.dataclass(frozen=True)
class TextColumn:
    """One feature for each of the commonest values and one for all others. Empty cells set none."""

    name: str
    categories: tuple[str, ...]

    @classmethod
    def of(cls, name: str, texts: np.ndarray, most: int = MAX_CATEGORIES) -> Self:
        counts = pd.Series(texts).value_counts().sort_index()
        if len(counts) > most:
            # A value seen once among so many is an identifier, which could only be memorised.
            counts = counts[counts > 1].nlargest(most)
        return cls(name, tuple(sorted(counts.index)))

    @property
    def width(self) -> int:
        return len(self.categories) + 1

    @property
    def checksum(self) -> str:
        return digest(name_key(self.name), *(text.casefold() for text in self.categories))

    def fill(self, table: Table, out: Float[np.ndarray, "row width"]) -> None:
        texts = table.texts(self.name, allow_empty=True).copy()
        # Whether NA is a place or a gap was settled in training, by the values around it.
        texts[(table.verbatim(self.name) == "NA").to_numpy(bool)] = (
            "NA" if "NA" in self.categories else None
        )
        (rows,) = np.nonzero(pd.notna(texts))
        # An unknown value has position -1: the last feature.
        out[rows, positions(texts[rows], self.categories)] = 1


@dataclasses.dataclass(frozen=True)
class Encoder:
    """What an agent trained on a table needs for a new row: features in, action names out."""

    columns: tuple[NumberColumn | TextColumn, ...]
    actions: tuple[str, ...]

    @classmethod
    def fit(cls, table: Table, names: Sequence[str], actions: Sequence[str]) -> Self:
        columns = (
            NumberColumn.of(name, table.numbers(name, allow_empty=True))
            if table.is_numeric(name)
            else TextColumn.of(name, table.texts(name, allow_empty=True))
            for name in names
        )
        return cls(tuple(columns), tuple(actions))

    @property
    def width(self) -> int:
        """With no columns there is one constant feature, which makes a plain bandit."""
        return sum(column.width for column in self.columns) or 1

    def encode(self, row: Mapping[str, Any]) -> Float[np.ndarray, " feature"]:
        """The features of one row. None and NaN are empty cells; other columns are passed over."""
        if not self.columns:
            return np.ones(self.width, np.float32)
        if not row:
            names = ", ".join(repr(column.name) for column in self.columns)
            raise InputError(f"The row is empty. It needs the columns {names}.")
        return self.encode_table(Table.from_row(row))[0]

    def encode_table(self, table: Table) -> Float[np.ndarray, "row feature"]:
        if len(table) * self.width > MAX_FEATURE_VALUES:
            raise InputError(
                f"{table.source} makes {self.width:,} features for each of {len(table):,} rows, "
                f"over the limit of {MAX_FEATURE_VALUES:,} values. Keep fewer rows, or name text "
                "columns in env.ignore."
            )
        features = np.full((len(table), self.width), not self.columns, np.float32)
        start = 0
        for column in self.columns:
            column.fill(table, features[:, start : start + column.width])
            start += column.width
        return features

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Encoder":
        try:
            return pydantic.TypeAdapter(cls).validate_json(text)
        except pydantic.ValidationError:
            raise InputError("The saved table encoder is damaged. Save the agent again.") from None
