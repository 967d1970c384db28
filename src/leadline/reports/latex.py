"""Tables as LaTeX that needs only `booktabs`, and fits one column of a two-column paper."""

import unicodedata
from dataclasses import dataclass
from functools import cached_property

from leadline.reports.latex_text import latex_text, text_width
from leadline.reports.tables import INTERVAL, Text

# In points, for type of 8 points. ACL's columns, the narrowest in common use, have 219.
COLUMN, GAP = 216, 8
MOST_LINES = 50
HEADER = "% Needs \\usepackage{booktabs}."


@dataclass(frozen=True)
class _Column:
    """It takes the `full` width unbroken, and `least` if its text is wrapped."""

    heading: str
    cells: list[str]
    numeric: bool

    @cached_property
    def full(self) -> float:
        return max(map(text_width, [self.heading, *self.cells]))

    @cached_property
    def least(self) -> float:
        cells = max(map(text_width, self.cells))
        words = [*self.heading.split(), *(word for cell in self.cells for word in cell.split())]
        if self.numeric:
            return max(cells, *map(text_width, words))
        return min(max(min(cells, 60), *map(text_width, words)), 90)


def latex_table(text: Text) -> str:
    """One `tabular` if that fits. Otherwise several, one below the other, which a page may part.

    A table that is too wide first moves its constant columns to a line above it, and is then split
    into parts that each repeat the columns which name the rows.
    """
    columns = [
        _Column(heading, list(cells), numeric)
        for heading, cells, numeric in zip(
            text.header, zip(*text.rows, strict=True), text.numeric, strict=True
        )
    ]
    lines = [HEADER, r"\begingroup\fontsize{8}{9.5}\selectfont\setlength{\tabcolsep}{4pt}"]
    if not _fits(columns):
        pairs = _with_intervals(columns)
        constant = [pair[0] for pair in pairs if len(pair) == 1 and len(set(pair[0].cells)) == 1]
        constant = [own for own in constant if len(text.rows) > 1 or not own.numeric]
        if 0 < len(constant) < len(columns):
            facts = " ".join(f"{own.heading}: {own.cells[0].rstrip('.')}." for own in constant)
            lines.append(rf"\noindent{_wrapped(facts, COLUMN)}\par\smallskip")
            columns = [own for own in columns if own not in constant]
    tabulars = [tabular for part in _parts(columns) for tabular in _tabulars(part)]
    return "\n".join([*lines, "\\par\\medskip\n".join(tabulars), r"\par\endgroup", ""])


def _fits(columns: list[_Column]) -> bool:
    return sum(own.least + GAP for own in columns) - GAP <= COLUMN


def _with_intervals(columns: list[_Column]) -> list[list[_Column]]:
    """An interval stays beside its estimate."""
    groups: list[list[_Column]] = []
    for own in columns:
        if own.heading == INTERVAL and groups and _fits([*groups[-1], own]):
            groups[-1].append(own)
        else:
            groups.append([own])
    return groups


def _parts(columns: list[_Column]) -> list[list[_Column]]:
    if _fits(columns):
        return [columns]
    count = len(columns[0].cells)
    naming = (
        n
        for n in range(len(columns))
        if len({*zip(*(own.cells for own in columns[:n]), strict=True)}) == count
    )
    keys = columns[: next(naming, len(columns))] if count > 1 else []
    groups = _with_intervals(columns[len(keys) :])
    if not groups or not all(_fits([*keys, *group]) for group in groups):
        keys = [_Column("Row", [str(row + 1) for row in range(count)], True)]
        groups = _with_intervals(columns)
    parts = [keys]
    for group in groups:
        if parts[-1] is not keys and not _fits([*parts[-1], *group]):
            parts.append(keys)
        parts[-1] = [*parts[-1], *group]
    return parts


def _tabulars(columns: list[_Column]) -> list[str]:
    """Spare width goes to the columns of text first, and then to the headings."""
    widths = [own.least for own in columns]
    for numeric in (False, True):
        spare = max(0, COLUMN + GAP - sum(widths) - GAP * len(columns))
        wanted = [(own.full - own.least) * (own.numeric == numeric) for own in columns]
        share = min(1, spare / (sum(wanted) or 1))
        widths = [width + share * more for width, more in zip(widths, wanted, strict=True)]

    def line(cells: tuple[str, ...], anchor: str) -> str:
        texts = [
            latex_text(cell)
            if text_width(cell) <= width + 0.01
            else _wrapped(cell, width, anchor, own.numeric)
            for cell, width, own in zip(cells, widths, columns, strict=True)
        ]
        return " & ".join(texts) + r" \\"

    pages: list[list[str]] = [[]]
    used = 0.0
    for cells in zip(*(own.cells for own in columns), strict=True):
        height = max(
            1 + 1.4 * text_width(cell) // width * (text_width(cell) > width)
            for cell, width in zip(cells, widths, strict=True)
        )
        if used and used + height > MOST_LINES:
            pages, used = [*pages, []], 0
        pages[-1].append(line(cells, "t"))
        used += height
    alignment = "".join("r" if own.numeric else "l" for own in columns)
    header = line(tuple(own.heading for own in columns), "b")
    top = [
        rf"\noindent\begin{{tabular}}{{@{{}}{alignment}@{{}}}}",
        r"\toprule",
        header,
        r"\midrule",
    ]
    return ["\n".join([*top, *rows, r"\bottomrule", r"\end{tabular}"]) for rows in pages]


def _wrapped(text: str, width: float, anchor: str = "t", right: bool = False) -> str:
    """A paragraph, in which a word that is wider than it may break anywhere."""
    words = [
        latex_text(word)
        if text_width(word) <= width
        else r"\allowbreak{}".join(map(latex_text, word))
        for word in unicodedata.normalize("NFC", text).split()
    ]
    ragged = r"\raggedleft" if right else r"\raggedright"
    return rf"\parbox[{anchor}]{{{width:.1f}pt}}{{{ragged}\strut {' '.join(words)}\strut}}"
