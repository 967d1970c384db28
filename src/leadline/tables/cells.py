"""What a cell means: nothing, a number however it is spelt, or a word.

The rules for words take one value, and a column applies them to its distinct values. The rules for
numbers take a column, and a lone value is a column of one.
"""

import contextlib
import datetime
import decimal
import functools
import math
import numbers
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

TEXT = "string[pyarrow]"
PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
MISSING = {"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"}
# The rest of these may be real words, such as the name of a class, so are gaps only among numbers.
NO_NUMBER = {*map(str.lower, MISSING), "n.a.", "none", "-", "--", "?", "."}
# Not Unicode's compatibility form, which would also turn 10² into 102.
_PLAIN = {
    **{code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)},
    **str.maketrans("\u00a0\u202f\u2009\u3000‘’“”−–—", "    ''\"\"---", "\u200b\ufeff"),
}
# The apostrophe that stops a spreadsheet from running a cell, which our CSV files have.
_DEFUSED = re.compile(r"^'(?=[=+\-@])")
_CODE = re.compile(r"\S*\d[A-Za-z]\S*")
_ID_NAME = re.compile(r"(^|[\s_.-])(?i:id)$|[a-z]I[dD]$")
# The quotes, currency signs, brackets and per cent signs that spreadsheets put on numbers.
_DRESSINGS = (
    (r'^="(.*)"$|^\'(.*)$', r"\1\2"),
    (" ?[$€£¥₹] ?", ""),
    (r"^\((.*)\)$|^([\d.,]+)-$", r"-\1\2"),
    (" ?%$", "e-2"),
)


def name_key(name: str) -> str:
    """What is left of a column's name without case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-]+", "", name).casefold()


def spell(number: float) -> str:
    """One spelling for each number, so that 1 and 1.0 name the same class."""
    return repr(number + 0.0).removesuffix(".0")


def is_gap(value: Any) -> bool:
    return pd.api.types.is_scalar(value) and bool(pd.isna(value))


def tidy(text: str) -> str:
    """Trims text, and undoes what keyboards and word processors do to plain characters."""
    return _DEFUSED.sub("", unicodedata.normalize("NFC", text.translate(_PLAIN)).strip())


def tidy_column(cells: pd.Series) -> pd.Series:
    cells = cells.fillna("").str.strip()
    exotic = cells.str.contains(r"[^\x00-\x7f]|^'")
    return cells.mask(exotic, cells[exotic].map(tidy)) if exotic.any() else cells


@functools.lru_cache(maxsize=4096, typed=True)
def _spelling(value: Any) -> str:
    text = tidy(value) if isinstance(value, str) else str(value).removesuffix(".0")
    key = text.lower().removesuffix(".")
    return key if len(key) > 2 and not _CODE.fullmatch(text) else text


def spelling(value: Any) -> str:
    """One form for `Cat` and `cat.`. Digits stay as typed, as do codes such as `a` or `x9Kq`."""
    if not pd.api.types.is_scalar(value):
        raise ValueError(value)
    return _spelling(value)


def loose_spelling(value: Any) -> str:
    """One form for `007` and 7.0 too. It finds a name that another program took for a number."""
    text = spelling(value)
    # A float holds 15 digits, and a longer number is a code.
    if len(text) <= 15 and PLAIN_NUMBER.fullmatch(text):
        return spell(float(text))
    return text.lower() if len(text) > 2 else text


def names_ids(name: str) -> bool:
    """Whether a column's name is like `id`, `item_id` or `userId`."""
    return bool(_ID_NAME.search(name))


def word(value: Any) -> str | None:
    """Its `spelling`, or None for a gap. NA is a word, since it may be a place."""
    gap = value.strip() in MISSING and value != "NA" if isinstance(value, str) else is_gap(value)
    return None if gap else spelling(value)


def words(cells: pd.Series) -> pd.Series:
    """Text with gaps missing, and each word in its commonest form."""
    gaps = cells.isin(MISSING)
    if (cells == "NA").any() and cells[~gaps].str.fullmatch("[A-Z]{2}").any():
        # Among codes such as EU and US, NA is a place.
        gaps &= cells != "NA"
    forms = cells[~gaps].value_counts().index.to_series()
    keys = forms.map(spelling)
    # Spreadsheets save True as TRUE.
    truths = keys.isin(("true", "false")).all()
    return cells.map(keys if truths else forms.groupby(keys).transform("first"))


