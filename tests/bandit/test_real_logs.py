"""Logs whose rows are not independent, steady or innocent, each with its known answer."""

import numpy as np
import pandas as pd
import pytest
from shops import OFFERS, customers, log_of, taught
from support import SHARED

import leadline

needs_data = pytest.mark.skipif(not SHARED.exists(), reason="needs logs that are not ours to ship")
slow = pytest.mark.slow


def holds(estimate, truth):
    return estimate.low <= truth <= estimate.high


def clicks(rows, rates=(0.1, 0.2, 0.3), seed=0):
    log, rng = log_of(rows, seed), np.random.default_rng([seed, 2])
    chances = log.action.map(dict(zip(OFFERS, rates, strict=True)))
    return log.assign(reward=1.0 * (rng.random(rows) < chances))


def returning(seed=0, units=300):
    """Ten rows each, one draw of the action for them all, and actions that have no effect."""
    rng = np.random.default_rng(seed)
    people = customers(units, seed).assign(
        income=rng.normal(4e4, 1e4, units).round(), action=rng.choice(OFFERS, units)
    )
    log = people.assign(reward=rng.normal(50, 20, units)).loc[rng.permutation(10 * units) // 10]
    noise = rng.normal(0, 3, len(log))
    return log.assign(reward=log.reward + noise, probability=1 / 3).reset_index(names="who")


@slow
@needs_data
def test_hillstrom_s_visits_and_conversions_are_not_context():
    log = pd.read_csv(SHARED / "data" / "hillstrom.csv.gz").assign(probability=1 / 3)
    found = leadline.assess(log, action="treatment", reward="spend", policy="Mens E-Mail")

    assert holds(found.doubly_robust, 1.42) and 0 < found.gain.low < 0.37 < found.gain.high
    assert not {"visit", "conversion"} & set(found.columns)


@slow
@needs_data
def test_each_open_bandit_log_estimates_the_other_s_click_rate():
    random, thompson = (
        pd.read_csv(SHARED / "data" / f"open-bandit-{name}.csv.gz")
        for name in ("random", "thompson")
    )
    for log, other in ((random, thompson), (thompson, random)):
        shares = pd.crosstab(other.position, other.item_id, normalize="index")
        policy = shares.loc[log.position].to_numpy()
        found = leadline.assess(log, action="item_id", reward="click", policy=policy)
        assert holds(found.doubly_robust, other.click.mean())


@slow
def test_a_column_that_describes_the_chosen_offer_is_left_out():
    log = clicks(3000)
    log["discount"] = log.action.map({"none": 0, "voucher": 10, "bundle": 25})
    found = leadline.assess(log, policy="bundle")

    assert holds(found.doubly_robust, 0.3) and not holds(found.doubly_robust, 0.22)
    assert "'discount' is left out" in str(found)


@pytest.mark.parametrize("noise", [1, 25])
def test_a_column_that_only_leans_towards_the_action_is_refused_by_name(noise):
    log = clicks(3000)
    log["seconds"] = np.random.default_rng(0).normal(25 * (log.action == "bundle"), noise)

    with pytest.raises(leadline.InputError, match="predicted by 'seconds' than"):
        leadline.assess(log, policy="bundle")


@slow
def test_a_column_that_restates_the_reward_is_left_out():
    log = log_of(3000)
    log["reward"] = np.random.default_rng(0).normal(10 + 0.3 * (log.action == "bundle"), 5)
    found = leadline.assess(log.assign(margin=(0.3 * log.reward).round(1)), policy="bundle")

    assert found.gain == leadline.assess(log, policy="bundle").gain and found.gain.low > 0


@slow
def test_a_later_outcome_that_is_too_faint_to_name_widens_the_interval():
    log = clicks(3000)
    opened = np.maximum(log.reward, np.random.default_rng(5).random(3000) < 0.5)
    found = leadline.assess(log.assign(opened=opened), policy="bundle")

    assert "opened" in found.columns and holds(found.gain, 0.1)


def test_probabilities_that_the_actions_belie_are_refused():
    log = clicks(3000)

    with pytest.raises(leadline.InputError, match="'none' was taken more often"):
        leadline.assess(log.assign(action=log.action.mask(log.index % 3 == 0, "none")))


WEEKS = np.random.default_rng(0).integers(8, size=4000)
DAYS = pd.Timestamp("2025-01-06") + pd.to_timedelta(7 * WEEKS, "D")
OTHER_DAYS = DAYS[np.random.default_rng(1).permutation(4000)]
TIMES = {
    "dates": {"x": DAYS},
    "dates as text": {"x": DAYS.strftime("%d/%m/%Y")},
    "periods": {"x": DAYS.to_period("W")},
    "numbered weeks": {"Week No": WEEKS},
    "named weeks": {"week": DAYS.strftime("%G-W%V")},
    "seconds": {"created_at": 1_700_000_000 + 604_800 * WEEKS},
    "a later date too": {"sent": DAYS, "renewal": OTHER_DAYS + pd.Timedelta(days=400)},
    "a counter": {"Unnamed: 0": WEEKS.argsort(kind="stable").argsort()},
}


@slow
@pytest.mark.parametrize("form", TIMES)
def test_no_row_is_scored_by_a_bandit_that_saw_its_future(form):
    log, best = log_of(4000), np.array(OFFERS)[[0, 1, 2, 0, 2, 1, 0, 1]][WEEKS]
    paid = np.random.default_rng(2).random(4000) < 0.1 + 0.3 * (log.action == best)
    log = log.assign(reward=1.0 * paid, **TIMES[form])
    gain = leadline.assess(log.sort_values("Unnamed: 0") if form == "a counter" else log).gain

    # A policy that knew each week's best would gain 0.2.
    assert holds(gain, 0) and gain.value < 0.04


@slow
@pytest.mark.parametrize("form", ["no ID", "an ID", "a changing column", "dates", "named", "index"])
def test_returning_customers_show_no_gain_in_an_a_a_test(form):
    log, rng = returning(), np.random.default_rng(1)
    who = log.pop("who")
    more = {
        "an ID": {"customer_id": who, "basket": rng.normal(size=3000)},
        "a changing column": {"basket": rng.normal(size=3000)},
        "dates": {"day": pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(3000), "h")},
        "named": {"who": who},
    }
    options = {"group": "who"} if form == "named" else {}
    log = log.drop(columns="income").set_index(who) if form == "index" else log
    found = leadline.assess(log.assign(**more.get(form, {})), **options)

    assert holds(found.gain, 0) and holds(found.doubly_robust, 50)
    # A mean of 300 customers with a deviation of 20 is known to within 1.96 × 20 / √300.
    assert found.logged.high - found.logged.value == pytest.approx(2.26, rel=0.2)


