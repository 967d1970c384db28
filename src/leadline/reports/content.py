"""What a report is made of: sections of figures and tables."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure


class Plot(NamedTuple):
    title: str
    caption: str
    draw: Callable[[], Figure]


class ReportTable(NamedTuple):
    title: str
    caption: str
    frame: pd.DataFrame


@dataclass
class Section:
    """The name of a figure or table is the stem of its files, so it never holds a user's text."""

    title: str
    introduction: str = ""
    plots: dict[str, Plot] = field(default_factory=dict)
    tables: dict[str, ReportTable] = field(default_factory=dict)

    def plot(self, name: str, title: str, caption: str, draw: Callable, *arguments: Any) -> None:
        """Adds a figure, unless the data to draw, which is the first argument, is empty."""
        if len(arguments[0]):
            self.plots[name] = Plot(title, caption, partial(draw, *arguments))

    def table(self, name: str, title: str, caption: str, rows: Any) -> None:
        if len(frame := pd.DataFrame(rows)):
            self.tables[name] = ReportTable(title, caption, frame)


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
