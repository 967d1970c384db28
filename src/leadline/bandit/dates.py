"""Dates, as seconds from 1970 by their own clock."""

import datetime
import math
import re
from typing import Any

import numpy as np
import pandas as pd

from leadline.tables import cells

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?")
_EPOCH = datetime.datetime(1970, 1, 1)


def seconds(value: Any) -> float:
    """NaN for a gap. Text must be ISO 8601."""
    if cells.is_gap(value) or str(value).strip().lower() in cells.NO_NUMBER:
        return math.nan
    if isinstance(value, str) and _ISO_DATE.fullmatch(text := cells.tidy(value)):
        value = datetime.datetime.fromisoformat(text)
    elif isinstance(value, np.datetime64):
        value = pd.Timestamp(value)
    if not isinstance(value, datetime.date):
        raise ValueError(value)
    return (datetime.datetime(*value.timetuple()[:6]) - _EPOCH).total_seconds()
