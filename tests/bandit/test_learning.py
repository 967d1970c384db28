import numpy as np
import pandas as pd
import pytest
from shops import OFFERS, customers, log_of, taught
from support import slow_except

import leadline


def test_it_learns_from_the_first_rewards_of_any_shape():
    bandit = leadline.Bandit(OFFERS)
    bandit.learn({}, "none", np.array([7.0]))
    assert bandit.predict({})[0]["none"] == 7
    bandit.learn({}, ["voucher"], 9)

    assert bandit.predict({})[0].idxmax() == "voucher"


@pytest.mark.parametrize("change", slow_except([(0.001, 0), (1000, 0), (1, 1e9)], (1, 1e9)))
def test_the_scale_and_offset_of_rewards_change_no_probability(bandit, change):
    (scale, shift), log, fresh = change, log_of(300), customers(100, seed=1)
    other = taught(log.assign(reward=scale * log.reward + shift))

    np.testing.assert_allclose(other.probabilities(fresh), bandit.probabilities(fresh), atol=0.01)
    (mean, std), (other_mean, other_std) = bandit.predict(fresh), other.predict(fresh)
    np.testing.assert_allclose((other_mean - shift) / scale, mean, atol=0.05)
    np.testing.assert_allclose(other_std / scale, std, rtol=0.02)


def test_one_reward_between_refits_moves_only_its_own_action(bandit):
    row = {"age": 40, "region": "north"}
    mean, std = bandit.predict(row)
    bandit.learn(row, "bundle", 70)

    new_mean, new_std = bandit.predict(row)
    assert list(new_mean > mean) == list(new_std < std) == [False, False, True]


def test_new_categories_and_columns_are_learnt(bandit):
    rows = log_of(150, seed=3).assign(region="west", member=True)
    bandit.learn(rows[["age", "region", "member"]], rows.action, 90 * (rows.action == "none"))

    assert bandit.columns == {"age": "number", "region": "text", "member": "number"}
    assert bandit.decide({"age": 50, "region": "west", "member": True}).action == "none"
    assert bandit.decide({"age": 20, "region": "north", "member": None}).action == "voucher"


def test_dates_gaps_and_coded_categories_carry_their_meaning():
    log = log_of(400)
    days = pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(400), "D")
    spend = np.where(np.arange(400) % 5 == 0, np.nan, log.age)
    contexts = pd.DataFrame({"day": days, "spend": spend, "shop": np.arange(400) % 3})
    paid = 10.0 * (days.day_name() == "Saturday") + 20 * np.isnan(spend) + 40 * (contexts.shop == 1)
    bandit = leadline.Bandit(OFFERS, text=["shop"])
    bandit.learn(contexts, log.action, paid)

    assert bandit.columns == {"day": "date", "spend": "number", "shop": "text"}
    rows = [("2026-03-06", 30, 0), ("2026-03-07", 30, 2), ("2026-03-06", None, "1")]
    # Each action has seen 19 Saturdays, so the prior still shrinks that effect.
    np.testing.assert_allclose(bandit.predict(rows)[0].mean(axis=1), [0, 10, 60], atol=4)


