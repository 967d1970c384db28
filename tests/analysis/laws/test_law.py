import dataclasses
import json
from fractions import Fraction

import numpy as np
import pytest
from analysis.simulated import counts_of, scaling_rows, table
from scipy import stats

import leadline
from leadline.analysis.laws.law import Fit, discovery_probability, fit_law, hardness_at
from leadline.analysis.laws.published import published_counts
from leadline.analysis.runs.cells import cell_counts
from leadline.errors import InputError


def test_the_law_keeps_its_precision_at_great_depth():
    exact = 1 - (1 - Fraction(1, 2) ** 200) ** 10
    assert discovery_probability(0.5, 200, 10) == pytest.approx(float(exact), rel=1e-12, abs=0)
    assert discovery_probability([0, 1], 5, 3).tolist() == [0, 1]


def test_a_contour_lies_where_the_law_has_its_probability():
    members = np.array([1, 4, 40])
    depth = hardness_at(Fit("", "", psi=0.85), 0.3, members)
    np.testing.assert_allclose(1 - (1 - 0.85**depth) ** members, 0.3)


def test_the_published_counts_give_the_published_table():
    found = [
        (f.agent, f.cells, round(f.psi, 4), round(f.r2, 4), round(f.dispersion, 3), round(f.mse, 5))
        for f in fit_law(published_counts())
    ]
    assert found == [
        ("bootstrapped-dqn", 149, 0.8015, 0.8443, 4.097, 0.02423),
        ("prior-dqn", 164, 0.8732, 0.6886, 8.126, 0.04896),
    ]


def test_the_fit_is_the_best_point_of_a_brute_force_search():
    counts = counts_of((2, 0.5, 9, 10), (3, 4.5, 4, 20), (8, 9, 1, 7))
    grid = np.linspace(0.01, 0.99, 9801)[:, None]
    chance = 1 - (1 - grid ** counts["hardness"].to_numpy()) ** counts["ensemble_size"].to_numpy()
    likelihood = stats.binom.logpmf(counts["discoveries"], counts["runs"], chance).sum(axis=1)
    assert fit_law(counts)[0].psi == pytest.approx(grid[likelihood.argmax(), 0], abs=1e-4)


def test_each_group_recovers_its_own_planted_psi():
    rows = scaling_rows(0.7, **{"agent.prior_scale": 1})
    rows += scaling_rows(0.9, **{"agent.prior_scale": 5})
    weak, strong = fit_law(cell_counts(table(rows)))
    assert (weak.group, strong.group) == ("agent.prior_scale=1", "agent.prior_scale=5")
    assert weak.psi_interval[0] < 0.7 < weak.psi_interval[1] < 0.8
    assert 0.8 < strong.psi_interval[0] < 0.9 < strong.psi_interval[1]


def test_the_fit_does_not_depend_on_row_order_or_on_how_a_cell_is_split():
    whole = counts_of((2, 4, 20, 32), (4, 8, 12, 32), (8, 12, 3, 32))
    split = counts_of((8, 12, 3, 32), (4, 8, 5, 16), (2, 4, 20, 32), (4, 8, 7, 16))
    assert fit_law(whole) == fit_law(split)


def test_one_cell_is_solved_exactly():
    (fit,) = fit_law(counts_of((2, 3, 15, 64)))
    assert fit.psi == pytest.approx(0.5)
    assert (fit.r2, fit.dispersion) == (None, None)


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ([(2, 5, 8, 8), (4, 5, 8, 8)], "lower bound"),
        ([(2, 5, 0, 8)], "upper bound"),
        ([(2, 5, 0, 0)], "No run has a verdict"),
        ([(2, 0, 3, 8)], "hardness 0"),
    ],
)
def test_counts_that_cannot_fix_psi_say_why(rows, reason):
    (fit,) = fit_law(counts_of(*rows))
    assert fit.psi is None
    assert reason in fit.note


def test_single_members_are_fitted_only_when_there_is_nothing_else():
    (alone,) = fit_law(counts_of((1, 2, 8, 32), (1, 3, 4, 32)))
    (mixed,) = fit_law(counts_of((1, 2, 32, 32), (2, 3, 15, 64)))
    assert alone.psi == pytest.approx(0.5)
    assert "K = 1" in alone.note
    assert (mixed.cells, mixed.psi) == (1, pytest.approx(0.5))


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_any_valid_counts_give_finite_json_and_an_interval_round_the_estimate():
    rng = np.random.default_rng(0)
    for _ in range(60):
        cells = rng.integers(1, 5)
        runs = rng.integers(0, 4, cells) ** 5
        found = rng.binomial(runs, rng.choice([0, 0.5, 1], cells))
        rows = zip(
            rng.integers(1, 500, cells), 10 ** rng.uniform(-2, 4, cells), found, runs, strict=True
        )
        (fit,) = fit_law(counts_of(*rows))
        json.dumps(dataclasses.asdict(fit), allow_nan=False)
        assert fit.psi is None or 0 <= fit.psi_interval[0] <= fit.psi <= fit.psi_interval[1] <= 1


@pytest.mark.parametrize(
    ("row", "column"),
    [
        ((2, 5, 9, 8), "discoveries"),
        ((2, 5, -1, 8), "discoveries"),
        ((0, 5, 1, 8), "ensemble_size"),
        ((2.5, 5, 1, 8), "ensemble_size"),
        ((2, "deep", 1, 8), "hardness"),
        ((2, 5, 1, None), "runs"),
        ((2, 5, 1, np.inf), "runs"),
    ],
)
def test_an_impossible_count_is_refused_by_row_and_column(row, column):
    with pytest.raises(InputError, match=f"row 2, column '{column}'"):
        leadline.fit(counts_of((2, 4, 1, 8), row))


def test_a_misspelt_column_is_named():
    with pytest.raises(InputError, match=r"'hardness'.*'hardnes'"):
        leadline.fit(counts_of((2, 4, 1, 8)).rename(columns={"hardness": "hardnes"}))
