"""A contextual bandit from a user's table."""

import os
from typing import Any

import numpy as np
import pandas as pd

from leadline.core.settings import internal, setting
from leadline.envs.bandits.base import Bandit
from leadline.envs.bandits.encoder import Encoder
from leadline.errors import InputError
from leadline.identity.checksums import digest
from leadline.tables.cells import PLAIN_NUMBER, name_key, positions
from leadline.tables.reader import read_table
from leadline.tables.roles import log_columns
from leadline.tables.table import Table

MAX_ACTIONS = 1000
# The square of a larger reward, summed over a batch, would overflow float32.
MAX_REWARD = 1e15
_NAMING = "env.columns=A,B,C"


class TableBandit(Bandit):
    """Shows a row's other columns, and pays for its label or from its reward columns.

    `source` is a path or a DataFrame. A given `encoder` fixes the features and the order of
    actions, so that an agent trained on one file can be scored on another.
    """

    label: str = setting("", "Column of right answers: 1 for naming it, and -1 otherwise.")
    rewards: tuple[str, ...] = setting((), "Columns of rewards, one per action, instead.")
    ignore: tuple[str, ...] = setting((), "Columns to hide from the agent, such as ids.")
    # The checksum covers the names, so a file with a header and one without are the same data.
    columns: tuple[str, ...] = setting(
        (), "Every column's name, if the file has no header.", recorded=False
    )
    source: Any = internal(static=True)
    encoder: Encoder = internal(static=True)
    _checksum: str = internal(static=True)

    def __post_init__(self) -> None:
        table = self._read(self.source)
        self.source = table.source
        if self.encoder is None and len(self.rewards) < 2:
            self._refuse_a_log(table)
        self._fill_in(table)
        # A label that is one of its own classes may have been read off a first row of data.
        if table.doubt and name_key(self.label) in map(name_key, self.actions):
            raise InputError(f"{table.source}: {table.doubt}")

    def _read(self, source: Any) -> Table:
        if isinstance(source, pd.DataFrame):
            return Table.from_frame(source).already_named(self.columns, _NAMING)
        return read_table(os.fspath(source), self.columns, _NAMING)

    def rows_of(self, source: Any) -> list[dict[str, Any]]:
        """The columns that an agent sees, as they are in the table that this was made from."""
        table = self._read(source)
        shown = {column.name: table.column(column.name) for column in self.encoder.columns}
        return pd.DataFrame(shown).to_dict("records") or [{}] * len(table)

    def _refuse_a_log(self, table: Table) -> None:
        hidden = set(map(name_key, self.ignore))
        shown = [name for name in table.columns if name_key(name) not in hidden]
        if telling := log_columns(shown, self.label):
            raise InputError(
                f"With the columns {', '.join(telling)}, {table.source} looks like a log of past "
                "decisions, which shows what one action paid and not which was right. Use "
                "`leadline bandit learn` and `leadline bandit assess`. If env.label does hold the "
                "right answers, name the others of those columns in env.ignore."
            )

    def _fill_in(self, table: Table) -> None:
        answers = self._answer_columns(table)
        if self.encoder is None:
            hidden = {*answers, *(_find(table, "ignore", name) for name in self.ignore)}
            # Sorted, so that the same data in another order of columns is the same problem.
            shown = sorted((name for name in table.columns if name not in hidden), key=name_key)
            actions = _classes(table, answers[0]) if self.label else answers
            self.encoder = Encoder.fit(table, shown, actions)
        for column in self.encoder.columns:
            if name_key(column.name) in map(name_key, (*answers, *self.ignore)):
                raise InputError(
                    f"The agent sees column {column.name!r}, so env.label, env.rewards and "
                    "env.ignore cannot name it. Use the columns that it was trained with."
                )
        self.features = self.encoder.encode_table(table)
        if self.label:
            self.labels = _labels(table, answers[0], self.actions)
            outcomes, actions = self.labels, [action.casefold() for action in self.actions]
        else:
            self.payoffs = _payoffs(table, answers, self.actions)
            outcomes, actions = self.payoffs, [name_key(action) for action in self.actions]
        # A kept agent carries the encoder, which rescaling or renaming changes and features hide.
        columns = (column.checksum for column in self.encoder.columns)
        self._checksum = digest(self.features, outcomes, *columns, *actions)

    def _answer_columns(self, table: Table) -> list[str]:
        if bool(self.label) == bool(self.rewards):
            raise InputError(
                "A table needs either env.label (the column of right answers) or env.rewards (a "
                f"column of rewards for each action), and not both. {table.source} has "
                f"{', '.join(table.columns[:20])}{', ...' if len(table.columns) > 20 else '.'}"
                f" {table.doubt}".rstrip()
            )
        if self.label:
            return [_find(table, "label", self.label)]
        columns = [_find(table, "rewards", name) for name in self.rewards]
        if len(set(columns)) < max(2, len(columns)):
            raise InputError(f"env.rewards={columns} must name two or more columns, each once.")
        return columns

    @property
    def actions(self) -> tuple[str, ...]:
        return self.encoder.actions

    @property
    def checksum(self) -> str:
        return self._checksum

    @property
    def data(self) -> str:
        rows, features = self.features.shape
        return f"a table of {rows:,} rows, {features:,} features and {len(self.actions)} actions"


def _find(table: Table, setting_name: str, column: str) -> str:
    try:
        return table.find(column)
    except InputError as error:
        raise InputError(f"env.{setting_name}: {error}") from None


def _classes(table: Table, column: str) -> list[str]:
    """The distinct labels as they were typed, in numeric order if they are all numbers."""
    classes = sorted(set(table.texts(column)))
    if all(map(PLAIN_NUMBER.fullmatch, classes)):
        classes.sort(key=float)
    if not 2 <= len(classes) <= MAX_ACTIONS:
        raise InputError(
            f"env.label={column!r} takes {len(classes):,} different value(s), but each is an "
            f"action, so it needs from 2 to {MAX_ACTIONS:,}. Name a column of classes."
        )
    return classes


def _labels(table: Table, column: str, actions: tuple[str, ...]) -> np.ndarray:
    labels = positions(table.texts(column), actions)
    table.refuse(column, labels < 0, "is not among the labels that the agent was trained on")
    return labels.astype(np.int32)


def _payoffs(table: Table, columns: list[str], actions: tuple[str, ...]) -> np.ndarray:
    if sorted(map(name_key, columns)) != sorted(map(name_key, actions)):
        raise InputError(f"env.rewards must name the agent's actions: {', '.join(actions)}.")
    payoffs = [table.numbers(name) for name in actions]
    for name, rewards in zip(actions, payoffs, strict=True):
        table.refuse(name, np.abs(rewards) > MAX_REWARD, f"is beyond ±{MAX_REWARD:g}. Rescale it")
    return np.stack(payoffs, axis=1).astype(np.float32)
