"""Actions that come, go and change, and logs whose policy changed."""

import numpy as np
import pandas as pd
import pytest
from shops import OFFERS, customers, log_of, taught

import leadline


def serve(bandit, rates, batches, rng, size=200):
    """Each batch's share of the first action."""
    shares = []
    for _ in range(batches):
        rows = customers(size, rng.integers(2**32))
        chosen = bandit.decide(rows)["action"]
        bandit.learn(rows, chosen, rng.random(size) < np.array(rates)[chosen.map(OFFERS.index)])
        shares.append((chosen == OFFERS[0]).mean())
    return shares


def after_a_random_log(rates, rng, rows=6000):
    log = log_of(rows)
    paid = rng.random(rows) < np.array(rates)[log.action.map(OFFERS.index)]
    return taught(log.assign(reward=paid), seed=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "after"),
    [((0.05, 0.15, 0.05), (0.3, 0.15, 0.05)), ((0.15, 0.4, 0.05), (0.15, 0.05, 0.05))],
)
def test_it_follows_a_change_with_no_setting(before, after):
    rng = np.random.default_rng(0)
    shares = serve(after_a_random_log(before, rng), after, 30, rng)

    assert shares[0] < 0.1 and np.mean(shares[-5:]) > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("arrival", ["steadily", "clicks first", "with good and bad days"])
def test_it_forgets_nothing_while_the_actions_stay_as_they_are(arrival):
    rng, rates = np.random.default_rng(0), np.array([0.05, 0.15, 0.1])
    bandit = after_a_random_log(rates, rng, 1000)
    for day in range(28):
        log = log_of(200, seed=day + 1)
        level = rng.uniform(0.5, 1.5) if "days" in arrival else 1
        log["reward"] = rng.random(200) < level * rates[log.action.map(OFFERS.index)]
        for part in (log[log.reward], log[~log.reward]) if arrival == "clicks first" else [log]:
            bandit.learn(part[["age", "region"]], part.action, part.reward)

    assert bandit._known.added == 6600


def test_a_new_action_gets_a_tenth_of_the_decisions_until_its_rewards_arrive():
    rows, bandit = customers(8000, seed=1), leadline.Bandit(OFFERS[:2])
    log = log_of(8000).query("action != 'bundle'")
    bandit.learn(log[["age", "region"]], log.action, log.reward)
    bandit.add_actions(["bundle"])
    choices = bandit.decide(rows)

    tried = choices.action == "bundle"
    assert 200 < tried.sum() < 1000
    assert choices.probability[tried].max() < 0.11
    bandit.learn(rows[tried], "bundle", 100)
    assert bandit.probabilities(rows)["bundle"].mean() > 0.9


def test_a_removed_action_is_never_offered_but_its_late_rewards_count(bandit, tmp_path):
    north = {"age": 20, "region": "north"}
    bandit.remove_actions(["voucher"])
    bandit.learn(north, "voucher", 60)
    bandit.save(tmp_path / "shop.npz")
    bandit = leadline.Bandit.load(tmp_path / "shop.npz")

    assert bandit.actions == ("none", "bundle") == tuple(bandit.predict(north)[0].index)
    assert "voucher" not in set(bandit.decide([north] * 3000).action)
    for allowed in ("voucher|bundle", [False, True]):
        assert tuple(bandit.decide(north, allowed=allowed)) == ("bundle", 1)
    for names, message in [(["nun"], "nearest is 'none'"), (OFFERS, "leave no action")]:
        with pytest.raises(leadline.InputError, match=message):
            bandit.remove_actions(names)
    bandit.add_actions("voucher")
    assert bandit.probabilities(north).idxmax() == "voucher"


def test_removed_actions_make_room_for_new_ones(bandit, monkeypatch):
    monkeypatch.setattr("leadline.bandit.learning.MAX_ACTIONS", 3)
    bandit.remove_actions("none")
    bandit.add_actions(["gift"])

    mean, _ = bandit.predict({"age": 30, "region": "north"})
    assert list(mean.index) == ["voucher", "bundle", "gift"]
    np.testing.assert_allclose(mean[:2], [60, 30], atol=3)


def ramp(rows, least, rng):
    """A voucher's share rises with the base rate, and it is 5 points worse throughout."""
    when = np.linspace(0, 1, rows)
    share = least + (1 - 2 * least) * when
    new = rng.random(rows) < share
    return customers(rows).assign(
        action=np.where(new, "voucher", "none"),
        reward=1.0 * (rng.random(rows) < 0.1 + 0.4 * when - 0.05 * new),
        probability=np.where(new, share, 1 - share),
    )


@pytest.mark.parametrize(
    ("least", "days"),
    [(0.1, 1), *(pytest.param(*case, marks=pytest.mark.slow) for case in [(0.01, 1), (0.1, 8)])],
)
def test_logged_probabilities_undo_a_ramp(least, days):
    log, bandit = ramp(8000, least, np.random.default_rng(0)), leadline.Bandit(OFFERS)
    for rows in np.split(np.arange(8000), days):
        day = log.iloc[rows].sample(frac=1, random_state=0)
        bandit.learn(day[["age", "region"]], day.action, day.reward, probabilities=day.probability)

    assert bandit.probabilities(customers(200), allowed="none|voucher")["none"].mean() > 0.6


def priced(rng):
    items = pd.DataFrame({"price": rng.uniform(5, 100, 400)}).rename(index="item {}".format)
    return items, lambda price: 0.4 * np.exp(-(((price - 60) / 20) ** 2))


@pytest.mark.slow
def test_described_actions_learn_from_each_other_and_a_new_one_from_its_description(tmp_path):
    rng = np.random.default_rng(0)
    (items, demand), taken = priced(rng), rng.integers(400, size=8000)
    bandit, rates = leadline.Bandit(items), demand(items.price.to_numpy())
    bandit.learn(customers(8000), items.index[taken], rng.random(8000) < rates[taken])
    bandit.save(tmp_path / "items.npz")
    bandit, fresh = leadline.Bandit.load(tmp_path / "items.npz"), customers(50, seed=1)

    earned = (bandit.probabilities(fresh) @ rates).mean()
    assert earned - rates.mean() > 0.75 * (rates.max() - rates.mean())
    bandit.add_actions(pd.DataFrame({"price": [60, 10]}, ["fair", "cheap"]))
    np.testing.assert_allclose(bandit.predict(fresh)[0].mean()[-2:], [0.4, 0], atol=0.07)
    with pytest.raises(leadline.InputError, match="a DataFrame that describes them"):
        bandit.add_actions(["bare"])


@pytest.mark.slow
def test_an_action_that_beats_its_description_is_found():
    rng = np.random.default_rng(0)
    (items, demand), taken = priced(rng), rng.integers(100, size=8000)
    bandit, rates = leadline.Bandit(items[:100]), demand(items.price.to_numpy())
    rates[7] = 0.9
    bandit.learn(customers(8000), items.index[taken], rng.random(8000) < rates[taken])

    assert bandit.probabilities(customers(50)).mean().idxmax() == "item 7"
