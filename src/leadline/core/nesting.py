"""Bounds on the shape of what users give, checked before anything walks it by recursion."""

from collections.abc import Mapping
from typing import Any

from leadline.errors import InputError

MAX_DEPTH = 32
_MAX_VALUES = 2_000_000
_MAX_KEY_LENGTH = 200
_MAX_BITS = 1024  # The range of a float.


def too_deep(what: str) -> InputError:
    return InputError(f"{what} is nested more than {MAX_DEPTH} levels deep. Flatten it.")


def check_nesting(value: Any, what: str) -> None:
    """Goes level by level, so that a list that holds itself is just one that is too deep."""
    level, count = [value], 0
    for _ in range(MAX_DEPTH + 1):
        inner: list[Any] = []
        for item in level:
            if isinstance(item, int) and item.bit_length() > _MAX_BITS:
                raise InputError(f"{what} holds a number of over 300 digits. Use a smaller one.")
            if not isinstance(item, Mapping | list | tuple | set | frozenset | range):
                continue
            count += len(item[: _MAX_VALUES + 1] if isinstance(item, range) else item)
            if count > _MAX_VALUES:
                raise InputError(f"{what} holds over {_MAX_VALUES:,} values. Use fewer.")
            inner += item
            if isinstance(item, Mapping):
                _check_keys(item, what)
                inner += item.values()
        if not (level := inner):
            return
    raise too_deep(what)


def _check_keys(table: Mapping[Any, Any], what: str) -> None:
    for key in table:
        if isinstance(key, str) and len(key) > _MAX_KEY_LENGTH:
            raise InputError(
                f"{what} has a key of {len(key):,} characters, which begins {key[:30]!r}. "
                f"A key may have {_MAX_KEY_LENGTH}."
            )
