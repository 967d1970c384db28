import errno
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from leadline.errors import InputError, StoreError
from leadline.records.outcome import Outcome, Status
from leadline.records.run import Budget, Config
from leadline.store.folder import Store
from leadline.store.schema import SCHEMA, to_row

CONFIG = Config(
    "prior-dqn", "deep-sea", {"env.size": 3, "agent.hidden_sizes": (8, 8)}, Budget(10), "jax"
)


def row(seed):
    curves = {"step": np.arange(3.0), "return": np.array([seed, np.nan, 1])}
    outcome = Outcome(
        Status.FINISHED, None, None, 30, 10, 5, seed / 2, 1.0, {"goals": seed}, curves
    )
    return to_row(CONFIG, seed, outcome)


def filled(path, seeds):
    store = Store(path)
    for seed in seeds:
        store.add([row(seed)])
    return store


def test_runs_come_back_as_they_went_in_and_pandas_reads_them(tmp_path):
    filled(tmp_path, range(3))

    table = Store(tmp_path).table()

    assert table["score"].tolist() == [0, 0.5, 1] and table["goals"].tolist() == [0, 1, 2]
    assert (
        table["agent.hidden_sizes"].tolist() == ["8,8"] * 3 and table["discovery_step"].isna().all()
    )
    np.testing.assert_equal(
        Store(tmp_path).curves([CONFIG.run_id(2)])[CONFIG.run_id(2)]["return"], [2, np.nan, 1]
    )
    assert sorted(pd.read_parquet(tmp_path / "runs")["seed"]) == [0, 1, 2]


def test_identity_ignores_spelling_and_labels_but_nothing_else():
    def identity(**changes):
        return Config(
            **{
                **{k: getattr(CONFIG, k) for k in ("agent", "env", "settings", "budget", "engine")},
                **changes,
            }
        ).id

    assert (
        identity(settings={"agent.hidden_sizes": [8.0, 8], "env.size": 3.0}, preset="x")
        == CONFIG.id
    )
    others = [
        identity(agent="dqn"),
        identity(env="cartpole"),
        identity(settings={"env.size": 3.5}),
        identity(budget=Budget(steps=10)),
        identity(budget=Budget(10, until_discovery=True)),
        identity(engine="kernel"),
        identity(checksum="a"),
    ]
    assert len({CONFIG.id, *others}) == 8


def test_runs_are_missing_until_they_finish(tmp_path):
    store = Store(tmp_path)
    store.expect([to_row(CONFIG, seed) for seed in range(3)])
    store.add([row(1)])
    store.tidy()
    assert store.table()["status"].tolist() == ["missing", "finished", "missing"]

    store.add([row(0), row(2)])
    store.tidy()
    assert set(store.table()["status"]) == {"finished"}
    assert not list((tmp_path / "pending").iterdir())


def test_stores_merge_by_copying_files(tmp_path):
    filled(tmp_path / "a", [0, 1])
    filled(tmp_path / "b", [1, 2])

    shutil.copytree(tmp_path / "b", tmp_path / "a", dirs_exist_ok=True)

    assert Store(tmp_path / "a").table()["seed"].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:900] + bytes([b[900] ^ 1]) + b[901:]],
)
def test_a_damaged_file_is_named_and_set_aside_and_the_rest_are_untouched(tmp_path, caplog, damage):
    filled(tmp_path, range(3))
    victim, *others = sorted((tmp_path / "runs").iterdir())
    victim.write_bytes(damage(victim.read_bytes()))

    assert len(Store(tmp_path).table()) == 2

    assert victim.name in caplog.text and (tmp_path / "damaged" / victim.name).exists()
    assert sorted((tmp_path / "runs").iterdir()) == others


def test_a_damaged_checkpoint_is_set_aside(tmp_path, caplog):
    store = Store(tmp_path)
    store.save_checkpoint("run", {"x": np.arange(1000)})
    (path,) = (tmp_path / "checkpoints").iterdir()
    whole = path.read_bytes()
    np.testing.assert_array_equal(store.checkpoint("run")["x"], np.arange(1000))

    for position in np.random.default_rng(0).integers(200, 8000, size=5):
        path.write_bytes(whole[:position] + b"\xff\xfe" + whole[position + 2 :])
        assert store.checkpoint("run") is None
    assert "starts again" in caplog.text


def test_a_full_disk_is_one_message_and_harms_nothing(tmp_path, monkeypatch):
    store = filled(tmp_path, range(2))
    before = sorted((tmp_path / "runs").iterdir())

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(StoreError, match="No space left on device"):
        store.add([row(2)])
    with pytest.raises(StoreError):
        store._runs.merge_small_files(at_least=2)

    assert sorted((tmp_path / "runs").iterdir()) == before


def test_a_newer_format_is_refused_and_left_in_place(tmp_path):
    Store(tmp_path)._runs.write(pa.Table.from_pylist([row(0) | {"format": 99}], SCHEMA))

    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        Store(tmp_path).table()
    assert len(list((tmp_path / "runs").iterdir())) == 1


@pytest.mark.slow
def test_eight_processes_share_a_store_while_merging_it(tmp_path):
    script = (
        "import sys, runpy; from leadline.store.folder import Store\n"
        "row = runpy.run_path(sys.argv[1])['row']; store = Store(sys.argv[2])\n"
        "first = int(sys.argv[3])\n"
        "for seed in range(first, first + 30):\n"
        "    store.add([row(seed)]); store._runs.merge_small_files(at_least=6)\n"
        "    assert set(range(first, seed + 1)) <= {s for s, in store.finished('seed').values()}\n"
    )
    writers = [
        subprocess.Popen([sys.executable, "-c", script, __file__, tmp_path, str(20 * i)])
        for i in range(8)
    ]

    assert [writer.wait() for writer in writers] == [0] * 8
    store = Store(tmp_path)
    assert store.table()["seed"].tolist() == list(range(170))
    assert len(store.curves(store.table()["run_id"])) == 170
    assert not (tmp_path / "damaged").exists()
