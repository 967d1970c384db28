import csv

import numpy as np
import pandas as pd
import pytest
from analysis.simulated import scaling_rows, table

import leadline
from leadline.reports.export import csv_bytes


def written(frame, folder):
    (folder / "table.csv").write_bytes(csv_bytes(frame))
    with (folder / "table.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+1", "@SUM(A1)", " =1", "\t=1", "\r=1"])
@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_a_formula_stays_text_in_a_cell_and_in_a_heading(text, dtype, tmp_path):
    frame = pd.DataFrame({text: pd.Series([text], dtype=dtype)})
    assert written(frame, tmp_path) == [["'" + text], ["'" + text]]
    assert frame[text][0] == text


def test_numbers_and_ordinary_text_are_unchanged(tmp_path):
    frame = pd.DataFrame(
        {
            "float": [-0.1 - 0.2, np.nan],
            "whole": pd.array([-3, None], dtype="Int64"),
            "mixed": [-2.5, 'a "b",\r=c ψ'],
            "text": ["-1e-3", None],
        }
    )
    assert written(frame, tmp_path)[1:] == [
        ["-0.30000000000000004", "-3", "-2.5", "-1e-3"],
        ["", "", 'a "b",\r=c ψ', ""],
    ]


def test_widths_come_back_from_an_export_as_lists(tmp_path):
    widths = ["64,64", "128,128", "256,256"]
    rows = [scaling_rows(0.8, (2,), (4, 8), 1, **{"agent.hidden_sizes": w}) for w in widths]
    (tmp_path / "runs.csv").write_bytes(csv_bytes(table([row for own in rows for row in own])))

    groups = {fit.group for fit in leadline.fit(tmp_path / "runs.csv")}

    assert groups == {f"agent.hidden_sizes={w}" for w in widths}
