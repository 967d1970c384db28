import json

import pytest
from analysis.simulated import CAPPED, law_counts
from typer.testing import CliRunner

from leadline.cli.app import app


def printed(words):
    return CliRunner().invoke(app, words.split(), catch_exceptions=False).stdout


@pytest.fixture
def counts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    law_counts(CAPPED).assign(agent="mine").to_csv("counts.csv", index=False)


@pytest.mark.usefixtures("counts")
def test_the_refined_fit_keeps_the_fixed_keys_and_prints_what_it_adds():
    (fit,) = json.loads(printed("fit counts.csv --law refined --json"))["fits"]
    assert fit.keys() >= {"agent", "psi", "psi_interval", "r2", "dispersion", "mse", "cells"}
    text = printed("fit counts.csv --law refined")
    assert f"{fit['ceiling']:.3f}" in text
    assert all(f"{score['mse']:.5f}" in text for score in fit["held_out"])


@pytest.mark.usefixtures("counts")
def test_a_plan_out_of_reach_is_null_in_json_and_explained_in_text():
    (plan,) = json.loads(printed("plan counts.csv --hardness 30 --json"))["plans"]
    assert (plan["agent"], plan["law"], plan["ensemble_size"]) == ("mine", "refined", None)
    assert f"{plan['best_probability']:.3f}" in printed("plan counts.csv --hardness 30")


def test_planning_needs_no_store_and_credits_the_published_counts():
    text = printed("plan --hardness 12 --probability 0.5 --law best-of-k")
    # With ψ = 0.8732, three members give 0.48 and four 0.58. Each makes 50,000 × 12 / 24 updates.
    assert "K = 4 (95% interval" in text and "100,000 member-updates" in text
    assert "Knyazhitskiy" in text


@pytest.mark.usefixtures("counts")
def test_only_a_plan_that_the_published_ceiling_stops_points_to_the_learning_rate():
    assert "scale_learning_rate=false" in printed("plan --hardness 35")
    assert "scale_learning_rate" not in printed("plan --hardness 8")
    assert "scale_learning_rate" not in printed("plan counts.csv --hardness 30")
