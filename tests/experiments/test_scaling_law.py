import importlib

import pytest
from analysis.simulated import curves_of, scaling_rows, table
from support import ROOT

import leadline

BASE = {
    "preset": "scaling-study",
    "until_discovery": True,
    "agent.learning_rate": 2e-4,
    "agent.scale_learning_rate": True,
    "agent.replay_capacity": 10_000,
    "agent.prior_scale": 3.0,
}


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "experiments")
    return importlib.import_module("scaling_law_tables")


def test_each_study_gets_just_its_own_complete_cells(script):
    def cell(depth, seeds, **changes):
        return scaling_rows(0.9, (4,), (depth,), seeds, **BASE | changes)

    whole, unfinished = cell(12, 32), cell(16, 32)
    unfinished[20] |= {"status": "missing", "discovered": False}
    swept = cell(12, 16, **{"agent.prior_scale": 5.0})
    doubly_changed = cell(12, 16, **{"agent.prior_scale": 5.0, "agent.learning_rate": 1e-3})
    runs = table(whole + unfinished + swept + doubly_changed)
    tables = script.condense(runs, curves_of(runs))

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


def test_the_study_of_shared_seeds_keeps_each_run_of_its_whole_cells(script):
    whole, short = (
        scaling_rows(0.8, (2,), (n,), seeds, **BASE) for n, seeds in [(5, 128), (6, 32)]
    )
    runs = table(whole + short)
    kept = script.condense(runs, curves_of(runs))["seeds"].sort_values("seed")
    assert kept.to_numpy().tolist() == [[5, row["seed"], row["discovered"]] for row in whole]


def test_new_tables_replace_their_own_cells_and_keep_the_rest(script, tmp_path):
    def counts(depths, seeds):
        runs = table(scaling_rows(0.9, (4,), depths, seeds, **BASE))
        return script.condense(runs, curves_of(runs), seeds)["counts"].query("study == 'main'")

    counts((12, 14), 4).to_csv(script.table_path(tmp_path, "counts"), index=False)
    old = script.read_table(tmp_path, "counts")
    both = script.merged(old, counts((14, 16), 6), script.KEYS["counts"])
    assert both[["hardness", "runs"]].to_numpy().tolist() == [[12, 4], [14, 6], [16, 6]]


@pytest.mark.slow
def test_tables_made_in_stages_count_what_one_sweep_finds(script, tmp_path):
    study = {"agent": "prior-dqn", "env": "deep-sea", "preset": "scaling-study"}
    study |= {"until_discovery": True, "grid": {"agent.ensemble_size": [2], "env.size": [3, 4]}}

    for seeds in (2, 3, 3):
        results = leadline.sweep(study | {"seeds": seeds}, out=tmp_path / "store", workers=1)
        script.write_tables([results.store], tmp_path, seeds)

    cells = results.table().groupby(["agent.ensemble_size", "env.size"])
    expected = cells[["discovered", "member_updates"]].sum()
    counts = script.read_table(tmp_path, "counts").query("study == 'main'")
    counts = counts.set_index(["ensemble_size", "hardness"])
    assert counts.index.tolist() == expected.index.tolist()
    assert (counts[["discoveries", "member_updates"]].to_numpy() == expected.to_numpy()).all()
    assert set(counts["runs"]) == {3}
    assert script.read_table(tmp_path, "costs")["runs"].tolist() == [6]
