"""Names stay text, and dates and tags are read as people write them."""

import numpy as np
import pandas as pd
import pytest
from shops import OFFERS, log_of, taught

import leadline

DAYS = pd.date_range("2025-03-01 09:30", periods=60, freq="D")


def dated(written):
    return log_of(60).assign(day=DAYS.strftime(written))


def test_names_that_would_be_one_number_are_different_actions():
    bandit = leadline.Bandit(["1.1", "1.10", "007", "x9Kq", "x9kQ"])

    assert bandit.decide({}, allowed="1.10").action == "1.10"
    assert bandit.decide({}, allowed=[7]).action == "007"  # As pandas would read it back.
    for name in ("7", 1.1, "X9KQ"):
        with pytest.raises(leadline.InputError, match="not among"):
            bandit.learn({}, name, 1)


def test_a_long_id_keeps_its_digits_or_is_refused():
    ids = [1790000000000000001, 1790000000000000002, 0.5]

    assert set(leadline.Bandit(ids).decide([{}] * 200).action) == set(ids)
    with pytest.raises(leadline.InputError, match="Read long IDs as text"):
        leadline.assess(log_of(30).assign(action=1.79e18))


def test_ids_and_codes_in_a_context_are_text():
    log = log_of(90).assign(store_id=np.arange(90) % 3, code=["007", "7", "7.0"] * 30)
    bandit = taught(log.assign(reward=np.tile([0, 50, 100], 30)))

    assert (bandit.columns["store_id"], bandit.columns["code"]) == ("text", "text")
    means = bandit.predict([{"code": code} for code in ("007", "7", "7.0")])[0].mean(axis=1)
    assert (means.diff()[1:] > 10).all()


@pytest.mark.parametrize(
    "written",
    [
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%Y/%m/%d %H:%M",
        "%d %b %Y %H:%M",
        "%d.%m.%Y %H:%M",
        "%A, %B %d, %Y %H:%M",
        "%d-%b-%y %H:%M",
    ],
)
def test_a_date_means_the_same_however_it_is_written(written):
    bandit, plain = taught(dated(written)), taught(dated("%Y-%m-%dT%H:%M"))
    # Alone, the second of March could be the third of February.
    row = {"day": DAYS[1].strftime(written)}

    assert bandit.columns["day"] == "date"
    assert bandit.predict(row)[0].equals(plain.predict({"day": DAYS[1]})[0])


def test_dates_that_could_be_read_two_ways_get_a_message():
    with pytest.raises(leadline.InputError, match=r"'02/03/2025'.*day or its month comes first"):
        taught(dated("%d/%m/%Y")[1:12])


def test_tags_are_learnt_in_any_combination_and_form():
    rng, log = np.random.default_rng(0), log_of(400)
    tags = [list(rng.choice(list("abcde"), rng.integers(4), replace=False)) for _ in range(400)]
    bandit = leadline.Bandit(OFFERS)
    paid = [10 * ("a" in some) + 20 * ("b" in some) for some in tags]
    bandit.learn(pd.DataFrame({"likes": tags}), log.action, paid)

    forms = [[], ["a"], ("b", "new"), {"a", "b"}, "b | a", "['a', 'b']", np.array(["b", "a"])]
    means = bandit.predict([{"likes": form} for form in forms])[0].mean(axis=1)
    np.testing.assert_allclose(means, [0, 10, 20, 30, 30, 30, 30], atol=3)
    with pytest.raises(leadline.InputError, match="For several rows, give a DataFrame"):
        bandit.decide({"likes": ["a", "b"], "age": [20, 30]})
