import concurrent.futures

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from shops import OFFERS, customers, expected, log_of

import leadline

ROW = {"age": 30, "region": "south"}


def test_before_any_reward_it_draws_uniformly_among_the_allowed():
    bandit = leadline.Bandit(OFFERS)

    assert bandit.decide({})["probability"] == pytest.approx(1 / 3)
    choices = bandit.decide(customers(50), allowed=["none", "bundle"])
    assert set(choices["action"]) == {"none", "bundle"} and set(choices["probability"]) == {0.5}
    assert np.isinf(bandit.predict({})[1]).all()


def test_it_finds_the_best_offers_and_their_worth(bandit):
    fresh = customers(500, seed=1).set_axis(range(1000, 1500))
    choices, (mean, std), truth = bandit.decide(fresh), bandit.predict(fresh), expected(fresh)

    assert choices.index.equals(fresh.index) and list(choices) == ["action", "probability"]
    earned = truth[np.arange(500), choices["action"].map(OFFERS.index)]
    assert (truth.max(axis=1) - earned).mean() < 0.3  # Random offers lose 15.
    assert ((mean - truth).abs() < 1.96 * std).to_numpy().mean() > 0.85
    assert std.to_numpy().mean() < 2.5  # Half of the noise in one reward.


def test_stated_probabilities_are_the_frequencies_of_choices(bandit):
    ages = pd.DataFrame({"age": np.arange(25, 35, 0.1), "region": "south"})
    unsure = ages.iloc[(bandit.probabilities(ages)["none"] - 0.7).abs().argmin()]
    choices = bandit.decide(pd.DataFrame(dict(unsure), range(20_000)))

    seen = choices.groupby("action")["probability"].agg(["count", "min", "max"])
    np.testing.assert_allclose(seen["min"], seen["max"], rtol=1e-3)
    assert (seen["count"] > 2000).sum() >= 2
    for times, chance, _ in seen.itertuples(index=False):
        assert stats.binomtest(times, 20_000, chance).pvalue > 0.001


def test_each_lone_decision_is_a_fresh_draw():
    bandit = leadline.Bandit(OFFERS)

    assert {bandit.decide(ROW).action for _ in range(40)} == set(OFFERS)


def test_every_form_of_a_row_gets_the_same_answer(bandit):
    wanted = bandit.predict(pd.DataFrame([ROW]))[0].iloc[0]
    forms = [ROW, pd.Series(ROW), [30, "south"], {"Region": "SOUTH ", "AGE": "30"}]

    for row in forms:
        np.testing.assert_allclose(bandit.predict(row)[0], wanted, rtol=1e-5)
    for rows in ([ROW] * 2, np.array([[30, "south"]] * 2, object)):
        np.testing.assert_allclose(bandit.predict(rows)[0], [wanted] * 2, rtol=1e-5)
    assert bandit.decide(customers(0)).empty


def test_every_form_of_a_mask_allows_the_same_actions(bandit):
    rows, mask = customers(2), np.array([[True, False, True], [False, True, False]])
    forms = [
        mask.astype(int),
        mask.tolist(),
        pd.DataFrame(mask, columns=OFFERS).iloc[:, ::-1],
        [["none", "bundle"], ["voucher"]],
        pd.Series(["none | Bundle", "voucher"]),
    ]

    for allowed in forms:
        found = bandit.probabilities(rows, allowed=allowed)
        pd.testing.assert_frame_equal(found, bandit.probabilities(rows, allowed=mask))
    for allowed in ("voucher", mask[1], [0, 1, 0], {"voucher": True, "none": False}):
        assert tuple(bandit.decide(ROW, allowed=allowed)) == ("voucher", 1)


def test_no_forbidden_action_has_a_chance_whatever_the_row(bandit):
    @given(
        arrays(bool, 3).filter(np.any),
        st.floats(-1e99, 1e99) | st.none(),
        st.text("aN ", max_size=3),
    )
    @settings(max_examples=30, derandomize=True, deadline=None)
    def check(mask, age, region):
        row = {"age": age, "region": region}
        chances, choice = bandit.probabilities(row, allowed=mask), bandit.decide(row, allowed=mask)
        assert chances[~mask].sum() == 0 and chances.sum() == pytest.approx(1)
        assert (
            choice.probability == pytest.approx(chances[choice.action]) and choice.probability > 0
        )

    check()


def test_an_absent_key_is_a_gap_and_that_is_said_once(bandit, caplog):
    gap = bandit.predict({"age": None, "region": "north", "id": 1})[0]
    for _ in range(2):
        assert bandit.predict({"region": "north"})[0].equals(gap)

    assert caplog.messages == ["A row has no 'age', which counts as a gap."]


def test_threads_decide_while_others_learn_and_no_reward_is_lost(bandit):
    log = log_of(80, seed=2)

    def work(row):
        bandit.learn(log[["age", "region"]].iloc[row], log.action[row], log.reward[row])
        return bandit.probabilities({"age": 20, "region": "north"}).idxmax()

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(80))) == {"voucher"}
    assert "380 rewards" in repr(bandit)
