"""Writing tables as CSV and LaTeX, so that text stays text in whatever opens them."""

import re
import unicodedata
from pathlib import Path
from typing import Any

import pandas as pd

# A spreadsheet runs a cell that starts with one of these, even after spaces.
FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")

LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # Bare, these would be read as options to the line break before them.
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "ψ": r"$\psi$",
        "²": r"$^2$",
        "−": "$-$",
        "–": "--",
    }
)
LONGEST_FLOAT = 40


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Writes UTF-8 CSV, with an apostrophe before any text that a spreadsheet would run."""
    safe = frame.copy(deep=False)
    for position, (_, column) in enumerate(frame.items()):
        if not pd.api.types.is_numeric_dtype(column):
            safe.isetitem(position, pd.Series(map(_defused, column), column.index, dtype=object))
    header = [_defused(str(name)) for name in frame.columns]
    safe.to_csv(path, index=False, header=header, encoding="utf-8", lineterminator="\r\n")


def latex_text(text: str) -> str:
    printable = "".join(" " if unicodedata.category(c) == "Cc" else c for c in text)
    return printable.translate(LATEX)


def latex_table(header: list[str], rows: list[list[str]], numeric: list[bool]) -> str:
    """A `booktabs` table of plain texts, as a `longtable` if it would not fit a page."""

    def line(cells: list[str]) -> str:
        return " & ".join(map(latex_text, cells)) + r" \\"

    kind = "longtable" if len(rows) > LONGEST_FLOAT else "tabular"
    alignment = "".join("r" if right else "l" for right in numeric)
    body = [r"\toprule", line(header), r"\midrule", *map(line, rows), r"\bottomrule"]
    return "\n".join([rf"\begin{{{kind}}}{{{alignment}}}", *body, rf"\end{{{kind}}}", ""])


def _defused(value: Any) -> Any:
    runs = isinstance(value, str) and FORMULA.match(value) and not NUMBER.fullmatch(value)
    return "'" + value if runs else value
