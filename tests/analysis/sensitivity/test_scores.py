import dataclasses
import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from analysis.simulated import scaling_rows, table, tuning_rows
from scipy import stats

import leadline
from leadline.analysis.sensitivity.scores import sensitivity_of_runs
from leadline.errors import InputError
from leadline.reports.summaries.summary import Summary

PPO = Path(__file__).parents[4] / "shared" / "data" / "ppo-sensitivity.csv"


def scores(*rows, **options):
    frame = pd.DataFrame(rows, columns=["environment", "a", "b", "score"]).assign(algorithm="x")
    return leadline.sensitivity(
        frame, hyperparameters=["a", "b"], **({"normalised": True} | options)
    )[0]


@pytest.mark.skipif(not PPO.exists(), reason="The PPO results are not part of the repository.")
def test_the_published_ppo_results_give_the_published_scores():
    def results(**options):
        found = leadline.sensitivity(
            pd.read_csv(PPO),
            algorithm="alg_type",
            environment="env_name",
            hyperparameters=["gae_lambda", "ent_coef", "actor_lr", "critic_lr"],
            **options,
        )
        return {result.algorithm: dataclasses.astuple(result)[1:5] for result in found}

    given = results(score="percentile_normalized_return", normalised=True)
    assert given["lambda_ac"] == pytest.approx((1.265131, 1.162593, 0.102538, 1), abs=1e-6)
    assert given["advn_norm_ema"] == pytest.approx((1.316243, 1.059718, 0.256525, 3), abs=1e-6)
    assert given["symlog_obs"] == pytest.approx((1.263006, 1.154139, 0.108867, 2), abs=1e-6)
    assert results(score="mean_return")["lambda_ac"][2] == pytest.approx(0.107754, abs=1e-6)


def test_only_the_cross_environment_score_is_limited_to_shared_settings():
    result = scores(
        ("p", 0, 0, 1), ("p", 1, 0, 0.2), ("q", 0, 0, 0), ("q", 1, 0, 0.6), ("q", 2, 0, 2)
    )
    assert (result.per_environment, result.cross_environment, result.sensitivity) == (1.5, 0.5, 1)
    assert (result.shared_settings, result.settings, result.dimensionality) == (2, 3, 2)


@pytest.mark.parametrize(("other_best", "needed"), [((0, 0), 0), ((0, 1), 1), ((1, 1), 2)])
def test_dimensionality_counts_the_hyperparameters_whose_best_value_moves(other_best, needed):
    grid = list(itertools.product((0, 1), repeat=2))
    rows = [("p", *setting, 2.0 * (setting == (0, 0))) for setting in grid]
    rows += [("q", *setting, 1.0 * (setting == other_best)) for setting in grid]
    assert scores(*rows).dimensionality == needed


def test_an_environments_units_do_not_matter():
    rng = np.random.default_rng(0)
    rows = [(env, a, b, rng.normal()) for env in "pq" for a in range(3) for b in range(3)]
    scaled = [(env, a, b, 500 * x - 7 if env == "p" else x) for env, a, b, x in rows]
    assert scores(*scaled, normalised=False).sensitivity == pytest.approx(
        scores(*rows, normalised=False).sensitivity
    )


@pytest.mark.parametrize("shared", [0, 2])
def test_a_search_with_few_shared_settings_is_called_unreliable(shared):
    rows = [("p", a, 0, 1.0) for a in range(14)] + [
        ("q", a, 0, 1.0) for a in range(14 - shared, 27)
    ]
    result = scores(*rows, normalised=False)
    assert result.warning.startswith("Unreliable")
    assert (result.sensitivity is None) == (shared == 0)
    json.dumps(dataclasses.asdict(result), allow_nan=False)


