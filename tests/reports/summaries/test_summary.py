import numpy as np
import pytest
from analysis.simulated import curves_of, scaling_rows, table, tuning_rows

from leadline.analysis.runs.cells import cell_counts
from leadline.analysis.sensitivity.effects import best_values
from leadline.reports.summaries.scaling import Landscape
from leadline.reports.summaries.summary import MOST_TASKS, Summary


def summary_of(rows):
    runs = table(rows)
    return Summary(runs, curves_of(runs))


def test_q_diversity_is_split_by_discovery():
    (landscape,) = summary_of(scaling_rows(0.8, seeds=8)).scaling.landscapes
    ends = {found: band.value[-10:].mean() for found, band in landscape.diversity.items()}
    assert ends == pytest.approx({True: 0.05, False: 0.01}, abs=0.002)


def test_a_tuning_study_is_summed_up_by_its_best_variants():
    summary = summary_of(tuning_rows())
    assert summary.scaling is None
    assert summary.tasks == ["cartpole", "deep-sea (env.size=10)", "deep-sea (env.size=20)"]
    best = best_values(summary.effects).query("setting == 'agent.forgetting'")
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
        summary = Summary(runs, lambda run_ids: asked.extend(run_ids) or {})
        assert len({line.task for line in summary.survival}) == MOST_TASKS
        return len(asked)

    assert loaded(40) == loaded(160)


def test_residuals_are_observed_minus_predicted():
    runs = table(scaling_rows(0.8, (1, 4), (8,), seeds=16))
    landscape = Landscape(cell_counts(runs), {})
    alone = runs.query("`agent.ensemble_size` == 1")["discovered"].mean() - landscape.fit.psi**8
    np.testing.assert_allclose(
        landscape.mean_residuals(landscape.fit)["mean"], [alone, 0], atol=1e-8
    )