GOOD = log_of(5).set_axis(list("abcde"))


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("action", "cash", "index d, action: 'cash' is not among the bandit's actions: none, vou"),
        ("action", None, "index d, action: the value is missing"),
        ("reward", "lots", "index d, reward: 'lots' is not a number"),
        ("reward", np.nan, "index d, reward: the value is missing. Leave out"),
        ("reward", np.inf, "index d, reward: 'inf' is not a finite number"),
        ("age", "3o", "index d, column 'age': '3o' is not a number"),
        ("age", -np.inf, "index d, column 'age': '-inf' is not a finite number"),
        ("region", ["a"], "index d, column 'region': .* is not a single value"),
    ],
)
def test_a_bad_row_is_named_and_changes_nothing(bandit, tmp_path, column, value, message):
    log = GOOD.astype(object).assign(new=1.0)
    log.at["d", column] = value
    bandit.save(tmp_path / "before")

    with pytest.raises(leadline.InputError, match=message):
        bandit.learn(log[["age", "region", "new"]], log.action, log.reward)
    bandit.save(tmp_path / "after")
    np.testing.assert_equal(*(dict(np.load(tmp_path / name)) for name in ("before", "after")))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b: b.decide(GOOD, allowed=np.eye(5, 3) > 0), "index d allows no action"),
        (lambda b: b.decide({}, allowed=[]), "The row allows no action"),
        (lambda b: b.decide(GOOD, allowed=[["none"]] * 4 + [["x"]]), "index e, allowed: 'x'"),
        (lambda b: b.decide(GOOD, allowed=np.ones((5, 2))), "for each row and action"),
        (lambda b: b.decide(GOOD[["age"]]), "has no column 'region'"),
        (lambda b: b.decide(np.zeros(3)), "has 3 columns, but the bandit has learnt from 2"),
        (lambda b: leadline.Bandit(range(3)).decide({}, allowed=[1, 0, 1]), "names or a mask"),
        (lambda b: b.decide(None), "Give the contexts as"),
        (lambda b: b.learn(GOOD, GOOD.action[:2], 1), "5 row.* but 2 of actions"),
        (lambda b: b.learn(GOOD, GOOD.action, GOOD.reward[::-1]), "index of the rewards differs"),
        (lambda b: b.learn(pd.DataFrame(np.ones((1, 1000))), "none", 1), "over the limit of 1,000"),
        (lambda b: b.add_actions(["Voucher"]), "are one name"),
        (lambda b: leadline.Bandit("abc"), "as a list of names"),
        (lambda b: leadline.Bandit(range(1001)), "from 1 to 1,000 actions"),
        (lambda b: leadline.Bandit([None, 1]), "text or a finite number"),
        (lambda b: leadline.Bandit(OFFERS, seed=-1), "whole number from 0"),
        (lambda b: leadline.Bandit(OFFERS, settings={"epsilon": 0.1}), "agent.epsilon"),
        (lambda b: leadline.Bandit(OFFERS, text=["zip"]).learn(GOOD, "none", 1), "column 'zip'"),
    ],
)
def test_a_bad_call_says_what_is_wrong(bandit, call, message):
    with pytest.raises(leadline.InputError, match=message):
        call(bandit)


@pytest.mark.slow
def test_a_new_action_is_tried_and_kept_where_it_is_best(bandit):
    bandit.add_actions(["gift"])
    for seed in range(30):
        rows = customers(10, seed)
        chosen = bandit.decide(rows)["action"]
        north = rows.region == "north"
        usual = np.select([chosen == "none", chosen == "voucher"], [30, 10 + 50 * north], rows.age)
        bandit.learn(rows, chosen, np.where(chosen == "gift", 80 * ~north, usual))

    rows = [{"age": 25, "region": "north"}, {"age": 25, "region": "south"}]
    assert list(bandit.decide(rows)["action"]) == ["voucher", "gift"]


@pytest.mark.slow
def test_a_full_bandit_says_so_follows_a_change_and_keeps_its_size(tmp_path, caplog):
    bandit = taught(log_of(400), settings={"agent.replay_capacity": 200, "agent.epsilon": 0.3})
    assert "drops 200 rows" in caplog.text
    for seed in range(25):
        log = log_of(10, seed)
        bandit.learn(log[["age", "region"]], log.action, 100 * (log.action == "none"))

    chances = bandit.probabilities({"age": 20, "region": "north"})
    np.testing.assert_allclose(chances, [0.8, 0.1, 0.1], atol=0.001)
    bandit.save(tmp_path / "full.npz")
    assert len(np.load(tmp_path / "full.npz.rows")["rewards"]) < 240


@pytest.mark.slow
def test_it_learns_what_no_linear_model_can_from_more_features_than_its_heads_take():
    rng = np.random.default_rng(0)
    points, taken = rng.normal(size=(3500, 2)), rng.integers(2, size=3500)
    rows = pd.DataFrame(points).join(
        pd.DataFrame(rng.choice(list("ab"), (3500, 45))).add_prefix("t")
    )
    right = (points.prod(axis=1) > 0).astype(int)
    bandit = leadline.Bandit([0, 1], seed=0)
    bandit.learn(rows[:3000], taken[:3000], (taken == right)[:3000])

    assert (bandit.decide(rows[3000:])["action"] == right[3000:]).mean() > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(("low", "high"), [(0, 0.01), (100, 150)])
def test_it_settles_on_the_best_of_three_arms_at_any_scale(low, high):
    bandit, rng, chosen = leadline.Bandit([0, 1, 2], seed=0), np.random.default_rng(0), []
    for _ in range(40):
        rows = pd.DataFrame(index=range(25))
        chosen.append(arms := bandit.decide(rows)["action"].to_numpy())
        bandit.learn(rows, arms, np.where(rng.random(25) < 0.3 + 0.2 * arms, high, low))

    assert np.mean(np.ravel(chosen) == 2) > 0.85
