"""A bandit's actions by name, and which of them each row allows."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from leadline.bandit.inputs import SEPARATOR, Inputs
from leadline.envs.bandits.table import MAX_ACTIONS
from leadline.errors import InputError
from leadline.tables import cells

Name = str | int | float
Mask = Bool[np.ndarray, "row action"]
# A float beyond this has lost its last digits.
_EXACT = 2**53


class Actions:
    """`stranger` is what an error says of a name that is not among them."""

    def __init__(self, names: Iterable[Any], stranger: str = "") -> None:
        if not pd.api.types.is_list_like(names):
            raise InputError(f"Give the actions as a list of names, not as {names!r}.")
        names = names.index if isinstance(names, pd.DataFrame) else names
        # A set's order would change from one process to the next.
        listed = sorted(names, key=str) if isinstance(names, set | frozenset) else list(names)
        if not 1 <= len(listed) <= MAX_ACTIONS:
            raise InputError(
                f"A bandit needs from 1 to {MAX_ACTIONS:,} actions, not {len(listed):,}."
            )
        self.names: tuple[Name, ...] = tuple(map(_checked, listed))
        self.index = pd.Index(self.names, object if len(set(map(type, self.names))) > 1 else None)
        self._positions: dict[str, int] = {}
        self._alike: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            if (first := self._positions.setdefault(cells.spelling(name), position)) != position:
                raise InputError(
                    f"The actions {self.names[first]!r} and {name!r} are one name. Give it once."
                )
            self._alike.setdefault(cells.loose_spelling(name), []).append(position)
        shown = ", ".join(map(str, self.names[:16])) + ", ..." * (len(self.names) > 16)
        self._stranger = stranger or f"is not among the bandit's actions: {shown}"

    def __len__(self) -> int:
        return len(self.names)

    def __contains__(self, name: Any) -> bool:
        return len(self._matches(name)) == 1

    def position(self, name: Any) -> int:
        (position,) = self._matches(name)
        return position

    def _matches(self, name: Any) -> list[int]:
        """Text matches text as it is spelt. A number matches whatever has its value."""
        if not pd.api.types.is_scalar(name) or pd.isna(name):
            return []
        alike = self._alike.get(cells.loose_spelling(name), [])
        exact = self._positions.get(cells.spelling(name))
        if exact is not None and (isinstance(name, str) or not isinstance(self.names[exact], str)):
            return [exact]
        if isinstance(name, str):
            return [at for at in alike if not isinstance(self.names[at], str)]
        return alike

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

    def mask(self, rows: Inputs, allowed: Any, offered: np.ndarray) -> Mask:
        """From names or truth values, for all rows at once or for each.

        Only the actions at the positions `offered` can be allowed, and have a truth value.
        """
        mask = np.zeros((len(rows), len(self)), bool)
        if isinstance(allowed, pd.Series) and rows.index is None and allowed.dtype == bool:
            allowed = allowed.to_dict()
        if allowed is None:
            mask[:, offered] = True
        elif isinstance(allowed, pd.DataFrame):
            mask[:, offered] = self.spread(rows, allowed, "allowed")[:, offered] != 0
        elif isinstance(allowed, np.ndarray) and allowed.ndim == 2 and allowed.dtype.kind in "biuf":
            if allowed.shape != (len(rows), len(offered)) or not np.isin(allowed, (0, 1)).all():
                raise InputError(
                    f"allowed has the shape {allowed.shape}. It needs true or false for each row "
                    f"and action: {(len(rows), len(offered))}."
                )
            mask[:, offered] = allowed
        elif _is_per_row(allowed):
            rows.check_aligned(allowed, "allowed actions")
            known: dict[str, np.ndarray] = {}
            for row, one in enumerate(allowed):
                if (key := repr(list(one) if isinstance(one, np.ndarray) else one)) not in known:
                    known[key] = self._one_mask(one, rows.row_name(row), offered)
                mask[row, offered] = known[key]
        else:
            place = "The row" if rows.index is None else "Every row"
            mask[:, offered] = self._one_mask(allowed, place, offered)
        if not (some := mask.any(axis=1)).all():
            raise InputError(
                f"{rows.row_name(int(some.argmin()))} allows no action. Allow at least one."
            )
        return mask

    def _one_mask(self, allowed: Any, place: str, offered: np.ndarray) -> np.ndarray:
        if isinstance(allowed, Mapping):
            allowed = [name for name, open_to_it in allowed.items() if open_to_it]
        elif isinstance(allowed, str) and allowed not in self:
            allowed = [name for name in allowed.split(SEPARATOR) if name.strip()]
        elif not pd.api.types.is_list_like(allowed):
            allowed = [] if cells.is_gap(allowed) else [allowed]
        names = list(allowed)
        truths = bool(names) and all(isinstance(name, bool | np.bool_) for name in names)
        bits = len(names) == len(offered) and all(_is_bit(name) for name in names)
        if truths or (bits and not all(name in self for name in names)):
            if len(names) != len(offered):
                raise InputError(
                    f"{place}, allowed: {len(names)} truth values for {len(offered)} actions. Give "
                    "one for each, or give names."
                )
            return np.array(names, bool)
        if strangers := [str(name)[:60] for name in names if name not in self]:
            raise InputError(f"{place}, allowed: {strangers[0]!r} {self._stranger}.")
        mask = np.zeros(len(self), bool)
        mask[list(map(self.position, names))] = True
        if bits and mask.sum() < len(names):
            raise InputError(f"{place}, allowed: {names} could be names or a mask. Use booleans.")
        return mask[offered]


def logged_actions(rows: Inputs, column: Any) -> list[Name]:
    """The distinct actions in a log, in their first spellings, sorted."""
    distinct: dict[str, Name] = {}
    rows.read(
        column,
        lambda name: distinct.setdefault(cells.spelling(name), _checked(name)),
        "action",
        "cannot name an action. Read long IDs as text",
    )
    names = sorted(distinct.values(), key=lambda name: (isinstance(name, str), name))
    numbered = all(cells.PLAIN_NUMBER.fullmatch(str(name)) for name in names)
    return sorted(names, key=float) if numbered else names


def _checked(name: Any) -> Name:
    name = name.item() if isinstance(name, np.generic) else name
    exact = isinstance(name, int) or (isinstance(name, float) and abs(name) < _EXACT)
    if exact or (isinstance(name, str) and name.strip()):
        return name
    raise InputError(
        f"An action's name is text or a finite number with all its digits, not {name!r}."
    )


def _is_bit(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and value in (0, 1)


def _is_per_row(allowed: Any) -> bool:
    if isinstance(allowed, pd.Series):
        return True
    listed = isinstance(allowed, list | tuple | np.ndarray) and len(allowed) > 0
    return listed and pd.api.types.is_list_like(allowed[0])