@slow
def test_customers_who_look_alike_show_no_gain_either():
    assert holds(leadline.assess(returning().drop(columns=["who", "income"])).gain, 0)


@slow
@pytest.mark.parametrize("hidden", ["income", "who"])
def test_customers_are_units_though_each_row_had_its_own_draw(hidden):
    rng, log = np.random.default_rng(1), returning().drop(columns=hidden)
    log = log.assign(action=rng.choice(OFFERS, 3000), basket=rng.normal(size=3000))
    logged = leadline.assess(log).logged

    assert logged.high - logged.value == pytest.approx(2.26, rel=0.2)


@slow
def test_contexts_that_recur_by_chance_are_not_units():
    assert "unit" not in str(leadline.assess(log_of(2000)))


@slow
def test_an_action_that_has_had_no_click_may_yet_have_one():
    rng = np.random.default_rng(0)
    log = customers(6000).assign(action=rng.integers(20, size=6000), probability=0.05)
    log["reward"] = 1.0 * (rng.random(6000) < 0.005)
    found = leadline.assess(log, policy=log.groupby("action").reward.sum().idxmin())

    assert found.self_normalised.value == 0
    for estimate in (found.doubly_robust, found.self_normalised, found.inverse_propensity):
        assert 0 <= estimate.low < 0.005 < estimate.high < 0.02


@pytest.mark.parametrize("rows", [slice(None), slice(None, None, -1), slice(100, None)])
def test_a_bandit_is_not_assessed_on_rows_that_it_learnt_from(rows):
    log = log_of(400).assign(age=np.random.default_rng(0).normal(size=400))

    with pytest.raises(leadline.InputError, match="has learnt from rows of this log"):
        leadline.assess(log[rows], policy=taught(log[:300]))


def ruled(share):
    """Some customers always get nothing, and would pay nothing for a bundle."""
    log = log_of(2000).assign(vip=np.arange(2000) < share * 2000)
    log.loc[log.vip, ["action", "probability"]] = "none", 1
    return log.assign(reward=np.random.default_rng(0).normal(np.where(log.vip, 0, 12), 1))


