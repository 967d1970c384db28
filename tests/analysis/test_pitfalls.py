"""Inputs on which an analysis can be silently wrong, through the public interface."""

import dataclasses
import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from analysis.simulated import CAPPED, counts_of, scaling_rows, seeded_runs, table
from typer.testing import CliRunner

import leadline
from leadline.cli.app import app

CAVEAT = "Episodes may have been cut at 1,000 steps."


def outputs(runs, folder, *words):
    """What a command prints about an export of the runs: as text, and as JSON."""
    runs.to_csv(folder / "runs.csv", index=False)
    command = [words[0], str(folder / "runs.csv"), *words[1:]]
    text, data = (CliRunner().invoke(app, command + extra).stdout for extra in ([], ["--json"]))
    (results,) = json.loads(data).values()
    return text, results


def stopping(rows):
    return [row | {"status": "stopped" if row["discovered"] else "finished"} for row in rows]


@pytest.fixture
def interrupted():
    """Whole cells, and the same with one more in which only the discoveries have ended."""
    whole = stopping(scaling_rows(0.7, (2, 4), (4, 6, 8), 16, until_discovery=True))
    late = stopping(scaling_rows(0.8, (4,), (7,), 16, until_discovery=True))
    late = [row | ({} if row["discovered"] else {"status": "missing"}) for row in late]
    return table(whole), table(whole + late), sum(row["status"] == "missing" for row in late)


def test_an_unfinished_cell_changes_no_fit_and_no_plan(interrupted):
    whole, stopped, _ = interrupted
    (before,), (after,) = leadline.fit(whole), leadline.fit(stopped)
    assert (after.psi, after.psi_interval, after.cells) == (before.psi, before.psi_interval, 6)
    (before,), (after,) = (leadline.plan(runs, hardness=12) for runs in (whole, stopped))
    assert after.ensemble_size_interval == before.ensemble_size_interval


@pytest.mark.parametrize("words", ["fit", "fit --law refined", "plan --hardness 8"])
@pytest.mark.slow
def test_every_output_names_the_unfinished_cell(interrupted, words, tmp_path):
    _, stopped, missing = interrupted
    text, (result,) = outputs(stopped, tmp_path, *words.split())
    assert f"1 unfinished cell, with {missing} runs missing" in text
    assert (result["unfinished_cells"], result["missing"]) == (1, missing)


def test_a_table_of_counts_with_missing_runs_loses_that_cell_too():
    counts = counts_of((2, 4, 9, 16), (2, 8, 2, 16), (2, 6, 10, 10)).assign(missing=[0, 0, 6])
    (fit,) = leadline.fit(counts)
    assert fit.psi == leadline.fit(counts.iloc[:2])[0].psi
    assert "6 runs missing" in fit.note


def diverging(found):
    """One cell of 16 runs, of which the last 9 diverge."""
    cell = {"agent.ensemble_size": 2, "env.size": 3}
    return table(
        cell | {"seed": seed, "discovered": seed < found, "status": status}
        for seed, status in enumerate(["finished"] * 7 + ["diverged"] * 9)
    )


@pytest.mark.parametrize("words", ["fit", "fit --law refined", "plan --hardness 3"])
@pytest.mark.slow
def test_divergence_is_named_and_not_blamed_on_the_cells(words, tmp_path):
    text, (result,) = outputs(diverging(0), tmp_path, *words.split())
    assert "9 runs diverged" in text and "easier cells" not in text
    assert result["diverged"] == 9


def test_a_run_that_diverges_first_is_a_failure():
    (fit,) = leadline.fit(diverging(7))
    assert 1 - (1 - fit.psi**3) ** 2 == pytest.approx(7 / 16)


def test_an_earlier_reports_counts_are_read_with_their_diverged_runs():
    counts = counts_of((2, 3, 7, 10)).assign(diverged=2, missing=0, rate=0.7)
    assert 1 - (1 - leadline.fit(counts)[0].psi ** 3) ** 2 == pytest.approx(7 / 12)


def test_cells_that_repeat_their_seeds_luck_are_worth_one_cell():
    def width(depths):
        cells = itertools.product(depths, range(32))
        rows = ({"env.size": n, "seed": seed, "discovered": seed < 16} for n, seed in cells)
        return np.ptp(leadline.fit(table(rows))[0].psi_interval)

    assert width(10 + np.arange(9) / 100) == pytest.approx(width([10]), rel=0.02)


