"""A bandit's actions by name, and which of them each row allows."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from leadline.bandit.inputs import Inputs
from leadline.envs.bandits.table import MAX_ACTIONS
from leadline.errors import InputError
from leadline.tables import cells

Name = str | int | float
SEPARATOR = "|"


class Actions:
    """`stranger` is what an error says of a name that is not among them."""

    def __init__(self, names: Iterable[Any], stranger: str = "") -> None:
        if not pd.api.types.is_list_like(names):
            raise InputError(f"Give the actions as a list of names, not as {names!r}.")
        # A set's order would change from one process to the next.
        listed = sorted(names, key=str) if isinstance(names, set | frozenset) else list(names)
        if not 1 <= len(listed) <= MAX_ACTIONS:
            raise InputError(
                f"A bandit needs from 1 to {MAX_ACTIONS:,} actions, not {len(listed):,}."
            )
        self.names: tuple[Name, ...] = tuple(map(_checked, listed))
        self.index = pd.Index(self.names)
        self._positions: dict[str, int] = {}
        for position, name in enumerate(self.names):
            if (first := self._positions.setdefault(cells.spelling(name), position)) != position:
                raise InputError(
                    f"The actions {self.names[first]!r} and {name!r} are one name. Give it once."
                )
        shown = ", ".join(map(str, self.names[:16])) + ", ..." * (len(self.names) > 16)
        self._stranger = stranger or f"is not among the bandit's actions: {shown}"

    def __len__(self) -> int:
        return len(self.names)

    def __contains__(self, name: Any) -> bool:
        return cells.spelling(name) in self._positions

    def position(self, name: Any) -> int:
        if cells.is_gap(name) or name not in self:
            raise ValueError(name)
        return self._positions[cells.spelling(name)]

    def positions(self, rows: Inputs, given: Any, what: str) -> Int[np.ndarray, " row"]:
        column = rows.beside(given, f"{what}s")
        return np.asarray(rows.read(column, self.position, what, self._stranger), np.int32)

    def spread(self, rows: Inputs, frame: pd.DataFrame, what: str) -> np.ndarray:
        """Numbers in a column for each action, as [row, action]. Other actions get zeros."""
        rows.check_aligned(frame, what)
        spread = np.zeros((len(rows), len(self)))
        for name, column in frame.items():
            numbers = rows.finite(column, f"{what} {name!r}")
            if name in self:
                spread[:, self.position(name)] = numbers
            elif numbers.any():
                place = rows.row_name(int((numbers != 0).argmax()))
                raise InputError(f"{place}, {what}: {name!r} {self._stranger}.")
        return spread

    def mask(self, rows: Inputs, allowed: Any) -> Bool[np.ndarray, "row action"]:
        """From names or truth values, for all rows at once or for each."""
        if allowed is None:
            return np.ones((len(rows), len(self)), bool)
        if isinstance(allowed, pd.Series) and rows.index is None and allowed.dtype == bool:
            allowed = allowed.to_dict()
        if isinstance(allowed, pd.DataFrame):
            mask = self.spread(rows, allowed, "allowed") != 0
        elif isinstance(allowed, np.ndarray) and allowed.ndim == 2 and allowed.dtype.kind in "biuf":
            mask = self._from_array(rows, allowed)
        elif _is_per_row(allowed):
            rows.check_aligned(allowed, "allowed actions")
            each = allowed.tolist() if isinstance(allowed, pd.Series) else allowed
            known: dict[str, np.ndarray] = {}
            mask = np.zeros((len(rows), len(self)), bool)
            for row, one in enumerate(each):
                if (key := repr(list(one) if isinstance(one, np.ndarray) else one)) not in known:
                    known[key] = self._one_mask(one, rows.row_name(row))
                mask[row] = known[key]
        else:
            place = "The row" if rows.index is None else "Every row"
            mask = np.tile(self._one_mask(allowed, place), (len(rows), 1))
        if not (some := mask.any(axis=1)).all():
            raise InputError(
                f"{rows.row_name(int(some.argmin()))} allows no action. Allow at least one."
            )
        return mask

    def _from_array(self, rows: Inputs, allowed: np.ndarray) -> np.ndarray:
        if allowed.shape != (len(rows), len(self)) or not np.isin(allowed, (0, 1)).all():
            raise InputError(
                f"allowed has the shape {allowed.shape}. It needs true or false for each row and "
                f"action: {(len(rows), len(self))}."
            )
        return allowed.astype(bool)

    def _one_mask(self, allowed: Any, place: str) -> Bool[np.ndarray, " action"]:
        if isinstance(allowed, Mapping):
            allowed = [name for name, open_to_it in allowed.items() if open_to_it]
        elif isinstance(allowed, str) and allowed not in self:
            allowed = [name for name in allowed.split(SEPARATOR) if name.strip()]
        elif not pd.api.types.is_list_like(allowed):
            allowed = [] if cells.is_gap(allowed) else [allowed]
        names = list(allowed)
        truths = bool(names) and all(isinstance(name, bool | np.bool_) for name in names)
        bits = len(names) == len(self) and all(_is_bit(name) for name in names)
        if truths or (bits and not all(name in self for name in names)):
            if len(names) != len(self):
                raise InputError(
                    f"{place}, allowed: {len(names)} truth values for {len(self)} actions. Give "
                    "one for each, or give names."
                )
            return np.array(names, bool)
        mask = np.zeros(len(self), bool)
        for name in names:
            try:
                mask[self.position(name)] = True
            except ValueError:
                raise InputError(
                    f"{place}, allowed: {str(name)[:60]!r} {self._stranger}."
                ) from None
        if bits and mask.sum() < len(names):
            raise InputError(f"{place}, allowed: {names} could be names or a mask. Use booleans.")
        return mask


def logged_actions(rows: Inputs, column: Any) -> list[Name]:
    """The distinct actions in a log, in their first spellings, sorted."""
    distinct: dict[str, Name] = {}
    rows.read(
        column,
        lambda name: distinct.setdefault(cells.spelling(name), _checked(name)),
        "action",
        "cannot name an action",
    )
    return sorted(distinct.values(), key=lambda name: (isinstance(name, str), name))


def _checked(name: Any) -> Name:
    name = name.item() if isinstance(name, np.generic) else name
    if (
        name.strip()
        if isinstance(name, str)
        else isinstance(name, int | float) and np.isfinite(name)
    ):
        return name
    raise InputError(f"An action's name is text or a finite number, not {name!r}.")


def _is_bit(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and value in (0, 1)


def _is_per_row(allowed: Any) -> bool:
    if isinstance(allowed, pd.Series):
        return True
    listed = isinstance(allowed, list | tuple | np.ndarray) and len(allowed) > 0
    return listed and pd.api.types.is_list_like(allowed[0])
