"""Reading contexts and logs from files, for the commands."""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd

from leadline.bandit import audit
from leadline.bandit.bandit import Bandit
from leadline.bandit.inputs import Inputs, from_file
from leadline.bandit.logs import Log
from leadline.errors import InputError
from leadline.tables.roles import PROBABILITY, WEIGHT, named
from leadline.tables.table import Table


def frame_of(table: Table, names: Iterable[str], text: Iterable[str] = ()) -> pd.DataFrame:
    """These columns, indexed so that an error names the file and its row.

    Only the table knows its decimal mark, so it reads the numbers, except in `text` columns.
    """
    words = {table.find(name) for name in text if table.has(name)}
    columns = {
        name: table.column(name).array
        if name not in words and table.is_numeric(name)
        else table.as_given(name).array
        for name in map(table.find, names)
    }
    return from_file(pd.DataFrame(columns, table.rows), table.source)


def words_of(bandit: Bandit | None) -> list[str]:
    """The columns that a bandit reads as text."""
    return [*bandit._known.columns.verbal, *bandit._known.columns.text] if bandit else []


def read_log(
    table: Table, bandit: Bandit | None, text: list[str], ignore: list[str], roles: dict[str, Any]
) -> Log:
    """A bandit that has learnt keeps to its columns, so a fault in another does no harm."""
    names, given = table.columns, [*filter(None, roles.values()), *ignore]
    if bandit and bandit._known.seen:
        context = set(map(table.find, bandit.columns))
        if clash := context & set(map(table.find, given)):
            raise InputError(f"The bandit takes {min(clash)!r} for context, and goes on doing so.")
        names = given + named(set(names) - context, f"{PROBABILITY}|{WEIGHT}")
    words = [table.find(roles["action"]), *text, *ignore, *words_of(bandit)]
    return Log.of(Inputs.of(frame_of(table, names, words)), ignore, **roles)


def teach(
    bandit: Bandit, table: Table, log: Log, group: str | None, again: bool, note: Callable
) -> None:
    """Its first log gives a bandit its columns: those that were known before each decision."""
    rows, names = log.outcomes, list(bandit.columns)
    if not bandit._known.seen:
        time, _ = audit.time_of(log.others, log.ignored, None)
        names = list(log.context(group, time, note)[0].columns)
    bandit.learn(
        frame_of(table, names, words_of(bandit)),
        log.actions.index[rows.actions],
        rows.rewards,
        probabilities=rows.probabilities if "probability" in log.roles else None,
        weights=rows.weights,
        again=again,
    )


def plain_copy(table: Table) -> pd.DataFrame:
    """Every cell as it was typed, but for decimal commas and dashes among numbers."""
    columns = {}
    for name in table.columns:
        cells = table.verbatim(name)
        if cells.str.contains(",|^-+$").any() and table.is_numeric(name):
            with contextlib.suppress(InputError):
                cells = table.column(name)
        columns[name] = cells.array
    return pd.concat([*table.leading, pd.DataFrame(columns, table.rows)], axis=1)
