import itertools

import numpy as np
import pandas as pd
import pytest
from analysis.simulated import curves_of, scaling_rows, table, tuning_rows

from leadline.analysis.laws.frontier import observed_frontier
from leadline.analysis.laws.sweeps import psi_sweeps
from leadline.analysis.runs.tasks import with_tasks
from leadline.analysis.sensitivity.effects import best_values, setting_effects
from leadline.analysis.stats.intervals import mean_interval
from leadline.reports.summaries.summary import MOST_TASKS, summarise


def summary_of(rows):
    runs = table(rows)
    return summarise(runs, curves_of(runs))


def effects_of(settings, score, seeds=3):
    rows = [
        {"agent.a": a, "agent.b": b, "seed": seed, "score": score(a, b, seed)}
        for (a, b), seed in itertools.product(settings, range(seeds))
    ]
    return setting_effects(with_tasks(table(rows))).query("setting == 'agent.a'")


def test_an_adaptive_search_does_not_confound_a_settings_effect():
    one_at_a_time, lucky_trials = [(0, 0), (1, 0), (2, 0), (0, 1)], [(2, 7), (2, 9)]
    effects = effects_of(one_at_a_time + lucky_trials, lambda a, b, seed: b - a + 0.01 * seed)
    assert effects["mean"].tolist() == pytest.approx([0.01, -0.99, -1.99])
    assert best_values(effects)[["best_value", "clear"]].to_numpy().tolist() == [["0", True]]


def test_a_seed_counts_once_in_an_effect_however_large_the_grid():
    noise = [0, 0, 0, 1, 1]
    grid = itertools.product(range(2), range(5))
    first = effects_of(grid, lambda a, b, seed: b + noise[seed], seeds=5).iloc[0]
    assert (first["low"], first["high"]) == pytest.approx(np.add(mean_interval(noise), 2))


def test_an_effect_that_cannot_be_matched_says_so():
    effects = effects_of([(0, 0), (1, 1), (2, 2)], lambda a, b, seed: a)
    assert not effects["matched"].any()
    assert not best_values(effects)["clear"].any()


def test_the_observed_frontier_is_interpolated_and_never_extrapolated():
    cells = pd.DataFrame({"hardness": [4, 8, 12], "discoveries": [8, 6, 2]})
    frontier = observed_frontier(cells.assign(ensemble_size=2, runs=10))
    np.testing.assert_allclose(frontier.loc[2], [np.nan, 9, np.nan])


def test_a_sweep_holds_the_other_settings_still_and_refits_on_shared_cells():
    def group(psi, scale, rate, **options):
        return scaling_rows(psi, **options, **{"agent.prior_scale": scale, "agent.rate": rate})

    rows = group(0.9, 10, 1, depths=(8, 12, 16, 20, 24)) + group(0.7, 1, 1) + group(0.8, 3, 1)
    scale, rate = psi_sweeps(table(rows + group(0.5, 3, 2)))
    assert (scale.setting, scale.values, rate.values) == ("agent.prior_scale", [1, 3, 10], [1, 2])
    # Three standard errors of a fit to 384 runs.
    assert [fit.psi for fit in scale.fits] == pytest.approx([0.7, 0.8, 0.9], abs=0.04)
    assert [fit.cells for fit in scale.fits + scale.shared_fits] == [12, 12, 15, 9, 9, 9]


def test_q_diversity_is_split_by_discovery():
    (landscape,) = summary_of(scaling_rows(0.8, seeds=8)).scaling.landscapes
    ends = {found: band.value[-10:].mean() for found, band in landscape.diversity.items()}
    assert ends == pytest.approx({True: 0.05, False: 0.01}, abs=0.002)


def test_a_tuning_study_is_summed_up_by_its_best_variants():
    summary = summary_of(tuning_rows())
    assert summary.scaling is None
    assert summary.tasks == ["cartpole", "deep-sea (env.size=10)", "deep-sea (env.size=20)"]
    best = summary.best_values.query("setting == 'agent.forgetting'")
    assert best["best_value"].tolist() == ["0.01", "0.01", "0.9"]
    line = next(line for line in summary.lines["exploration"] if "20" in line.task)
    assert line.contender == "bayesian-dqn (best per task)"
    assert line.band.value[-1] == pytest.approx(1e6 * (0.05 + 0.4 * 0.9), rel=0.2)
    assert set(summary.discovery["task"]) == set(summary.tasks[1:])


def test_runs_with_different_budgets_or_engines_are_never_pooled():
    rows = [
        {"env.size": 4, "score": 1.0, "final_return": 1.0} | own
        for own in ({}, {"engine": "jax"}, {"episodes": 9})
    ]
    assert summary_of(rows).scores["seeds"].tolist() == [1, 1, 1]


def test_the_curves_loaded_do_not_grow_with_the_store():
    def loaded(seeds):
        runs, asked = table(scaling_rows(0.8, (2, 3), range(1, 11), seeds)), []
        summary = summarise(runs, lambda run_ids: asked.extend(run_ids) or {})
        assert len({line.task for line in summary.survival}) == MOST_TASKS
        return len(asked)

    assert loaded(40) == loaded(160)
