"""The errors that NFS and Windows give when processes share a store, imitated."""

import errno
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from store.test_store import filled, row

from leadline.store.folder import Store


@pytest.mark.parametrize("use", ["table", "curves"])
def test_files_that_another_machine_merges_during_a_read_lose_no_run(tmp_path, monkeypatch, use):
    filled(tmp_path, range(3))
    reader, ids = Store(tmp_path), [row(seed)["run_id"] for seed in range(3)]
    owner, name = (Path, "read_bytes") if use == "table" else (pq, "ParquetFile")
    if use == "curves":
        reader.table()
    read, once = getattr(owner, name), [True]

    def stale(source):
        if once and once.pop():
            Store(tmp_path)._runs.merge_small_files(at_least=2)
            raise OSError(errno.ESTALE, "Stale file handle")
        return read(source)

    monkeypatch.setattr(owner, name, stale)

    assert len(reader.table() if use == "table" else reader.curves(ids)) == 3


def test_files_that_another_process_holds_open_are_left_for_later(tmp_path, monkeypatch):
    def held_open(path, missing_ok=False):
        raise PermissionError(errno.EACCES, "The file is being used by another process")

    store = filled(tmp_path, range(2))
    store.expect([row(2)])
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", held_open)
        store.add([row(2)])
        store._runs.merge_small_files(at_least=2)
        store.tidy()
        assert Store(tmp_path).table()["seed"].tolist() == [0, 1, 2]

    store.tidy()
    assert not list((tmp_path / "pending").iterdir())
