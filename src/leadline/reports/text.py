"""Numbers and tables as text for people to read."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leadline.analysis.stats.intervals import Interval

HEADINGS = {"psi": "ψ", "r2": "R²", "mse": "MSE", "iqm": "IQM", "id": "ID"}


class TextColumn(NamedTuple):
    heading: str
    texts: list[str]
    numeric: bool


def number(value: Any, digits: int = 3) -> str:
    """A dash stands for a value that is undefined."""
    if pd.isna(value):
        return "–"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}".replace("-", "−")
    if isinstance(value, float | np.floating):
        whole = 10 ** (digits - 1) <= abs(float(value)) < 1e12 or value == 0
        return (f"{value:,.0f}" if whole else f"{value:#.{digits}g}").replace("-", "−")
    return str(value)


def estimate(value: float, interval: Interval | None) -> str:
    return number(value) + (f" (95% interval {_span(*interval)})" if interval else "")


def as_text(frame: pd.DataFrame) -> list[TextColumn]:
    """Empty columns go, and `NAME_low` and `NAME_high` become one interval."""
    columns = []
    for name, column in frame.items():
        if name.endswith("high") or column.isna().all() or column.astype(str).eq("").all():
            continue
        numeric = pd.api.types.is_numeric_dtype(column)
        if name.endswith("low"):
            heading, texts = "95% interval", map(_span, column, frame[name[:-3] + "high"])
        else:
            heading = " ".join(HEADINGS.get(word, word) for word in name.capitalize().split("_"))
            heading = HEADINGS.get(name, heading)
            whole = numeric and column.abs().max() < 1e15
            texts = map(number, column.convert_dtypes() if whole else column)
        columns.append(TextColumn(heading, list(texts), numeric))
    return columns


def _span(low: float, high: float) -> str:
    return "–" if pd.isna(low) else f"{number(low)} to {number(high)}"
