"""Finding the table in delimited text: its delimiter, its header, and which rows hold data."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Sequence

import pandas as pd

from leadline.errors import InputError
from leadline.tables import limits
from leadline.tables.cells import TEXT, tidy_column
from leadline.tables.header import NUMBER, FirstRow, classify, no_header, same_names, with_names
from leadline.tables.table import Table

# In order of preference. Commas come last, since they also occur in numbers and prose.
_DELIMITERS = "\t;|,"
_SAMPLE_ROWS = 500
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_COMMENT = re.compile(r"^#[ #].*", re.MULTILINE)
_FENCE = re.compile(r"\A```\w*$|^```\s*\Z", re.MULTILINE)
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def read_delimited(source: str, text: str, names: Sequence[str], option: str) -> Table:
    """`names` stand in for a header, and `option` is how the user gives them."""
    text = _FENCE.sub("", text) if "```" in text else text
    if declared := _DECLARATION.match(text):
        delimiter, text = declared[1], text[declared.end() - 1 :]
    else:
        delimiter = _delimiter(text)
    grid = _grid(source, text, delimiter)
    grid = grid[grid.ne("").any(axis=1) & ~_is_comment(grid)]
    if grid.empty:
        raise InputError(f"{source} is empty. It needs a header row and rows of data.")
    at = _header_position(grid.head(_SAMPLE_ROWS))
    header, body = grid.iloc[at], grid.iloc[at + 1 :]
    if names and not same_names(header, names):
        cells = with_names(source, grid, names, option)
        return Table(source, _without_footer(cells), delimiter)
    # Files joined end to end repeat their header. But where every name is also a value in its
    # column, as in `smoker,married`, such a row is data.
    same = body.eq(header)
    repeats = same.all(axis=1)
    repeats &= not same[~repeats].any().all()
    first = FirstRow.NAMES if names else classify(header, body[~repeats])
    doubt = "" if first == FirstRow.NAMES else no_header(header, option)
    if first == FirstRow.DATA:
        raise InputError(f"{source}: {doubt}")
    cells = _without_footer(_without_units(body[~repeats])).set_axis(list(header), axis=1)
    return Table(source, cells, delimiter, doubt)


def _delimiter(text: str) -> str:
    """The mark that splits the most lines, and then the one that splits them most evenly."""
    unquoted = _COMMENT.sub("", re.sub(r'"[^"]*"', "x", text[:1_000_000]))
    lines = unquoted.split("\n")[:_SAMPLE_ROWS]

    def merit(mark: str) -> tuple[int, int]:
        widths = Counter(line.count(mark) for line in lines if mark in line)
        return widths.total(), max(widths.values(), default=0)

    return max(_DELIMITERS, key=merit)


def _grid(source: str, text: str, delimiter: str) -> pd.DataFrame:
    try:
        lines = io.StringIO(text[:1_000_000])
        sample = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        width = max([1, *map(len, itertools.islice(sample, _SAMPLE_ROWS))])
        limits.check_cells(source, text.count("\n"), width)
        grid = pd.read_csv(
            # The leading row, which takes number 0, fixes the width.
            io.BytesIO(f"{delimiter * width}\n{text}".encode()),
            sep=delimiter,
            header=None,
            dtype=TEXT,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except (csv.Error, pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        raise InputError(f"{source}{_explain(str(error), delimiter)}") from None
    return grid.apply(tidy_column)


def _explain(failure: str, delimiter: str) -> str:
    if long := re.search(r"fields in line (\d+)", failure):
        return (
            f", row {int(long[1]) - 1}: there are more cells than the header names. "
            f"Put quotes around values that contain {delimiter!r}."
        )
    if unclosed := re.search(r"inside string starting at row (\d+)", failure):
        return f", row {unclosed[1]}: a quote opens and never closes. Close or remove it."
    return f" cannot be read as a table ({failure.strip()}). Check its quotes and delimiter."


def _is_comment(grid: pd.DataFrame) -> pd.Series:
    """Lines that start with '# ' and do not fill a row, as a header such as '# runs' would."""
    marked = grid[0].str.startswith(("# ", "##")).astype(bool)
    if not marked.any():
        return marked
    filled = (grid != "").sum(axis=1)
    return marked & (filled < filled[filled > 0].median())


def _header_position(top: pd.DataFrame) -> int:
    """The first row that spans the table, unless the next one is a better header."""
    filled = (top != "").to_numpy()
    used = filled[len(filled) // 2 :].mean(axis=0) >= 0.5
    # An index column has no name, so the first column does not count.
    used[used.argmax()] = used.sum() == 1
    spans = filled[:, used].sum(axis=1)
    candidates = [i for i, span in enumerate(spans) if 2 * span >= used.sum()]

    def numbers(position: int) -> int:
        return sum(bool(NUMBER.fullmatch(cell)) for cell in top.iloc[position])

    best = candidates[0] if candidates else 0
    for later in candidates[1:]:
        remark = _COMMENT.match(top.iat[best, 0])
        if numbers(later) or (spans[later] <= spans[best] and not remark):
            break
        best = later
    return best


def _without_units(body: pd.DataFrame) -> pd.DataFrame:
    """Drops a first row that holds no digits, and has words only above columns of numbers."""
    top = body.head(_SAMPLE_ROWS).iloc[1:]
    if top.empty or body.iloc[0].str.contains(r"\d").any():
        return body
    numeric = top.apply(lambda cells: cells.str.fullmatch(NUMBER.pattern).mean() > 0.5)
    only_units = numeric.any() and (numeric | body.iloc[0].isin(("", "-"))).all()
    return body.iloc[1:] if only_units else body


def _without_footer(body: pd.DataFrame) -> pd.DataFrame:
    """Drops notes that an empty row sets apart from the end of the data, and a row of totals."""
    filled = (body.tail(_SAMPLE_ROWS) != "").sum(axis=1)
    rows = filled.index[filled > 1]
    if len(rows) and rows[-1] + 1 not in body.index:
        body = body.loc[: rows[-1]]
    if len(body) > 1:
        column, first = next((column, cell) for column, cell in body.iloc[-1].items() if cell)
        if _TOTAL.fullmatch(first) and (body[column] == first).sum() == 1:
            others = body.iloc[-1].drop(column)
            # A total sums numbers; a row with other text in it is data that has such a name.
            if not others.str.contains("[A-DF-Za-df-z]").any():
                return body.iloc[:-1]
    return body
