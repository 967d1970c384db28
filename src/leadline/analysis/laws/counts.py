"""Checking a table of discovery counts."""

import numpy as np
import pandas as pd

from leadline.analysis.runs.cells import CELL, GROUP
from leadline.analysis.runs.columns import numbers, refuse_rows, require_columns
from leadline.analysis.runs.groups import difference_labels


def checked_counts(counts: pd.DataFrame) -> pd.DataFrame:
    """The columns that the law needs, with rows that repeat a cell added together."""
    require_columns(counts, [*CELL, "discoveries", "runs"])
    hardness = numbers(counts, "hardness")
    refuse_rows(counts, "hardness", ~np.isfinite(hardness) | (hardness < 0), "a number, 0 or more")
    cells = pd.DataFrame(
        {
            **{name: _texts(counts, name) for name in GROUP},
            "ensemble_size": _whole_numbers(counts, "ensemble_size", least=1),
            "hardness": hardness.astype(int) if (hardness % 1 == 0).all() else hardness,
            "discoveries": _whole_numbers(counts, "discoveries", least=0),
            "runs": _whole_numbers(counts, "runs", least=0),
        }
    )
    too_many = (cells["discoveries"] > cells["runs"]).to_numpy()
    refuse_rows(counts, "discoveries", too_many, "at most that row's runs")
    if "group" not in counts:
        cells["group"] = difference_labels(cells, ["env"], within=["agent"])
    return cells.groupby([*GROUP, *CELL], sort=False).sum().reset_index()


def _whole_numbers(counts: pd.DataFrame, column: str, least: int) -> np.ndarray:
    values = numbers(counts, column)
    good = (values >= least) & (values < 2**53) & (values == np.floor(values))
    refuse_rows(counts, column, ~good, f"a whole number, {least} or more")
    return values.astype(int)


def _texts(counts: pd.DataFrame, column: str) -> np.ndarray:
    if column not in counts:
        return np.full(len(counts), "", dtype=object)
    return counts[column].astype("string").fillna("").to_numpy(dtype=object)
