"""Which runs may be pooled, and the names of what sets the others apart."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from leadline.analysis.runs.table import RELEASE
from leadline.records.columns import setting_columns

# Besides its settings, these decide what a run computes.
CONDITIONS = ["episodes", "steps", "engine", "env_checksum", "agent_checksum", "behaviour", RELEASE]


def identity_columns(runs: pd.DataFrame) -> list[str]:
    """The columns in which two runs of one agent and environment must agree to be pooled."""
    return [*setting_columns(runs), *(name for name in CONDITIONS if name in runs)]


def group_ids(frame: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """Numbers the distinct rows of `columns` from 0, as they appear. Empty is a value too."""
    if not columns:
        return np.zeros(len(frame), dtype=np.int64)
    return frame.groupby(list(columns), dropna=False, sort=False, observed=True).ngroup().to_numpy()


def varying(frame: pd.DataFrame, columns: Sequence[str]) -> list[str]:
    return [name for name in columns if frame[name].nunique(dropna=False) > 1]


def numbers(column: pd.Series) -> pd.Series:
    """Floats, with NaN for whatever is not a number."""
    return pd.to_numeric(column, errors="coerce").astype(float)


def value_text(value: Any, digits: int = 4) -> str:
    """A setting's value as a person would type it."""
    if isinstance(value, bool | np.bool_):
        return str(bool(value)).lower()
    if pd.isna(value) or value == "":
        return "unset"
    if isinstance(value, float | np.floating):
        whole = value.is_integer() and abs(float(value)) < 1e15
        return str(int(value)) if whole else f"{value:.{digits}g}"
    return str(value)


def value_texts(column: pd.Series, digits: int = 4) -> np.ndarray:
    """Each value as text, with as many digits as it takes to tell them apart."""
    codes, values = pd.factorize(column, use_na_sentinel=False)
    for precision in (digits, 8, 17):
        texts = [value_text(value, precision) for value in values]
        if len(set(texts)) == len(texts):
            break
    return np.array(texts, dtype=object)[codes]


def join_labels(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.where((first != "") & (second != ""), first + ", " + second, first + second)


def difference_labels(
    frame: pd.DataFrame, columns: Sequence[str], within: Sequence[str]
) -> np.ndarray:
    """For each row, `name=value` for the `columns` that vary among rows with the same `within`."""
    labels = np.full(len(frame), "", dtype=object)
    for rows in row_groups(frame, within):
        peers = frame.iloc[rows]
        for name in varying(peers, columns):
            unset = peers[name].isna() | peers[name].isin([""])
            pairs = np.where(unset, "", f"{name}=" + value_texts(_shortened(peers[name])))
            labels[rows] = join_labels(labels[rows], pairs)
    return labels


def _shortened(column: pd.Series) -> pd.Series:
    """The start of each checksum, if that tells them apart."""
    if not str(column.name).endswith("checksum"):
        return column
    return short if (short := column.str[:8]).nunique() == column.nunique() else column


def row_groups(frame: pd.DataFrame, columns: Sequence[str]) -> list[np.ndarray]:
    """The row positions of each group, in order of first appearance."""
    if frame.empty:
        return []
    ids = group_ids(frame, columns)
    return np.split(np.argsort(ids, kind="stable"), np.cumsum(np.bincount(ids))[:-1])


def in_order(frame: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Sorted by `columns`, even where one mixes numbers with text."""

    def key(column: pd.Series) -> pd.Series:
        return column.astype(str) if column.dtype == object else column

    return frame.sort_values(list(columns), key=key, kind="stable") if columns else frame


def ordered_groups(frame: pd.DataFrame, columns: Sequence[str]) -> tuple[pd.DataFrame, np.ndarray]:
    """A row for each distinct value of `columns`, in order, and which of them each row matches."""
    ids = group_ids(frame, columns)
    groups = in_order(frame.assign(number=ids).drop_duplicates("number"), columns)
    return groups, np.argsort(groups.pop("number").to_numpy())[ids]


def natural_key(label: str) -> list:
    """A sort key under which `size=2` comes before `size=10`."""
    parts = re.split(r"(\d+(?:\.\d+)?(?:e[-+]\d+)?)", label)
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]
