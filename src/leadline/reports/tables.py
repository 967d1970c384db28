"""Turning a table's values into text for the page and for LaTeX."""

from dataclasses import dataclass

import pandas as pd

from leadline.reports.content import number

INTERVAL = "95% interval"
HEADINGS = {"psi": "ψ", "r2": "R²", "mse": "MSE", "iqm": "IQM", "env": "environment", "id": "ID"}


@dataclass(frozen=True)
class Text:
    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]


def as_text(frame: pd.DataFrame) -> Text:
    """Empty columns go, and `NAME_low` and `NAME_high` become one interval."""
    header, columns, numeric = [], [], []
    for name, column in frame.items():
        partner = name.removesuffix("low") + "high"
        if name.endswith("high") or column.isna().all() or column.astype(str).eq("").all():
            continue
        if name.endswith("low") and partner in frame:
            header.append(INTERVAL)
            columns.append([_interval(*pair) for pair in zip(column, frame[partner], strict=True)])
        else:
            header.append(_heading(name))
            columns.append([number(value) for value in _whole_if_possible(column)])
        numeric.append(pd.api.types.is_numeric_dtype(column))
    return Text(header, [list(row) for row in zip(*columns, strict=True)], numeric)


def _heading(name: str) -> str:
    if name == "env_steps":
        return "Steps"
    text = " ".join(HEADINGS.get(word, word) for word in name.split("_"))
    return text if text.startswith("ψ") else text[0].upper() + text[1:]


def _interval(low: float, high: float) -> str:
    return "–" if pd.isna(low) else f"{number(low)} to {number(high)}"


def _whole_if_possible(column: pd.Series) -> list:
    known = column.dropna()
    if pd.api.types.is_float_dtype(column) and ((known % 1 == 0) & (known.abs() < 1e15)).all():
        return column.astype("Int64").tolist()
    return column.tolist()
