"""Many requests, workers and writers around one file."""

import concurrent.futures
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from shops import OFFERS, customers, log_of, taught

import leadline

ROW = {"age": 30, "region": "south"}


def teach(bandit, log, **options):
    bandit.learn(log[["age", "region"]], log.action, log.reward, **options)


def test_each_load_makes_fresh_draws(tmp_path):
    leadline.Bandit(OFFERS, seed=0).save(path := tmp_path / "shop.npz")

    assert {leadline.Bandit.load(path).decide({}).action for _ in range(60)} == set(OFFERS)
    assert {leadline.Bandit(OFFERS).decide({}).action for _ in range(60)} == set(OFFERS)


FORKING = """
import multiprocessing, sys
import leadline

def draws(_):
    bandit.probabilities({})
    leadline.Bandit.load(sys.argv[1]).decide({})
    return tuple(blank.decide([{}] * 20).action)

def learn(_):
    try:
        bandit.learn({}, "none", 1)
    except leadline.InputError as error:
        return str(error)

bandit, blank = leadline.Bandit.load(sys.argv[1]), leadline.Bandit(range(9), seed=0)
bandit.learn({}, "none", 1)
with multiprocessing.get_context("fork").Pool(3, maxtasksperchild=1) as pool:
    print(len(set(pool.map(draws, range(3), 1))), pool.map_async(learn, [0]).get(30))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_forked_workers_draw_apart_and_say_why_they_cannot_learn(bandit, tmp_path):
    bandit.save(tmp_path / "shop.npz")
    command = [sys.executable, "-c", FORKING, tmp_path / "shop.npz"]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout

    assert said.startswith("3 ") and "forked after JAX had started" in said


def test_writers_take_turns_and_a_stale_copy_cannot_undo_them(bandit, tmp_path):
    bandit.save(path := tmp_path / "shop.npz")

    def update(seed):
        with leadline.Bandit.updating(path) as latest:
            teach(latest, log_of(10, seed))

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(update, range(1, 5)))
    with pytest.raises(leadline.InputError, match="has changed since"):
        bandit.save(path)
    assert "340 rewards" in repr(leadline.Bandit.load(path))


@pytest.mark.parametrize(
    "again",
    [
        log_of(300),
        log_of(300).sample(frac=1, random_state=0),
        pd.concat([log_of(300), log_of(20, 1)], ignore_index=True),
        pd.concat([log_of(20, 1), log_of(300)], ignore_index=True),
    ],
    ids=["as it was", "shuffled", "grown at the end", "grown at the start"],
)
def test_a_batch_is_not_counted_twice(bandit, again):
    with pytest.raises(leadline.InputError, match="already learnt from 300 of these"):
        teach(bandit, again)
    assert "300 rewards" in repr(bandit)


def test_nor_are_the_rows_that_two_exports_share(bandit):
    with pytest.raises(leadline.InputError, match="already learnt from 120 of these"):
        teach(bandit, pd.concat([log_of(300)[-120:], log_of(100, 1)], ignore_index=True))


def test_rows_that_may_recur_by_chance_or_are_vouched_for_are_learnt(bandit):
    for _ in range(2):
        bandit.learn([ROW] * 20, "none", [30] * 19 + [31])
    teach(bandit, log_of(300), again=True)

    assert "640 rewards" in repr(bandit)


def test_the_file_for_serving_holds_no_row_and_decides_without_them(tmp_path):
    log = log_of(300).assign(
        email=[f"person{row % 9}@example.org" for row in range(300)],
        phone=np.random.default_rng(0).integers(10**9, 10**10, 300),
    )
    (bandit := taught(log)).save(tmp_path / "shop.npz")
    with np.load(tmp_path / "shop.npz") as arrays:
        facts = str(arrays["facts"])
        assert not any(300 in arrays[name].shape for name in arrays)
    assert "example.org" not in facts and sum(str(x) in facts for x in log.phone) == 0
    assert sys.platform == "win32" or (tmp_path / "shop.npz.rows").stat().st_mode & 0o077 == 0

    served = leadline.Bandit.load(shutil.copy(tmp_path / "shop.npz", tmp_path / "alone.npz"))
    rows = log[list(bandit.columns)]
    pd.testing.assert_frame_equal(served.probabilities(rows), bandit.probabilities(rows))
    with pytest.raises(leadline.InputError, match="can decide but not learn"):
        served.learn(rows[:1], "none", 1)


@pytest.mark.parametrize("moves", [1, 2])
def test_a_save_that_is_cut_short_leaves_a_bandit_that_can_learn(
    bandit, tmp_path, monkeypatch, moves
):
    bandit.save(path := tmp_path / "shop.npz")
    teach(bandit, log_of(10, 1))
    replace, made = type(path).replace, []

    def dying(self, target):
        if len(made) == moves:
            raise KeyboardInterrupt
        made.append(replace(self, target))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(type(path), "replace", dying)
        bandit.save(path)
    with leadline.Bandit.updating(path) as found:
        teach(found, log_of(5, 2))

    assert f"{295 + 10 * moves} rewards" in repr(found)
    assert [file.name for file in tmp_path.glob("*.rows")] == ["shop.npz.rows"]
    assert zipfile.is_zipfile(path)


@pytest.mark.skipif(sys.platform == "win32", reason="needs modes")
def test_rows_that_were_shared_with_a_group_stay_so(bandit, tmp_path):
    bandit.save(tmp_path / "shop.npz")
    (rows := tmp_path / "shop.npz.rows").chmod(0o640)
    bandit.save(tmp_path / "shop.npz")

    assert rows.stat().st_mode & 0o777 == 0o640


def test_a_mistyped_key_is_refused_and_an_absent_or_extra_one_is_not(bandit):
    for rows in ({"agee": 30, "region": "south"}, [ROW, {"agee": 30, "region": "south"}]):
        with pytest.raises(leadline.InputError, match="unknown key 'agee' and lacks 'age'"):
            bandit.decide(rows)
        with pytest.raises(leadline.InputError, match="unknown key 'agee'"):
            bandit.learn(rows, "none", 1)
    assert len(bandit.decide([{"Region": "south"}, {**ROW, "note": 1}])) == 2
    assert len(bandit.decide(customers(3).assign(note=1))) == 3
