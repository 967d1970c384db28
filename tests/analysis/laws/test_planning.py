import math

import numpy as np
import pandas as pd
import pytest
from analysis.simulated import CAPPED, law_counts, refined_chance, scaling_rows, table

import leadline
from leadline.analysis.laws.published import published_counts

PRIOR = published_counts().query("agent == 'prior-dqn'")


def smallest(truth, hardness, probability):
    sizes = np.arange(1, 10_000)
    return sizes[refined_chance(hardness, sizes, *truth) >= probability][0]


@pytest.mark.parametrize(("truth", "law"), [(CAPPED, "refined"), ((0.85,), "best-of-k")])
def test_the_size_is_the_one_that_counting_up_finds(truth, law):
    (plan,) = leadline.plan(law_counts(truth, runs=10**6), hardness=14, probability=0.8, law=law)
    assert plan.ensemble_size == plan.safe_ensemble_size == smallest(truth, 14, 0.8)
    assert not plan.extrapolates
    assert (plan.member_updates, plan.seconds) == (None, None)
    assert "records no cost" in plan.note


def test_with_few_runs_the_safe_size_is_larger_and_truly_suffices():
    (plan,) = leadline.plan(law_counts(CAPPED, runs=8), hardness=20, probability=0.7)
    low, high = plan.ensemble_size_interval
    assert low <= smallest(CAPPED, 20, 0.7) <= high == plan.safe_ensemble_size
    assert low <= plan.ensemble_size < high


def test_beyond_the_ceiling_no_size_is_offered():
    (plan,) = leadline.plan(law_counts(CAPPED, runs=10**5), hardness=27)
    assert (plan.ensemble_size, plan.ensemble_size_interval) == (None, (None, None))
    assert "ceiling" in plan.note
    assert plan.best_probability == pytest.approx(refined_chance(27, 1e6, *CAPPED), abs=0.01)
    assert refined_chance(plan.greatest_hardness, 1e6, *CAPPED) == pytest.approx(0.9, abs=0.01)


def test_going_beyond_the_cells_or_trusting_a_poor_fit_is_warned_of():
    (plan,) = leadline.plan(PRIOR, hardness=50, law="best-of-k")
    assert plan.extrapolates
    assert plan.ensemble_size == pytest.approx(math.log(0.1) / math.log(1 - 0.8732**50), rel=0.01)
    for phrase in (
        "n = 50: the fit is to n from 3 to 44",
        "K from 2 to 40",
        "fits these counts poorly",
    ):
        assert phrase in " ".join(plan.warnings)


def test_an_answer_that_the_counts_rule_out_is_warned_of():
    (plan,) = leadline.plan(PRIOR, hardness=30, probability=0.4, law="best-of-k")
    assert "at n = 30, K = 32 discovered in 1 of 32 runs" in " ".join(plan.warnings)


def test_unless_a_law_is_named_no_size_comes_from_one_that_the_counts_refute():
    flat = pd.DataFrame({"ensemble_size": 4, "hardness": [4, 8, 12], "discoveries": 32, "runs": 64})
    (default,), (asked,) = (leadline.plan(flat, hardness=4, law=x) for x in (None, "best-of-k"))
    assert (default.ensemble_size, default.safe_ensemble_size) == (None, None)
    assert "fits these counts poorly" in default.note and asked.ensemble_size


def test_too_few_cells_fall_back_on_the_original_law_unless_the_refined_was_asked_for():
    counts = law_counts((0.85,), sizes=(2, 4))
    (default,), (asked,) = (leadline.plan(counts, hardness=8, law=law) for law in (None, "refined"))
    assert default.law == "best-of-k" and "needs 8 cells" in default.warnings[-1]
    assert asked.ensemble_size_interval is None and "needs 8 cells" in asked.note


def test_if_every_run_discovered_there_is_a_safe_size_but_no_smallest():
    counts = pd.DataFrame([{"ensemble_size": 8, "hardness": 10, "discoveries": 64, "runs": 64}])
    (plan,) = leadline.plan(counts, hardness=10)
    assert plan.ensemble_size is None
    assert 1 < plan.safe_ensemble_size <= 8
    assert "disagree" not in " ".join(plan.warnings)


def timed_runs(depths):
    """Every member updates once in 20 steps, and an update takes `√n` microseconds."""
    rows = scaling_rows(0.85, depths=depths, until_discovery=True)
    for row in rows:
        n, episodes = row["env.size"], row["discovery_episode"] or 50_000
        updates = row["agent.ensemble_size"] * episodes * n / 20
        row |= {"status": "stopped" if row["discovered"] else "finished", "episodes_done": episodes}
        row |= {"member_updates": updates, "seconds": updates * 1e-6 * n**0.5}
    return table(rows)


def test_a_store_prices_a_whole_run_at_a_size_and_hardness_that_it_lacks():
    (plan,) = leadline.plan(timed_runs((4, 8, 12, 16)), hardness=25, law="best-of-k")
    assert plan.member_updates == plan.ensemble_size * 50_000 * 25 / 20
    assert plan.safe_member_updates == plan.safe_ensemble_size * 50_000 * 25 / 20
    assert plan.seconds == pytest.approx(plan.member_updates * 5e-6)


def test_runs_at_one_hardness_price_no_other():
    (here,), (there,) = (leadline.plan(timed_runs((8,)), hardness=n) for n in (8, 9))
    assert here.member_updates == here.ensemble_size * 50_000 * 8 / 20
    assert there.member_updates is None and "one hardness" in there.note


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("law", ["best-of-k", "refined"])
def test_absurd_depths_have_plain_answers(law):
    counts = law_counts((0.85,))
    (easy,), (hard,) = (leadline.plan(counts, hardness=n, law=law) for n in (1e-300, 1e14))
    assert (easy.ensemble_size, hard.ensemble_size) == (1, None)
    assert "No ensemble" in hard.note


@pytest.mark.parametrize(
    "wrong",
    [
        *({"hardness": value} for value in (0, math.nan, math.inf, "deep")),
        *({"probability": value} for value in (0, 1, 90)),
        {"law": "refine"},
    ],
)
def test_a_bad_request_is_refused_by_name(wrong):
    with pytest.raises(leadline.InputError, match=next(iter(wrong))):
        leadline.plan(**{"hardness": 10} | wrong)


def test_an_agent_without_an_ensemble_is_offered_no_size():
    runs = table(scaling_rows(0.8, (1,), (4, 6, 8, 10), 16)).drop(columns="agent.ensemble_size")

    (plan,) = leadline.plan(runs, hardness=12)

    assert (plan.ensemble_size, plan.note) == (None, "This agent has no ensemble_size to choose.")
