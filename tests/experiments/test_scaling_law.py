import importlib

import pytest
from analysis.simulated import curves_of, scaling_rows, table
from support import ROOT

BASE = {
    "preset": "scaling-study",
    "until_discovery": True,
    "agent.learning_rate": 2e-4,
    "agent.scale_learning_rate": True,
    "agent.replay_capacity": 10_000,
    "agent.prior_scale": 3.0,
}


@pytest.fixture
def condense(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "experiments")
    return importlib.import_module("scaling_law_tables").condense


def test_each_study_gets_just_its_own_complete_cells(condense):
    def cell(depth, seeds, **changes):
        return scaling_rows(0.9, (4,), (depth,), seeds, **BASE | changes)

    whole, unfinished = cell(12, 32), cell(16, 32)
    unfinished[20] |= {"status": "missing", "discovered": False}
    swept = cell(12, 16, **{"agent.prior_scale": 5.0})
    doubly_changed = cell(12, 16, **{"agent.prior_scale": 5.0, "agent.learning_rate": 1e-3})
    runs = table(whole + unfinished + swept + doubly_changed)
    tables = condense(runs, curves_of(runs))

    def found(rows):
        return sum(row["discovered"] for row in rows)

    counts = tables["counts"].query("study in ['main', 'sweep-prior-scale']")
    assert counts[["study", "value", "hardness", "discoveries", "runs"]].to_numpy().tolist() == [
        ["main", "", 12, found(whole), 32],
        ["sweep-prior-scale", "3", 12, found(whole[:16]), 16],
        ["sweep-prior-scale", "3", 16, found(unfinished[:16]), 16],
        ["sweep-prior-scale", "5", 12, found(swept), 16],
    ]
    assert tables["costs"]["member_updates"].sum() == 1000 * (len(runs) - 1)
