import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from analysis.simulated import CAPPED, law_counts, refined_chance
from scipy import optimize, special, stats

from leadline.analysis.laws import likelihood, refined
from leadline.analysis.laws.law import fit_law, groups_of
from leadline.analysis.laws.published import published_counts
from leadline.analysis.laws.refined import EACH_SIZE, LARGEST_SIZES, PARAMETERS, fit_refined


def values(fit):
    return [getattr(fit, name) for name in PARAMETERS if getattr(fit, name) is not None]


def cells_of(counts):
    return next(groups_of(counts))[1]


def log_likelihood(parameters, counts):
    members, n, found, runs = counts.to_numpy().T
    return stats.binom.logpmf(found, runs, refined_chance(n, members, *parameters)).sum()


@pytest.fixture(scope="module")
def published():
    return fit_refined(published_counts())


def test_the_published_counts_are_fitted_closely_with_five_parameters_counted(published):
    for fit in published:
        own = published_counts().query(f"agent == '{fit.agent}' and ensemble_size > 1")
        chance = refined_chance(own["hardness"], own["ensemble_size"], *values(fit))
        pearson = (own["discoveries"] - 32 * chance) ** 2 / (32 * chance * (1 - chance))
        assert fit.dispersion == pytest.approx(pearson.sum() / (len(own) - 5))
        assert fit.dispersion < 2.5 and fit.r2 > 0.95


def test_it_beats_the_original_on_held_out_published_sizes(published):
    for fit in published:
        scores = {(score.test, score.law): score for score in fit.held_out}
        assert scores[EACH_SIZE, "refined"].cells == fit.cells
        assert scores[LARGEST_SIZES, "refined"].ensemble_sizes == (20, 24, 32, 40)
        for test in (EACH_SIZE, LARGEST_SIZES):
            assert scores[test, "refined"].mse < scores[test, "best-of-k"].mse
            assert scores[test, "refined"].deviance < scores[test, "best-of-k"].deviance


def test_a_held_out_score_is_that_of_a_fit_which_never_saw_those_sizes():
    counts = law_counts(CAPPED)
    seen, hidden = counts.query("ensemble_size < 20"), counts.query("ensemble_size == 20")
    scores = [score for score in fit_refined(counts)[0].held_out if score.test == LARGEST_SIZES]
    for score, (fit,) in zip(scores, (fit_law(seen), fit_refined(seen)), strict=True):
        chance, found = fit.probability(hidden["hardness"], 20), hidden["discoveries"]
        loss = stats.binom.logpmf(found, 32, found / 32) - stats.binom.logpmf(found, 32, chance)
        assert score.mse == pytest.approx(np.mean((found / 32 - chance) ** 2))
        assert score.deviance == pytest.approx(2 * loss.mean())


@pytest.mark.parametrize("truth", [CAPPED, (0.85, 0.2, 2)])
def test_planted_parameters_are_recovered(truth):
    (fit,) = fit_refined(law_counts(truth, runs=100_000))
    assert values(fit) == pytest.approx(truth, rel=0.02)


def test_another_optimiser_on_the_plain_formula_finds_the_same_peak():
    counts = law_counts(CAPPED)
    peak = optimize.minimize(lambda x: -log_likelihood(x, counts), CAPPED, method="Nelder-Mead")
    assert values(fit_refined(counts)[0]) == pytest.approx(peak.x, rel=1e-3)


@pytest.mark.parametrize("parameters", [1, 3, 5])
def test_the_score_is_the_slope_of_the_plain_likelihood(parameters):
    def plain(x):
        links = [lambda v: np.exp(-np.exp(v)), np.exp, float, float, np.exp]
        return log_likelihood([link(v) for link, v in zip(links, x, strict=False)], counts)

    counts, point = law_counts(CAPPED), np.array([-2, -2, 2, 24, 0.7])[:parameters]
    score, _ = likelihood.score_and_information(point, cells_of(counts))
    np.testing.assert_allclose(score, optimize.approx_fprime(point, plain, 1e-8), rtol=1e-4)


