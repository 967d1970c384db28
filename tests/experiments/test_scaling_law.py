import importlib

import pandas as pd
import pytest
from analysis.simulated import curves_of, scaling_rows, table
from support import ROOT

import leadline
from leadline.config.study_file import parse_study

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


def test_extending_the_counts_in_steps_gives_those_of_one_sweep(script, tmp_path, monkeypatch):
    extension = importlib.import_module("scaling_law_extension")
    study = {"agent": "prior-dqn", "env": "deep-sea", "preset": "scaling-study", "episodes": 2000}
    study["frontier"] = {"ensemble_sizes": [1, 3], "hardness": [3, 6, 12, 20], "patience": 1}
    study["until_discovery"] = True
    monkeypatch.setattr(
        extension, "walked_studies", lambda n: {"main": parse_study(study | {"seeds": n})[0]}
    )
    off_the_walk = ["main", "prior-dqn", "", "", 3, 40, 0, 1, 0, 1000, 1.0]
    for name, rows in {"counts": [off_the_walk], "costs": []}.items():
        script.write_table(tmp_path, name, pd.DataFrame(rows, columns=script.COLUMNS[name]))

    for seeds in (2, 5, 5):
        extension.extend_counts(["main"], tmp_path, seeds)

    runs = leadline.sweep(study | {"seeds": 5}, out=tmp_path / "store").table()
    expected = runs.groupby(["agent.ensemble_size", "env.size"])[["discovered", "member_updates"]]
    counts = script.read_table(tmp_path, "counts").set_index(["ensemble_size", "hardness"])
    assert counts.index.tolist() == expected.sum().index.tolist()
    assert (counts[["discoveries", "member_updates"]].to_numpy() == expected.sum().to_numpy()).all()
    assert set(counts["runs"]) == {5} and counts["discoveries"].nunique() > 1
    assert script.read_table(tmp_path, "costs")["runs"].tolist() == [len(runs)]
