import importlib

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import ROOT

TASKS = ["A", "B"]


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "experiments")
    return importlib.import_module("bayesian_held_out")


@pytest.fixture
def runs():
    """`lucky` leads on task A only on the seeds that choose. `steady` is best across tasks."""
    rng = np.random.default_rng(0)
    means = {("A", "lucky"): (9, 2), ("A", "steady"): (6, 6)}
    means |= {("B", "lucky"): (0, 0), ("B", "steady"): (5, 5)}
    rows = [
        (task, "dqn", setting, seed, both[seed >= 100] + rng.normal(0, 0.3))
        for (task, setting), both in means.items()
        for seed in (0, 1, 2, *range(100, 110))
    ]
    return pd.DataFrame(rows, columns=["task", "agent", "setting", "seed", "score"])


def test_held_out_seeds_choose_nothing(script, runs):
    assert script.choices(runs)["setting"].tolist() == ["lucky", "steady", "steady", "steady"]


def test_sensitivity_is_a_paired_t_interval_on_the_held_out_seeds(script, runs):
    scores = script.normalised(runs).query("seed >= 100 and task == 'A'")
    scores = scores.pivot(index="seed", columns="setting", values="score") / len(TASKS)
    expected = stats.ttest_rel(scores["lucky"], scores["steady"]).confidence_interval()

    found = script.held_out_scores(runs, TASKS).loc["dqn", "sensitivity"]

    assert (found["low"], found["high"]) == pytest.approx(tuple(expected))
    assert found["high"] < 0