@pytest.mark.parametrize("law", ["best-of-k", "refined"])
def test_a_plan_allows_for_shared_seeds(law):
    runs = seeded_runs((0.85,), correlation=0.8)
    cells = runs.groupby(["agent.ensemble_size", "env.size"])["discovered"].agg(["sum", "size"])
    counts = counts_of(*cells.reset_index().to_numpy())
    shared, apart = (
        leadline.plan(own, hardness=18, probability=0.7, law=law)[0] for own in (runs, counts)
    )
    assert shared.ensemble_size == apart.ensemble_size
    # So many cells, so alike, have at least twice the standard error of independent ones.
    widths = [np.ptp(np.log(own.ensemble_size_interval)) for own in (shared, apart)]
    assert widths[0] > 1.5 * widths[1]


def test_no_discovery_in_many_cells_of_the_same_seeds_bounds_psi_as_one_cell_does():
    def bound(depths):
        return leadline.fit(table(scaling_rows(0, (4,), depths, 8)))[0].psi_interval

    assert bound(range(20, 30)) == pytest.approx(bound([20]))


def test_a_table_with_a_row_per_seed_is_fitted_as_its_runs_are():
    runs = seeded_runs(CAPPED, seeds=8)
    names = {"agent.ensemble_size": "ensemble_size", "env.size": "hardness"}
    rows = runs[[*names, "seed"]].rename(columns=names)
    (fit,) = leadline.fit(rows.assign(discoveries=runs["discovered"].astype(int), runs=1))
    assert fit.psi_interval == pytest.approx(leadline.fit(runs)[0].psi_interval)
    assert fit.assumption == ""


@pytest.mark.parametrize("words", ["fit", "fit --law refined", "plan --hardness 6"])
@pytest.mark.slow
def test_bare_counts_are_said_to_be_taken_as_independent(words, tmp_path):
    text, (result,) = outputs(counts_of((2, 4, 9, 16), (2, 8, 2, 16)), tmp_path, *words.split())
    assert "assumed independent" in text and "assumed independent" in result["assumption"]
    assert "independent" not in outputs(diverging(3), tmp_path, *words.split())[0]


@pytest.mark.parametrize("found", [(3, 0), (1, 0), (1, 0, 0), (5, 2), (5, 5, 4)])
@pytest.mark.parametrize("seeds_known", [False, True])
def test_one_discovery_rules_out_psi_0_and_one_failure_psi_1(found, seeds_known):
    cells = [(2, 4 * index, count, 5) for index, count in enumerate(found, start=1)]
    runs = table(
        {"agent.ensemble_size": 2, "env.size": depth, "seed": seed, "discovered": seed < count}
        for (_, depth, count, _), seed in itertools.product(cells, range(5))
    )
    low, high = leadline.fit(runs if seeds_known else counts_of(*cells))[0].psi_interval
    # At either of these, the counts have a chance of under one in a hundred.
    assert low > 0.1 and high < 0.999


def tuning(outcome, seeds=10):
    """Two rates on two tasks. `outcome(rate, seed)` gives a score, or how the run ended."""
    rows = []
    for env, rate, seed in itertools.product(("a", "b"), (1, 2), range(seeds)):
        result = outcome(rate, seed)
        ending = {"status": result} if isinstance(result, str) else {"score": result}
        rows.append({"env": env, "hardness_setting": "", "agent.rate": rate, "seed": seed} | ending)
    return table(rows)


def as_users_table(runs):
    columns = {"agent": "algorithm", "env": "environment", "agent.rate": "rate"}
    return runs[[*columns, "seed", "score"]].rename(columns=columns)


@pytest.mark.parametrize(("diverged", "best"), [(9, 1), (2, 1), (1, 100)])
@pytest.mark.parametrize("columns", [["seed"], []])
def test_a_setting_is_dropped_when_over_a_tenth_of_its_runs_diverge(diverged, best, columns):
    runs = tuning(lambda rate, seed: 1.0 if rate == 1 else "diverged" if seed < diverged else 100.0)
    users = as_users_table(runs).drop(columns=columns)
    (result,) = leadline.sensitivity(users, hyperparameters="rate", normalised=True)
    assert result.per_environment == best
    for own in (result, *leadline.sensitivity(runs)):
        assert (own.diverged, own.diverged_settings) == (2 * diverged, 2 * (best == 1))
        assert ("over 10%" in own.warning) == (best == 1)


def test_an_unfinished_setting_is_left_out_of_sensitivity_and_named(tmp_path):
    runs = tuning(lambda rate, seed: seed / 10 if rate == 1 else "missing" if seed else 100.0)
    text, (result,) = outputs(runs, tmp_path, "sensitivity")
    assert result["per_environment"] == pytest.approx(0.5)
    assert (result["settings"], result["missing"], result["unfinished_settings"]) == (1, 18, 2)
    assert "18 runs missing" in text