def test_a_policy_that_the_log_often_gave_no_chance_is_refused():
    with pytest.raises(leadline.InputError, match=r"3\.0% of the policy's decisions had no chance"):
        leadline.assess(ruled(0.03), policy="bundle")


@slow
def test_a_few_rows_without_a_chance_get_bounds_and_the_default_policy_follows_the_rule():
    assert holds(leadline.assess(ruled(0.009), policy="bundle").doubly_robust, 12 * 0.991)
    found = leadline.assess(ruled(0.03))
    assert holds(found.doubly_robust, 12 * 0.97) and "In 60 rows" in str(found)


def test_an_action_that_a_few_rows_never_offered_is_seen_from_the_others_probabilities():
    log = log_of(2000).assign(young=np.arange(2000) < 100)
    log = log[~log.young | (log.action != "bundle")]

    with pytest.raises(leadline.InputError, match="had no chance"):
        leadline.assess(log.assign(probability=np.where(log.young, 1 / 2, 1 / 3)), policy="bundle")


@pytest.mark.parametrize(("offered", "chance"), [(OFFERS[:2], 0.5), (OFFERS[:1], 0.999)])
def test_a_gap_that_no_column_marks_is_seen_from_the_probabilities(offered, chance):
    log = log_of(2000)
    log.loc[:59, "action"], log.loc[:59, "probability"] = np.resize(offered, 60), chance

    with pytest.raises(leadline.InputError, match=r"3\.0% of the policy's decisions had no chance"):
        leadline.assess(log, policy="bundle")


def thinned():
    log = clicks(20_000, (0.02, 0.03, 0.04))
    log = log[(log.reward == 1) | (log.index % 10 == 0)]
    return log.assign(weight=10 - 9 * log.reward)


@slow
def test_a_log_that_keeps_a_tenth_of_its_non_clicks_is_weighed():
    found = leadline.assess(thinned(), policy="bundle")

    assert holds(found.doubly_robust, 0.04) and found.doubly_robust.high < 0.055
    assert holds(found.logged, 0.03) and "weight" not in found.columns


def test_a_bandit_learns_the_true_rates_from_weights():
    log, bandit = thinned(), leadline.Bandit(OFFERS)
    bandit.learn(log[["age", "region"]], log.action, log.reward, weights=log.weight)

    np.testing.assert_allclose(
        bandit.predict(customers(200))[0].mean(), [0.02, 0.03, 0.04], atol=0.008
    )


def test_a_weight_that_may_be_a_customer_s_or_has_an_unusual_name_is_asked_about():
    log = thinned()
    for name, values in {"weight": log.age, "n": log.weight, "kept": 1 / log.weight}.items():
        with pytest.raises(leadline.InputError, match=f"'{name}' may show how the rows were sam"):
            leadline.assess(log.drop(columns="weight").assign(**{name: values}))


@slow
def test_estimates_that_contradict_each_other_give_no_figure(monkeypatch):
    monkeypatch.setattr("leadline.bandit.audit.check_probabilities", lambda *_: None)
    log = log_of(2000)

    with pytest.raises(leadline.InputError, match=r"contradict each other.*spent"):
        leadline.assess(log.assign(spent=log.reward + log.index % 9), policy="none")


@slow
def test_an_array_of_probabilities_is_a_policy_and_any_usual_name_is_the_probability():
    log, chances = log_of(300), np.tile([0.5, 0.2, 0.3], (300, 1))
    frame = pd.DataFrame(chances, columns=sorted(OFFERS))
    found = leadline.assess(log.rename(columns={"probability": "Propensity Score"}), policy=chances)

    assert found.doubly_robust == leadline.assess(log, policy=frame).doubly_robust


@slow
def test_by_default_its_own_log_can_answer_for_another_policy():
    rates, rng = {"none": 0.1, "voucher": 0.2, "bundle": 0.3}, np.random.default_rng(0)
    rows = customers(20_000, seed=1)
    log = rows.join(taught(clicks(8000), seed=0).decide(rows))
    log["reward"] = 1.0 * (rng.random(len(log)) < log.action.map(rates))
    found = leadline.assess(log, policy="none")

    assert holds(found.doubly_robust, 0.1) and found.gain.high < 0
