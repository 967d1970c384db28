"""`reproduce bsuite-exploration`, against bsuite's own settings and analysis."""

import json
import tomllib

import numpy as np
import pandas as pd
import pytest
from bsuite import sweep
from bsuite.experiments.cartpole_swingup import analysis
from toys import Drifter
from typer.testing import CliRunner

import leadline
from leadline.cli.app import app
from leadline.studies import bsuite_scores, reproductions


def test_the_study_has_bsuites_settings_and_budgets():
    seas, swingup = reproductions.study_for("bsuite-exploration", "", None)[0]["part"]
    ids = sweep.TAGS["exploration"]
    theirs = {
        name: [(sweep.SETTINGS[x], sweep.EPISODES[x]) for x in ids if x.startswith(f"{name}/")]
        for name in {x.partition("/")[0] for x in ids}
    }

    sizes = [
        ({"size": n, "mapping_seed": 42}, seas["episodes"]) for n in seas["grid"]["env"]["size"]
    ]
    levels = [
        ({"height_threshold": n / 20, "x_reward_threshold": 1 - n / 20}, swingup["episodes"])
        for n in swingup["grid"]["env"]["hardness"]
    ]
    assert theirs == {"deep_sea": sizes, "deep_sea_stochastic": sizes, "cartpole_swingup": levels}


def table(returns, solved):
    """Runs as the store gives them, from each swing-up's returns and each DeepSea's verdict."""
    swingups = [{"score": x.mean(), "discovered": x.max() > 100} for x in returns]
    seas = [
        {"env": "deep-sea", "env.stochastic": bool(noisy), "solved": float(verdict)}
        for (noisy, _), verdict in np.ndenumerate(solved)
    ]
    rows = seas + [{"env": "bsuite-swingup", **run} for run in swingups]
    return pd.DataFrame(rows).assign(status="finished")


@pytest.mark.parametrize("seed", range(3))
def test_scores_are_those_of_bsuites_own_analysis(seed):
    rng = np.random.default_rng(seed)
    returns = rng.normal(np.linspace(-100, 900, 20)[:, None], 30, (20, 1000))
    solved = rng.random((2, 21)) < [[0.8], [0.3]]

    found = bsuite_scores.findings(table(returns, solved).sample(frac=1, random_state=seed))

    logs = pd.concat(
        pd.DataFrame({"total_return": x.cumsum(), "best_episode": np.maximum.accumulate(x)}).assign(
            episode=np.arange(1, 1001), height_threshold=n / 20, bsuite_id=n
        )
        for n, x in enumerate(returns)
    )
    # When a DeepSea is solved is tested against bsuite's analysis with the milestones.
    expected = [*solved.mean(axis=1), analysis.score(logs)]
    assert [x.score for x in found["experiments"]] == pytest.approx(expected)
    assert found["exploration_score"] == pytest.approx(np.mean(expected)) and not found["subset"]


def test_a_diverged_run_counts_against_the_score_and_a_missing_one_leaves_none():
    runs = table(np.full((2, 5), 700), np.ones((2, 2)))
    runs.loc[[0, 5], ["status", "solved", "score"]] = "diverged", np.nan, np.nan
    runs.loc[2, "status"] = "missing"

    found = bsuite_scores.findings(runs)

    assert [(x.score, x.diverged) for x in found["experiments"]] == [(0.5, 1), (None, 0), (0.75, 1)]
    assert found["exploration_score"] is None and found["subset"]


def invoke(*words):
    return CliRunner().invoke(app, ["reproduce", "bsuite-exploration", *map(str, words)]).stdout


def test_only_bsuites_study_takes_an_agent(tmp_path):
    assert tomllib.loads(invoke("--show", "--agent", "a:B"))["agent"] == "a:B"
    estimate = leadline.reproduce(
        "bsuite-exploration", agent=Drifter, quick=True, dry_run=True, out=tmp_path, workers=1
    )
    assert estimate.runs == 7
    with pytest.raises(leadline.InputError, match="Leave out --agent"):
        leadline.reproduce("scaling-law", agent="dqn")


@pytest.mark.slow
def test_a_small_study_is_scored_and_then_reused(tmp_path, monkeypatch):
    text = reproductions.study_text("bsuite-exploration", "quick")
    small = text.replace("10, 14, 20", "2").replace("10_000", "200").replace("= 1000", "= 2")
    monkeypatch.setattr(reproductions, "study_text", lambda *_: f'engine = "jax"\n{small}')
    words = "--quick", "--agent", "dqn", "--out", tmp_path, "--workers", 1

    printed, again = invoke(*words), json.loads(invoke(*words, "--json"))

    # At random, a quarter of the episodes keep to a path of two steps, and no pole swings up.
    assert [x["score"] for x in again["experiments"]] == [1, 1, 0] and again["reused"] == 3
    assert "0.667" in printed and "subset" in printed and "bsuite score" not in printed