def test_an_algorithm_that_always_diverges_does_not_vanish(tmp_path):
    runs = pd.concat([tuning(lambda *_: "diverged").assign(agent="wild"), tuning(max)])
    text, results = outputs(runs, tmp_path, "sensitivity")
    (wild,) = (result for result in results if result["algorithm"] == "wild")
    assert (wild["per_environment"], wild["diverged"]) == (None, 40)
    assert "wild: Unreliable: no setting is left" in text


@pytest.mark.parametrize("source", ["runs", "table", "table without seeds"])
def test_scores_are_scaled_by_the_percentiles_of_single_runs(source):
    runs = tuning(lambda rate, seed: float(rate + seed))
    users = as_users_table(runs).drop(columns=["seed"] * source.endswith("seeds"))
    given = (runs, None) if source == "runs" else (users, "rate")
    (result,) = leadline.sensitivity(given[0], hyperparameters=given[1])
    low, high = np.percentile([*range(1, 11), *range(2, 12)], [5, 95])
    assert result.per_environment == pytest.approx((6.5 - low) / (high - low))


def test_deep_seas_move_costs_are_no_sensitivity():
    runs = table(
        {"env.size": size, "agent.rate": rate, "seed": seed, "score": -0.004 * (rate == size)}
        for size, rate, seed in itertools.product((20, 30), (20, 30), range(3))
    )
    assert leadline.sensitivity(runs)[0].sensitivity == 0


def test_instances_with_other_attributes_are_two_tasks_each_with_its_own_setting():
    runs = tuning(lambda rate, seed: 4.0 * rate + seed).query("env == 'a'")
    (result,) = leadline.sensitivity(runs.assign(checksum=runs["agent.rate"].astype(str)))
    assert (result.environments, result.hyperparameters) == (2, ())


def test_an_agents_own_code_makes_another_algorithm_but_not_another_task():
    runs = tuning(max).assign(env_checksum="e")
    edited = [runs.assign(agent_checksum=code, checksum=f"e{code}") for code in "xy"]
    results = leadline.sensitivity(pd.concat(edited))
    assert [(own.algorithm[-2], own.environments) for own in results] == [("x", 2), ("y", 2)]
    assert not any("of 4 environments" in own.warning for own in results)


def test_behaviour_that_goes_with_the_engine_and_environment_splits_nothing_more():
    runs = pd.concat([tuning(max).assign(engine=engine) for engine in ("jax", "kernel")])
    runs["behaviour"] = runs.groupby(["env", "engine"]).ngroup()
    assert [own.environments for own in leadline.sensitivity(runs)] == [2, 2]


def test_runs_with_a_caveat_are_fitted_apart_and_say_so(tmp_path):
    runs = table(scaling_rows(0.8, seeds=8))
    runs["caveat"] = np.where(runs["seed"] < 4, CAVEAT, "")
    for words in (["fit"], ["plan", "--hardness", "8"]):
        text, results = outputs(runs, tmp_path, *words)
        assert [result["caveat"] for result in results] == ["", CAVEAT]
        assert text.count(CAVEAT) == 1


def test_runs_with_a_caveat_do_not_set_the_scale_of_those_without():
    new = tuning(lambda rate, seed: float(rate + seed)).assign(caveat="")
    old = new.assign(caveat=CAVEAT, seed=new["seed"] + 10, score=new["score"] * 50)
    results = {own.caveat: own for own in leadline.sensitivity(pd.concat([old, new]))}
    assert results[""].per_environment == leadline.sensitivity(new)[0].per_environment
    assert CAVEAT in results[CAVEAT].warning


def test_undefined_success_is_not_fitted_as_failure(tmp_path):
    runs = table(scaling_rows(0, seeds=4))
    runs["discovered"] = pd.array([None] * len(runs), dtype="boolean")
    text, (result,) = outputs(runs, tmp_path, "fit")
    assert (result["psi_interval"], result["cells"], result["undefined"]) == (None, 0, 48)
    assert "success is undefined" in text and "No run discovered" not in text


def test_where_success_was_signalled_silence_is_failure():
    runs = table(scaling_rows(0.8, seeds=8))
    quiet = runs.assign(discovered=runs["discovered"].astype("boolean").where(runs["discovered"]))
    assert dataclasses.asdict(leadline.fit(quiet)[0]) == dataclasses.asdict(leadline.fit(runs)[0])


@pytest.mark.parametrize("page", ["README.md", "docs/deep-exploration.md"])
def test_the_published_episodes_to_learn_are_said_to_follow_another_rule(page):
    text = (Path(__file__).parents[2] / page).read_text(encoding="utf-8")
    parts = [" ".join(part.split()) for part in text.split("\n## ") if "2,889" in part]
    assert parts and all("stopping rule" in part for part in parts)
