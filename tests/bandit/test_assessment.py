import numpy as np
import pandas as pd
import pytest
from shops import OFFERS, customers, expected, log_of

import leadline

LOG = log_of(300, seed=5)


@pytest.mark.slow
def test_it_estimates_what_the_best_policy_earns():
    found, best = leadline.assess(LOG), expected(customers(10_000)).max(axis=1).mean()

    for estimate in (found.doubly_robust, found.self_normalised, found.inverse_propensity):
        assert estimate.low < best < estimate.high
    assert found.doubly_robust.high - found.doubly_robust.low < 5 and found.gain.low > 10
    assert found.logged.value == pytest.approx(LOG.reward.mean())
    assert "Context: age (number), region (text)." in str(found)
    assert "<th>The log itself</th>" in (shown := found._repr_html_()) and "Context: age" in shown


@pytest.mark.slow
def test_a_rule_is_weighed_as_by_hand():
    def rule(contexts):
        assert list(contexts) == ["age", "region"]
        return np.where(contexts.region == "north", "voucher", "none")

    found, agreeing = leadline.assess(LOG, policy=rule), LOG[rule(LOG.iloc[:, :2]) == LOG.action]

    assert found.self_normalised.value == pytest.approx(agreeing.reward.mean())
    assert found.inverse_propensity.value == pytest.approx(3 * agreeing.reward.sum() / len(LOG))
    assert found.effective_sample_size == pytest.approx(len(agreeing))


@pytest.mark.slow
def test_the_logging_policy_earns_the_log_s_own_mean():
    found = leadline.assess(LOG[:40], policy=leadline.Bandit(OFFERS[::-1]))

    assert found.inverse_propensity.value == pytest.approx(found.logged.value)
    assert "Only about 40 rows" in found.notes[0]


@pytest.mark.slow
def test_a_saved_policy_is_held_to_the_allowed_actions(bandit):
    log = LOG[LOG.action != "voucher"].assign(probability=0.5, open="none|bundle")
    found = leadline.assess(log, policy=bandit, allowed="open")

    assert (
        found.doubly_robust.low
        < np.maximum(np.arange(20, 60), 30).mean()
        < found.doubly_robust.high
    )


@pytest.mark.slow
def test_no_row_scores_a_policy_that_memorised_it():
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.normal(size=(100, 14))).assign(
        action=rng.choice(OFFERS, 100), reward=rng.normal(size=100), probability=1 / 3
    )
    cheat = leadline.Bandit(OFFERS)
    cheat.learn(log.iloc[:, :14], log.action, log.reward)

    assert leadline.assess(log, policy=cheat.probabilities).self_normalised.low > 0
    honest = leadline.assess(log).self_normalised
    assert honest.low < 0 < honest.high


def test_it_refuses_a_log_that_could_not_do_what_the_policy_does():
    log = LOG[(LOG.action != "voucher") | (LOG.region == "south")]
    log = log.assign(probability=np.where(log.region == "south", 1 / 3, 1 / 2))
    policy = np.where(log.region == "north", "voucher", "none")

    with pytest.raises(leadline.InputError, match="had no chance in the log"):
        leadline.assess(log, policy=policy)


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (LOG.drop(columns="probability"), {}, "cannot answer without the chance"),
        (LOG, {"probability": ""}, "cannot answer without the chance"),
        (LOG.assign(probability=LOG.probability.mask(LOG.index == 7)), {}, "index 7, probab"),
        (LOG.assign(probability=33), {}, "index 0, probability: '33' is not from"),
        (LOG.assign(probability=1), {}, "never tried an alternative"),
        (LOG.assign(reward=0), {}, "Every reward is the same"),
        (LOG, {"policy": np.ones((300, 2)) / 2}, "for each row and logged action"),
        (LOG, {"group": "region"}, "A log of 2 units"),
        (LOG, {"time": "region"}, "is not a time"),
        (LOG.assign(w=0), {"weight": "w"}, "weight: '0' is not from"),
        (LOG[:5], {}, "A log of 5 rows cannot answer"),
        (LOG, {"policy": "gift"}, "'gift' was never tried"),
        (LOG, {"policy": leadline.Bandit([*OFFERS, "gift"])}, "'gift' was never tried"),
        (LOG.assign(open="none|gift"), {"allowed": "open"}, "'gift' was never tried"),
        (LOG.assign(open="none"), {"allowed": "open"}, "is not allowed in that row"),
        (LOG, {"policy": pd.DataFrame(0.5, LOG.index, OFFERS)}, "do not sum to 1"),
        (LOG, {"reward": "age", "weight": "age"}, "must name different columns"),
        (LOG, {"ignore": ["id"]}, "Unknown column 'id'"),
        ("log.csv", {}, "must be a DataFrame"),
    ],
)
def test_it_says_when_the_log_cannot_answer(log, options, message):
    with pytest.raises(leadline.InputError, match=message):
        leadline.assess(log, **options)