def test_an_interval_ends_where_the_best_fit_with_that_value_is_just_rejected():
    truth = (0.85, 0.2, 2)
    (fit,) = fit_refined(counts := law_counts(truth))

    def drop(g):
        rest = optimize.minimize(
            lambda x: -log_likelihood((*x, g), counts), truth[:2], method="Nelder-Mead"
        )
        return log_likelihood(values(fit), counts) + rest.fun

    low, high = map(drop, fit.cooperation_interval)
    # Half of χ²'s 95% point, which the cells' scatter may raise.
    assert low == pytest.approx(high, rel=0.01) and 1.91 < low < 2 * 1.92


def test_the_fit_does_not_depend_on_the_unit_of_hardness():
    counts = law_counts(CAPPED)
    (fit,), (small,) = fit_refined(counts), fit_refined(counts.eval("hardness = hardness / 100"))
    psi, c, g, n0, w = values(small)
    assert values(fit) == pytest.approx([psi**0.01, c, g, 100 * n0, 100 * w], rel=1e-3)


def test_independent_members_are_given_no_ceiling():
    (fit,) = fit_refined(law_counts((0.85,)))
    assert (fit.ceiling, fit.ceiling_interval, fit.ceiling_width) == (None, None, None)
    assert "no depth ceiling" in fit.note
    assert fit.cooperation_interval[0] < 1 < fit.cooperation_interval[1]


def test_a_frontier_that_keeps_growing_in_another_shape_is_given_no_ceiling():
    counts = law_counts(CAPPED, sizes=(2, 3, 4, 6, 10, 20, 40), depths=range(3, 60, 3))
    chance = special.expit((9 * np.log(counts["ensemble_size"]) - counts["hardness"]) / 2.5)
    cells = cells_of(counts.assign(discoveries=np.random.default_rng(0).binomial(32, chance)))
    assert len(refined.estimate(cells)) == 3


def test_a_ceiling_that_no_ensemble_met_is_said_to_be_inferred(published):
    (small,) = fit_refined(published_counts().query("agent == 'prior-dqn' and ensemble_size < 7"))
    assert "inferred" in small.note
    assert [fit.note for fit in published] == ["", ""]


def diagonal():
    """Cells along the frontier, in all of which about half of the runs discover."""
    sizes, depths = [2, 3, 4, 6, 8, 10, 12, 20], [4, 9, 12, 12, 14, 14, 16, 16]
    return pd.DataFrame({"ensemble_size": sizes, "hardness": depths, "discoveries": 15, "runs": 32})


@pytest.mark.parametrize(
    ("counts", "reason"),
    [
        (law_counts(CAPPED, sizes=(1, 2, 4)), "This has 16, over 2 and 8"),
        (law_counts(CAPPED, depths=(4, 8)), "This has 10, over 5 and 2"),
        (law_counts(CAPPED, runs=0), "This has 0"),
        (law_counts(CAPPED).assign(discoveries=0), "in doubt"),
        (law_counts(CAPPED).assign(discoveries=32), "in doubt"),
        (law_counts(CAPPED).eval("discoveries = 32 * (hardness < 2 * ensemble_size)"), "in doubt"),
        (diagonal(), "how discovery falls with hardness"),
    ],
)
def test_cells_that_cannot_identify_the_law_say_what_they_lack(counts, reason):
    (fit,) = fit_refined(counts)
    assert (values(fit), fit.r2, fit.held_out) == ([], None, ())
    assert reason in fit.note


@pytest.mark.filterwarnings("error")
def test_counts_that_obey_no_law_still_give_finite_json():
    for seed in range(6):
        rng = np.random.default_rng(seed)
        counts = law_counts((0.8,), (2, 30, 900), 10 ** rng.uniform(-2, 2, 4), runs=4**seed)
        falling = np.sort(rng.beta(0.4, 0.4, (3, 4)))[:, ::-1].ravel()
        counts = counts.sort_values(["ensemble_size", "hardness"])
        (fit,) = fit_refined(counts.assign(discoveries=rng.binomial(4**seed, falling)))
        json.dumps(dataclasses.asdict(fit), allow_nan=False)
        assert fit.note if fit.psi is None else fit.psi_interval[0] <= fit.psi
