"""What the text in a cell means: nothing, a number however it is spelt, or a word."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

TEXT = "string[pyarrow]"

_OTHER_MARK = {".": ",", ",": "."}
_MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
# These may be real words, such as the name of a class, so they are gaps only among numbers.
_NO_NUMBER = ("na", "n/a", "n.a.", "nan", "null", "none", "-", "--", "?", ".")
# Not Unicode's compatibility form, which would also turn 10² into 102.
_PLAIN = {
    **{code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)},
    **str.maketrans("\u00a0\u202f\u2009\u3000‘’“”−–—", "    ''\"\"---", "\u200b\ufeff"),
}
# Each pair is a way of dressing a number, and the plain form.
_DRESSINGS = (
    (r'^="(.*)"$|^\'(.*)$', r"\1\2"),
    (" ?[$€£¥₹] ?", ""),
    (r"^\((.*)\)$|^([\d.,]+)-$", r"-\1\2"),
    (" ?%$", "e-2"),
)


class Reading(NamedTuple):
    """A column as numbers, with NaN where a cell is none. `unsure` cells could be either of two."""

    values: np.ndarray
    unsure: np.ndarray


def name_key(name: str) -> str:
    """What is left of a column's name without case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-]+", "", name).casefold()


def spell(number: float) -> str:
    """One spelling for each number, so that 1 and 1.0 name the same class."""
    return repr(number + 0.0).removesuffix(".0")


def tidy(cells: pd.Series) -> pd.Series:
    """Trims cells, and undoes what keyboards and word processors do to plain characters."""
    cells = cells.fillna("")
    exotic = ~_mask(pc.string_is_ascii(pa.array(cells)))
    if exotic.any():
        codes, distinct = pd.factorize(cells[exotic])
        cells[exotic] = distinct.str.translate(_PLAIN).str.normalize("NFC").array[codes]
    return cells.str.strip()


def words(cells: pd.Series) -> pd.Series:
    """Text with gaps missing. Words that differ in case or a full stop get their commonest form."""
    gaps = cells.isin(_MISSING)
    if (cells == "NA").any() and cells[~gaps].str.fullmatch("[A-Z]{2}").any():
        # Among codes such as EU and US, NA is a place.
        gaps &= cells != "NA"
    cells = cells.mask(gaps)
    forms = cells.value_counts().index
    keys = _word_keys(forms)
    # Spreadsheets save True as TRUE.
    if keys.isin(("true", "false")).all():
        return cells.str.lower().str.removesuffix(".")
    if keys.is_unique:
        return cells
    return cells.map(pd.Series(forms, forms).groupby(keys).transform("first"))


def positions(texts: np.ndarray, known: Sequence[str]) -> np.ndarray:
    """Where each text is among `known`, in any of its forms, and -1 where it is not."""
    codes, forms = pd.factorize(texts)
    places = {key: i for i, key in enumerate(_word_keys(pd.Index(known, TEXT)))}
    found = [places.get(key, -1) for key in _word_keys(pd.Index(forms, TEXT))]
    return np.array([*found, -1])[codes]


def _word_keys(forms: pd.Index) -> pd.Index:
    keys = forms.str.lower().str.removesuffix(".")
    # In short codes, such as a and A, case carries meaning.
    return keys.where(keys.str.len() > 2, forms)


def holds_no_number(cells: pd.Series) -> np.ndarray:
    """Which cells say that there is no number, as opposed to holding a bad one."""
    codes, forms = pd.factorize(cells)
    return (forms.isin(_MISSING) | forms.str.lower().isin(_NO_NUMBER))[codes]


