"""What one Python value means as a cell. It follows `cells`, which is too slow for a single row."""

import datetime
import decimal
import functools
import math
import numbers
import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from leadline.tables import cells

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?")
# The apostrophe that stops a spreadsheet from running a cell, which our own CSV files have.
_DEFUSED = re.compile(r"^'(?=[=+\-@])")
_EPOCH = datetime.datetime(1970, 1, 1)
_TRUTHS = {"true": 1.0, "false": 0.0}
_NUMBERS = (numbers.Real, decimal.Decimal, np.bool_)


def is_gap(value: Any) -> bool:
    return pd.api.types.is_scalar(value) and bool(pd.isna(value))


def _tidy(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(cells.PLAIN))
    return text.strip()


def says_nothing(value: Any) -> bool:
    """Whether it is text that would be a gap among numbers."""
    text = isinstance(value, str) and value.strip()
    return text is not False and (text in cells.MISSING or text.lower() in cells.NO_NUMBER)


def number(value: Any) -> float:
    """NaN for a gap. Truth is 1, and a duration is in seconds. Raises `ValueError` otherwise."""
    if isinstance(value, float):
        return value
    if isinstance(value, str):
        return _number_in(value)
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return pd.Timedelta(value).total_seconds()
    if isinstance(value, _NUMBERS):
        return math.inf if isinstance(value, int) and abs(value) > 1e308 else float(value)
    if is_gap(value):
        return math.nan
    raise ValueError(value)


@functools.lru_cache(maxsize=4096)
def _number_in(text: str) -> float:
    text = _tidy(text)
    if says_nothing(text):
        return math.nan
    if text.lower() in _TRUTHS:
        return _TRUTHS[text.lower()]
    if cells.PLAIN_NUMBER.fullmatch(text):
        return float(text)
    (found,) = cells.read_numbers({"": pd.Series([text], dtype=cells.TEXT)}, ",")[0][""]
    if math.isnan(found):
        raise ValueError(text)
    return float(found)


def seconds(value: Any) -> float:
    """A date's distance from 1970 by its own clock, or NaN for a gap. Text must be ISO 8601."""
    if isinstance(value, str):
        if says_nothing(text := _tidy(value)):
            return math.nan
        if _ISO_DATE.fullmatch(text):
            value = datetime.datetime.fromisoformat(text)
    elif is_gap(value):
        return math.nan
    elif isinstance(value, np.datetime64):
        value = pd.Timestamp(value)
    if not isinstance(value, datetime.date):
        raise ValueError(value)
    return (datetime.datetime(*value.timetuple()[:6]) - _EPOCH).total_seconds()


def spelling(value: Any) -> str:
    """One form for all the ways to write a name, such as `Cat` and `cat.`, or 1 and `1.0`."""
    if isinstance(value, str):
        return _spelling_of(value)
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if not pd.api.types.is_scalar(value):
        raise ValueError(value)
    return _spelling_of(str(value))


@functools.lru_cache(maxsize=4096)
def _spelling_of(text: str) -> str:
    text = _DEFUSED.sub("", _tidy(text))
    # A float holds 15 digits, and a longer number is a code.
    if len(text) <= 15 and cells.PLAIN_NUMBER.fullmatch(text):
        return cells.spell(float(text))
    key = text.lower().removesuffix(".")
    return key if len(key) > 2 else text


def word(value: Any) -> str | None:
    """Its `spelling`, or None for a gap. NA is a word, since it may be a place."""
    if isinstance(value, str):
        return None if (text := value.strip()) in cells.MISSING and text != "NA" else spelling(text)
    return None if is_gap(value) else spelling(value)
