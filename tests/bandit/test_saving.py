import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from shops import OFFERS, customers, log_of

import leadline

# Written by version 1, and never again.
FIXTURE = Path(__file__).parents[1] / "fixtures" / "bandit-1"


def test_a_loaded_copy_goes_on_exactly(bandit, tmp_path):
    bandit.learn({"age": None, "region": "east"}, "none", 3)
    bandit.decide(customers(7))
    bandit.save(tmp_path / "shop.npz")
    copies = [leadline.Bandit.load(tmp_path / "shop.npz"), pickle.loads(pickle.dumps(bandit))]

    log, results = log_of(100, seed=1), []
    for one in (bandit, *copies):
        one.learn(log[["age", "region"]], log.action, log.reward)
        results.append(one.decide(customers(300)))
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
    assert (bandit.decide(rows[list(bandit.columns)])["action"] == "none").all()


def test_the_file_names_no_code():
    with np.load(FIXTURE / "shop.npz", allow_pickle=False) as arrays:
        assert "leadline" not in str(arrays["facts"]).lower()
        assert {arrays[name].dtype.kind for name in arrays} == set("fiU")


@pytest.mark.parametrize(
    ("facts", "arrays", "message"),
    [
        ({"bandit": 2}, {}, "version 2.*Upgrade"),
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
    with pytest.raises(leadline.StoreError, match=r"No space left on device\. No file was changed"):
        bandit.save(tmp_path / "shop.npz")
    assert leadline.Bandit.load(tmp_path / "shop.npz").actions == ("old",)
    assert len(list(tmp_path.iterdir())) == 1