def test_the_interval_is_over_seeds_however_many_episodes_each_has():
    seeds = pd.DataFrame({"seed": range(5), "score": [0, 0, 0, 1, 1]})
    seeds = seeds.assign(algorithm="x", environment="p", a=0)
    options = {"hyperparameters": ["a"], "seed_column": "seed", "normalised": True}
    (once,) = leadline.sensitivity(seeds, **options)
    assert leadline.sensitivity(pd.concat([seeds] * 50), **options) == [once]
    student = stats.ttest_1samp(seeds["score"], 0).confidence_interval()
    # The tolerance is the Monte Carlo error of a quantile of 2,000 resamples.
    assert once.per_environment_interval == pytest.approx(student, abs=0.05)


def test_bad_tables_are_refused_with_the_cause():
    with pytest.raises(InputError, match="row 2, column 'score': 'high' is not a number"):
        scores(("p", 0, 0, 1), ("p", 1, 0, "high"))
    with pytest.raises(InputError, match="row 1, column 'environment': the cell is empty"):
        scores((None, 0, 0, 1))
    with pytest.raises(InputError, match="nearest is 'score'"):
        scores(("p", 0, 0, 1), score="scor")
    with pytest.raises(InputError, match="named twice"):
        scores(("p", 0, 0, 1), score="a")
    with pytest.raises(InputError, match="no scores"):
        scores(("p", 0, 0, None))


def test_settings_that_differ_only_between_tasks_are_not_hyperparameters():
    bayesian, dqn = sensitivity_of_runs(table(tuning_rows()))
    assert bayesian.hyperparameters == ("agent.forgetting", "agent.noise_std")
    assert (bayesian.shared_settings, bayesian.environments) == (5, 3)
    assert bayesian.sensitivity_interval[0] > 0
    assert (dqn.algorithm, dqn.shared_settings, dqn.warning) == ("dqn", 4, "")


def test_what_varies_but_is_not_a_hyperparameter_splits_the_agent():
    rows = [row for row in tuning_rows() if row["agent"] == "dqn"]
    results = sensitivity_of_runs(table(rows), ["agent.epsilon_end"])
    assert [result.algorithm for result in results] == [
        "dqn (agent.epsilon_start=0.5)",
        "dqn (agent.epsilon_start=1)",
    ]
    with pytest.raises(InputError, match=r"nearest is 'agent\.epsilon_end'"):
        sensitivity_of_runs(table(rows), ["epsilon_end"])


def test_diverged_runs_supply_no_score_and_are_counted():
    rows = tuning_rows(seeds=9)
    broken = rows[0] | {"seed": 9, "status": "diverged", "score": 1e9}
    before, after = (sensitivity_of_runs(table(given))[0] for given in (rows, [*rows, broken]))
    assert after.sensitivity == before.sensitivity
    assert after.warning.endswith(": 1.")


def test_the_failures_left_over_by_stopping_at_discovery_are_not_scored():
    runs = table(scaling_rows(0.8, until_discovery=True))
    runs.loc[runs["discovered"], ["status", "score"]] = "stopped", np.nan
    with pytest.raises(InputError, match="whole budget"):
        sensitivity_of_runs(runs)


def test_a_task_that_was_trained_again_counts_once():
    first = [row | {"env_checksum": "ab"} for row in tuning_rows()]
    again = [row | {"env_checksum": "ab-r1"} for row in first if row["env"] == first[0]["env"]]
    old = [row | {"env_checksum": "ab", "score": -row["score"]} for row in again]
    rest = [row for row in first if row["env"] != first[0]["env"]]

    wanted, found = (sensitivity_of_runs(table(rows)) for rows in (first, old + again + rest))

    for expected, result in zip(wanted, found, strict=True):
        assert result.sensitivity == pytest.approx(expected.sensitivity)
        assert result.environments == 3 and "later revision" in result.warning
    summary = Summary(table(old + again + rest), lambda _: {})
    assert (summary.ranking.tasks, summary.superseded_tasks) == (3, 2)  # Two sizes of DeepSea.
