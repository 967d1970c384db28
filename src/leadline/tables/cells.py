"""What the text in a cell means: nothing, a number however it is spelt, or a word."""

import contextlib
import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

TEXT = "string[pyarrow]"
PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
# These may be real words, such as the name of a class, so they are gaps only among numbers.
NO_NUMBER = ("na", "n/a", "n.a.", "nan", "null", "none", "-", "--", "?", ".")
# Not Unicode's compatibility form, which would also turn 10² into 102.
PLAIN = {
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


def name_key(name: str) -> str:
    """What is left of a column's name without case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-]+", "", name).casefold()


def spell(number: float) -> str:
    """One spelling for each number, so that 1 and 1.0 name the same class."""
    return repr(number + 0.0).removesuffix(".0")


def tidy(cells: pd.Series) -> pd.Series:
    """Trims cells, and undoes what keyboards and word processors do to plain characters."""
    cells = cells.fillna("")
    exotic = cells.str.contains(r"[^\x00-\x7f]")
    if exotic.any():
        cells[exotic] = cells[exotic].str.translate(PLAIN).str.normalize("NFC")
    return cells.str.strip()


def words(cells: pd.Series) -> pd.Series:
    """Text with gaps missing. Words that differ in case or a full stop get their commonest form."""
    gaps = cells.isin(MISSING)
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
    return (cells.isin(MISSING) | cells.str.lower().isin(NO_NUMBER)).to_numpy(bool)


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


def _undressed(cells: pd.Series) -> pd.Series:
    """Without the currency signs, per cent signs and brackets that spreadsheets put on numbers."""
    if cells.str.contains(r"[='$€£¥₹(%]|-$").any():
        for pattern, replacement in _DRESSINGS:
            cells = cells.str.replace(pattern, replacement, regex=True)
    return cells


def _read(cells: pd.Series, mark: str) -> np.ndarray:
    """The numbers that cells spell with this decimal mark, and NaN elsewhere."""
    # Most columns of numbers need no patterns, which are slow. A long cast also fails slowly.
    with contextlib.suppress(ValueError):
        if mark == "." and len(_cast(cells[:100])):
            return _cast(cells)
    codes, distinct = pd.factorize(cells)
    cells = _undressed(pd.Series(distinct))
    group = "[, ']" if mark == "." else "[. ']"
    whole = rf"\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}"
    number = rf"[-+]?((({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?|(?i:inf|infinity))"
    digits = cells.where(cells.str.fullmatch(number)).str.replace(group, "", regex=True)
    return np.append(_cast(digits.str.replace(mark, ".")), np.nan)[codes]


def _cast(cells: pd.Series) -> np.ndarray:
    return cells.mask(cells == "").astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