def read_numbers(columns: Mapping[str, pd.Series], delimiter: str) -> dict[str, Reading]:
    """Reads each column with the decimal mark that its own cells prove, or else the others'.

    Where nothing proves one, the delimiter's custom decides. Against that custom, and in
    tab-separated text, which has none for commas, a cell such as 1,234 is `unsure`.
    """
    point = {name: _read(cells, ".") for name, cells in columns.items()}
    commas = {n for n, cells in columns.items() if cells.str.contains(",", regex=False).any()}
    if not commas and delimiter != ";":
        return {name: Reading(v, np.zeros(len(v), bool)) for name, v in point.items()}
    comma = {name: _read(cells, ",") for name, cells in columns.items()}
    votes = {name: _votes_for_comma(columns[name], point[name], comma[name]) for name in columns}
    proven = {vote > 0 for vote in votes.values() if vote}
    if delimiter == "," and False in proven:
        # Beside decimal points, a quoted "64,64" is a list and no number.
        votes = dict.fromkeys(votes, -1)
    readings = {}
    for name in columns:
        vote = votes[name] or (sum(votes.values()) if len(proven) == 1 else 0)
        use_comma = vote > 0 if vote else delimiter == ";"
        customary = delimiter == "," or (name in commas) == (delimiter == ";")
        differ = point[name] != comma[name]
        differ &= ~np.isnan(point[name]) & ~np.isnan(comma[name])
        readings[name] = Reading(
            comma[name] if use_comma else point[name], differ & (not vote and not customary)
        )
    return readings


def _votes_for_comma(cells: pd.Series, point: np.ndarray, comma: np.ndarray) -> int:
    numbers = np.count_nonzero(~np.isnan(point) | ~np.isnan(comma))
    if 2 * numbers <= (cells != "").sum():
        return 0
    return int(np.isnan(point).sum() - np.isnan(comma).sum())


def _read(cells: pd.Series, mark: str) -> np.ndarray:
    """The numbers that cells spell with this decimal mark, and NaN elsewhere."""
    text, other = pa.array(cells), _OTHER_MARK[mark]
    # Most columns of numbers need no patterns, which are slow. A long cast also fails slowly.
    with contextlib.suppress(pa.ArrowInvalid):
        _cast_all(text[:100], mark)
        return _cast_all(text, mark)
    values, foreign = np.full(len(text), np.nan), _mask(pc.match_substring(text, other))
    if foreign.any():
        # Most of these have the other decimal mark, where it cannot be grouping thousands.
        decimal = rf"^[-+]?\d*[{other}](\d?\d?|\d{{4,}})$"
        foreign &= _mask(pc.match_substring_regex(text, decimal))
    codes, distinct = pd.factorize(cells[~foreign])
    values[~foreign] = _read_each(pa.array(distinct), mark)[codes]
    return values


def _read_each(text: pa.Array, mark: str) -> np.ndarray:
    decimals = rf"(\d+[{mark}]?\d*|[{mark}]\d+)([eE][-+]?\d+)?|(?i:inf|infinity)"
    values = _cast(text, pc.match_substring_regex(text, f"^[-+]?({decimals})$"), mark)
    rest = np.isnan(values)
    values[rest] = _read_dressed(text.filter(rest), mark)
    return values


def _read_dressed(text: pa.Array, mark: str) -> np.ndarray:
    for pattern, replacement in _DRESSINGS:
        text = pc.replace_substring_regex(text, pattern, replacement)
    group = f"[{_OTHER_MARK[mark]} ']"
    whole = rf"\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}"
    valid = pc.match_substring_regex(
        text, rf"^[-+]?(({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"
    )
    return _cast(pc.replace_substring_regex(text, group, ""), valid, mark)


def _cast_all(text: pa.Array, mark: str) -> np.ndarray:
    """Raises `ArrowInvalid` unless every cell is a plain number or a gap."""
    if mark != "." and pc.any(pc.match_substring(text, ".")).as_py():
        raise pa.ArrowInvalid("A point is no part of a plain number with a decimal comma.")
    return _cast(text, pc.invert(pc.is_in(text, pa.array(_MISSING, text.type))), mark)


def _mask(flags: pa.Array) -> np.ndarray:
    return flags.to_numpy(zero_copy_only=False)


def _cast(text: pa.Array, valid: pa.Array, mark: str) -> np.ndarray:
    text = pc.if_else(valid, text, None)
    if mark != ".":
        text = pc.replace_substring(text, mark, ".")
    return np.array(pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False))
