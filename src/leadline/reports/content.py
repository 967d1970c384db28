"""What a report is made of: sections of findings, figures and tables."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from leadline.analysis.stats.intervals import Interval


@dataclass(frozen=True)
class Plot:
    """`name` is the stem of its files, so it never holds a user's text.

    A `folded` figure starts closed in the page.
    """

    name: str
    title: str
    caption: str
    draw: Callable[[], Figure]
    folded: bool = False


@dataclass(frozen=True)
class Table:
    """`name` is the stem of its files. A `folded` table starts closed in the page."""

    name: str
    title: str
    caption: str
    frame: pd.DataFrame
    folded: bool = False


@dataclass(frozen=True)
class Section:
    """`omitted` names each figure that the data could not fill, and says why."""

    title: str
    findings: list[str] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    omitted: list[str] = field(default_factory=list)


def number(value: Any, digits: int = 3) -> str:
    """A value for people to read, and a dash for one that is undefined."""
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
    if interval is None or pd.isna(interval[0]):
        return number(value)
    return f"{number(value)} (95% interval {number(interval[0])} to {number(interval[1])})"


def listed(texts: Iterable[str], most: int | None = None) -> str:
    """Such as "a, b and c", or beyond the `most` to name, "a, b and 3 more"."""
    names = list(texts)
    if most and len(names) > most:
        names[most:] = [f"{len(names) - most:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def showing(shown: int, total: int, nouns: str) -> str:
    """The end of a caption whose figure leaves some things out."""
    return f" Showing {shown:,} of {total:,} {nouns}." if shown < total else ""


def fields(result: Any, *names: str, **renamed: str) -> dict[str, Any]:
    """Some of a result's fields as a table's columns, with the ends of each one's interval."""
    row = {}
    for column, name in [*zip(names, names, strict=True), *renamed.items()]:
        row[column] = getattr(result, name)
        if hasattr(result, f"{name}_interval"):
            ends = getattr(result, f"{name}_interval") or (np.nan, np.nan)
            row[f"{column}_low"], row[f"{column}_high"] = ends
    return row
