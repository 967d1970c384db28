"""Dates as people write them, in seconds from 1970."""

import datetime
import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from leadline.tables import cells

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _CLOCK = r"\d\d?(st|nd|rd|th)?", r"(?P<clock>(,? |T)\d\d?:\d\d.*)?"
_DAY_AND_MONTH = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(\d{{4}}|\d\d){_CLOCK}")
_ONE_READING = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|20\d\d-\d\d|([a-z]+day,? |[a-z]{{3}}, )?"
    rf"({_DAY}[- .]*{_MONTH}|{_MONTH} {_DAY})[-, ]*(\d{{4}}|\b\d\d)){_CLOCK}",
    re.IGNORECASE,
)
_EPOCH = datetime.datetime(1970, 1, 1)


def is_date(value: Any) -> bool:
    try:
        return not math.isnan(seconds(value, day_first=True))
    except ValueError:
        return False


def shows_day_first(values: Iterable[Any]) -> bool | None:
    """What the first date such as 21/03/2025 or 03/21/2025 shows, if there is one."""
    for value in values:
        written = isinstance(value, str) and _DAY_AND_MONTH.fullmatch(value.strip())
        if written and max(int(written[1]), int(written[3])) > 12:
            return int(written[1]) > 12
    return None


def seconds(value: Any, day_first: bool | None = None, utc: bool = False) -> float:
    """By the date's clock, unless `utc`. NaN for a gap, and `ValueError` for what is no date."""
    if cells.is_gap(value) or str(value).strip().lower() in cells.NO_NUMBER:
        return math.nan
    if isinstance(value, pd.Period):
        value = value.start_time
    elif isinstance(value, str):
        value = _year_first(cells.tidy(value), day_first)
    elif not isinstance(value, datetime.date | np.datetime64):
        raise ValueError(value)
    moment = pd.Timestamp(value).to_pydatetime(warn=False)
    offset = moment.utcoffset() if utc and moment.tzinfo else datetime.timedelta()
    return (moment.replace(tzinfo=None, microsecond=0) - _EPOCH - offset).total_seconds()


def _year_first(text: str, day_first: bool | None) -> str:
    if _ONE_READING.fullmatch(text):
        return text
    if not (written := _DAY_AND_MONTH.fullmatch(text)):
        raise ValueError(text)
    day, mark, month, year = written.groups()[:4]
    if max(int(day), int(month)) > 12:
        day_first = int(day) > 12
    elif day_first is None and mark != "." and int(day) != int(month):
        raise ValueError(text)
    day, month = (month, day) if day_first is False else (day, month)
    year = year if len(year) == 4 else str(datetime.datetime.strptime(year, "%y").year)
    return f"{year}-{month:0>2}-{day:0>2} {(written['clock'] or '').lstrip('T, ')}"
