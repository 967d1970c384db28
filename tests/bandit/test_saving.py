import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from shops import OFFERS, customers, log_of

import leadline

# Each was written by its version, and never again.
FIXTURE, SECOND = (Path(__file__).parents[1] / "fixtures" / f"bandit-{n}" for n in (1, 2))


def test_a_loaded_copy_goes_on_exactly(bandit, tmp_path):
    bandit.learn({"age": None, "region": "east"}, "none", 3)
    bandit.decide(customers(7))
    bandit.save(tmp_path / "shop.npz")
    copies = [leadline.Bandit.load(tmp_path / "shop.npz"), pickle.loads(pickle.dumps(bandit))]

    log, results = log_of(100, seed=1), []
    for one in (bandit, *copies):
        one.learn(log[["age", "region"]], log.action, log.reward)
        results.append(one.probabilities(customers(300)))
    assert results[0].equals(results[1]) and results[0].equals(results[2])


def test_a_seed_gives_a_copy_its_own_draws_and_names_keep_their_types(tmp_path):
    leadline.Bandit([5, 9.99, "free"]).save(path := tmp_path / "new.npz")
    copies = [leadline.Bandit.load(path, seed=seed) for seed in (1, 1, 2)]

    a, b, c = (one.decide(customers(30))["action"] for one in copies)
    assert a.equals(b) and not a.equals(c)
    assert [(name, type(name)) for name in copies[0].actions] == [
        (5, int),
        (9.99, float),
        ("free", str),
    ]


def test_the_first_version_still_predicts_what_it_did_and_learns_on():
    bandit = leadline.Bandit.load(FIXTURE / "shop.npz")
    rows = pd.read_csv(FIXTURE / "predictions.csv")

    np.testing.assert_allclose(
        bandit.predict(rows[list(bandit.columns)])[0], rows[OFFERS], atol=1e-3
    )
    bandit.learn(rows[list(bandit.columns)], "none", 1000)
    assert (bandit.probabilities(rows[list(bandit.columns)]).idxmax(axis=1) == "none").all()


def test_the_first_version_keeps_its_codes_dates_and_numbered_ids():
    bandit = leadline.Bandit.load(FIXTURE / "codes.npz")
    rows = pd.read_csv(FIXTURE / "codes.csv", dtype={"code": str})
    contexts, names = rows[list(bandit.columns)], ["7", "1.5", "Free"]

    assert bandit.actions == (7, 1.5, "Free")
    np.testing.assert_allclose(bandit.predict(contexts)[0], rows[names], atol=1e-3)
    bandit.learn(contexts, "007", rows["7"])
    np.testing.assert_allclose(bandit.predict(contexts)[0], rows[names], atol=5)


def test_the_first_version_is_saved_again_whole_with_its_rows_apart(tmp_path):
    leadline.Bandit.load(FIXTURE / "shop.npz").save(tmp_path / "shop.npz")
    bandit, rows = (
        leadline.Bandit.load(tmp_path / "shop.npz"),
        pd.read_csv(FIXTURE / "predictions.csv"),
    )

    np.testing.assert_allclose(
        bandit.predict(rows[list(bandit.columns)])[0], rows[OFFERS], atol=1e-3
    )
    with np.load(FIXTURE / "shop.npz") as old, np.load(tmp_path / "shop.npz.rows") as new:
        for name in ("numbers", "words", "actions", "rewards"):
            np.testing.assert_array_equal(new[name], old[name])


@pytest.mark.parametrize("name", ["shop", pytest.param("items", marks=pytest.mark.slow)])
def test_the_second_version_still_predicts_what_it_did_and_learns_on(name):
    bandit, rows = leadline.Bandit.load(SECOND / f"{name}.npz"), pd.read_csv(SECOND / f"{name}.csv")
    contexts = rows[list(bandit.columns)]

    assert bandit.actions == ("none", "bundle")
    np.testing.assert_allclose(bandit.predict(contexts)[0], rows[["none", "bundle"]], atol=1e-3)
    bandit.learn(contexts, "none", 1000)
    assert (bandit.predict(contexts)[0].idxmax(axis=1) == "none").all()


def test_the_file_names_no_code():
    with np.load(FIXTURE / "shop.npz", allow_pickle=False) as arrays:
        assert "leadline" not in str(arrays["facts"]).lower()
        assert {arrays[name].dtype.kind for name in arrays} == set("fiU")


@pytest.mark.parametrize(
    ("facts", "arrays", "message"),
    [
        ({"bandit": 3}, {}, "version 3.*Upgrade"),
        ({"bandit": None}, {}, "not a saved bandit"),
        ({"actions": ["one"]}, {}, "damaged"),
        ({"settings": {"network": "mine.py:Net"}}, {}, "damaged"),
        ({"features": {"numeric": [], "verbal": []}}, {}, "damaged"),
        ({}, {"rewards": np.zeros(2)}, "damaged"),
        ({}, {"rewards": np.array([{}])}, "damaged"),
    ],
)
def test_a_file_that_is_not_right_gets_one_message(tmp_path, facts, arrays, message):
    content = dict(np.load(FIXTURE / "shop.npz"))
    content["facts"] = json.dumps(json.loads(str(content["facts"])) | facts)
    np.savez(tmp_path / "odd.npz", **content | arrays)

    with pytest.raises(leadline.InputError, match=message):
        leadline.Bandit.load(tmp_path / "odd.npz")


def test_a_save_that_fails_leaves_the_last_one(bandit, tmp_path, monkeypatch):
    leadline.Bandit(["old"]).save(tmp_path / "shop.npz")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(leadline.StoreError, match="No space left on device"):
        bandit.save(tmp_path / "shop.npz")
    assert leadline.Bandit.load(tmp_path / "shop.npz").actions == ("old",)
    assert len(list(tmp_path.glob("*[!k]"))) == 1  # But for the lock.