def positions(texts: np.ndarray, known: Sequence[str]) -> np.ndarray:
    """Where each text is among `known`, or -1. A name that none spells may be matched loosely."""
    codes, forms = pd.factorize(texts)
    places = {spelling(text): place for place, text in enumerate(known)}
    spelt = {places.get(spelling(form)) for form in forms}
    spare = {loose_spelling(text): at for at, text in enumerate(known) if at not in spelt}
    found = [places.get(spelling(form), spare.get(loose_spelling(form), -1)) for form in forms]
    return np.array([*found, -1])[codes]


def holds_no_number(cells: pd.Series) -> np.ndarray:
    """Which cells say that there is no number, as opposed to holding a bad one."""
    return cells.str.lower().isin(NO_NUMBER).to_numpy(bool)


def number(value: Any) -> float:
    """NaN for a gap. Truth is 1, and a duration is in seconds. Raises `ValueError` otherwise."""
    if isinstance(value, str):
        return _number_in(tidy(value).lower())
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return pd.Timedelta(value).total_seconds()
    if isinstance(value, numbers.Real | decimal.Decimal | np.bool_):
        return math.inf if isinstance(value, int) and abs(value) > 1e308 else float(value)
    if is_gap(value):
        return math.nan
    raise ValueError(value)


@functools.lru_cache(maxsize=4096)
def _number_in(text: str) -> float:
    if text in ("true", "false"):
        return float(text == "true")
    if PLAIN_NUMBER.fullmatch(text):
        return float(text)
    (found,) = read_numbers({"": pd.Series([text], dtype=TEXT)}, ",")[0][""]
    if math.isnan(found) and text not in NO_NUMBER:
        raise ValueError(text)
    return float(found)


def read_numbers(
    columns: Mapping[str, pd.Series], delimiter: str
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Each column's numbers, with NaN for other cells, and the cells that could be either of two.

    A column's own cells prove its decimal mark, or else the others' do, or else the delimiter's
    custom decides. Against that custom, and in tab-separated text, 1,234 could be either.
    """
    point = {name: _read(cells, ".") for name, cells in columns.items()}
    commas = {n for n, cells in columns.items() if cells.str.contains(",", regex=False).any()}
    if not commas and delimiter != ";":
        return point, {}
    comma = {name: _read(cells, ",") for name, cells in columns.items()}
    votes = {name: _votes_for_comma(columns[name], point[name], comma[name]) for name in columns}
    proven = {vote > 0 for vote in votes.values() if vote}
    if delimiter == "," and False in proven:
        # Beside decimal points, a quoted "64,64" is a list and no number.
        return point, {}
    values, unsure = {}, {}
    for name in columns:
        vote = votes[name] or (sum(votes.values()) if len(proven) == 1 else 0)
        values[name] = comma[name] if (vote > 0 if vote else delimiter == ";") else point[name]
        if not vote and delimiter != "," and (name in commas) != (delimiter == ";"):
            unsure[name] = (point[name] < comma[name]) | (point[name] > comma[name])
    return values, unsure


def _votes_for_comma(cells: pd.Series, point: np.ndarray, comma: np.ndarray) -> int:
    numbers = np.count_nonzero(~np.isnan(point) | ~np.isnan(comma))
    if 2 * numbers <= (cells != "").sum():
        return 0
    return int(np.isnan(point).sum() - np.isnan(comma).sum())


def _read(cells: pd.Series, mark: str) -> np.ndarray:
    """The numbers that cells spell with this decimal mark, and NaN elsewhere."""
    # Most columns of numbers need no patterns, which are slow. A long cast also fails slowly.
    with contextlib.suppress(ValueError):
        if mark == "." and len(_cast(cells[:100])):
            return _cast(cells)
    codes, distinct = pd.factorize(cells)
    cells = pd.Series(distinct)
    for pattern, plain in _DRESSINGS if cells.str.contains(r"[='$€£¥₹(%]|-$").any() else ():
        cells = cells.str.replace(pattern, plain, regex=True)
    group = "[, ']" if mark == "." else "[. ']"
    whole = rf"\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}"
    number = rf"[-+]?((({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?|(?i:inf|infinity))"
    digits = cells.where(cells.str.fullmatch(number)).str.replace(group, "", regex=True)
    return np.append(_cast(digits.str.replace(mark, ".")), np.nan)[codes]


def _cast(cells: pd.Series) -> np.ndarray:
    return cells.mask(cells == "").astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
