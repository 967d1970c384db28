"""What a save keeps, what it clears, and whose files it leaves alone."""

import dataclasses
import itertools
import multiprocessing
import os
import random
import signal
import stat
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from store.test_store import filled, row

import leadline
from leadline.config import agent_file
from leadline.config.agent_file import Origin, write_agent_file
from leadline.config.opening import open_file
from leadline.store import files
from leadline.store.folder import Store

pytestmark = pytest.mark.skipif(os.name == "nt", reason="These need POSIX modes, links and pipes.")
WRITERS = {
    "a.npz": lambda store, path: files.write_arrays(path, {}, {}),
    "a.csv": leadline.export,
    "a.parquet": leadline.export,
}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("old", [0o600, 0o664])
def test_a_replaced_file_keeps_its_mode_and_a_link_stays(name, old, tmp_path):
    target, link = tmp_path / f"v1-{name}", tmp_path / name
    target.touch()
    target.chmod(old)
    link.symlink_to(target.name)

    WRITERS[name](filled(tmp_path / "store", [0]).path, link)

    assert link.is_symlink() and target.stat().st_size and mode(target) == old


def test_a_new_file_has_the_usual_mode_unless_it_is_private(tmp_path):
    (tmp_path / "usual").touch()
    files.write_atomically(tmp_path / "new", b"")
    files.write_arrays(tmp_path / "rows", {}, {}, private=True)
    assert (mode(tmp_path / "new"), mode(tmp_path / "rows")) == (mode(tmp_path / "usual"), 0o600)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    files.write_atomically(pipe, b"text")
    assert pipe.is_fifo() and os.read(reader, 9) == b"text"
    os.close(reader)


def test_a_save_leaves_live_saves_and_other_peoples_hidden_files(tmp_path, monkeypatch):
    names = [".notes.partial", f".{'a' * 16}-elsewhere-999999999.partial", f".{'b' * 16}.partial"]
    for name, age in zip(names, (1e6, 60, 1e6), strict=True):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time.time() - age,) * 2)

    def save_another(_):
        monkeypatch.undo()
        other = threading.Thread(target=files.write_atomically, args=[tmp_path / "other", b""])
        other.start()
        other.join()

    monkeypatch.setattr(os, "fsync", save_another)
    files.write_atomically(tmp_path / "live", b"whole")

    assert {path.name for path in tmp_path.iterdir()} == {*names[:2], "live", "other"}


@pytest.mark.parametrize("folder", ["runs", "pending"])
def test_the_users_files_in_a_store_are_neither_moved_nor_merged(folder, tmp_path, caplog):
    store = filled(tmp_path, range(3))
    (mine := tmp_path / folder).mkdir(exist_ok=True)
    (mine / "copy.parquet").write_bytes(next(tmp_path.glob("runs/*")).read_bytes())
    for name in ("mine", "0" * 32):
        pd.DataFrame({"format": [7]}).to_parquet(mine / f"{name}.parquet")
    leadline.export(tmp_path, mine / "export.parquet")
    (mine / "text.parquet").write_text("notes")
    (mine / "dataset.parquet").mkdir()
    names = ["copy", "mine", "0" * 32, "export", "text", "dataset"]

    store._runs.merge_small_files(at_least=2)
    store.tidy()

    assert leadline.load(tmp_path)["seed"].tolist() == [0, 1, 2] and not caplog.text
    assert all((mine / f"{name}.parquet").exists() for name in names)


def facts(seed):
    origin = dataclasses.asdict(Origin(seed, 1))
    observations = {"kind": "OneHot", "size": 2}
    task = {"observations": observations, "actions": 2}
    return task | {"agent": "dqn", "settings": {}, "origin": origin}


def work_until_killed(folder, acknowledged, lines):
    """Saves and finishes runs as a study does, and is killed after so many `lines` of the store."""
    countdown, home = (
        itertools.count(lines, -1),
        (str(Path(files.__file__).parent), agent_file.__file__),
    )

    def trace(frame, event, _):
        if event == "line" and next(countdown) == 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace if frame.f_code.co_filename.startswith(home) else None

    sys.settrace(trace)
    store = Store(folder)
    for seed in itertools.count(acknowledged.value):
        arrays = {"x": np.full(100_000, seed)}
        store.expect([row(seed)])
        write_agent_file(folder / "saved.npz", facts(seed), arrays, {"rows": arrays["x"]})
        store.save_checkpoint(row(seed)["run_id"], arrays)
        store.add([row(seed)])
        acknowledged.value = seed + 1
        store._runs.merge_small_files(at_least=4)
        store.tidy()


@pytest.mark.slow
def test_two_hundred_kills_lose_nothing_and_leave_nothing(tmp_path):
    launcher = multiprocessing.get_context("forkserver")
    launcher.set_forkserver_preload(
        ["leadline.store.folder", "leadline.api.results", "pytest", agent_file.__name__]
    )
    acknowledged, rng, interrupted = launcher.RawValue("i", 0), random.Random(0), 0
    saved, first = tmp_path / "saved.npz", ({"x": np.array([0])}, {"rows": np.array([0])})
    write_agent_file(saved, facts(0), *first)
    saved.chmod(0o640)
    for _ in range(200):
        arguments = tmp_path, acknowledged, rng.randrange(1000)
        (process := launcher.Process(target=work_until_killed, args=arguments)).start()
        process.join()
        assert process.exitcode == -signal.SIGKILL

        done, store = acknowledged.value, Store(tmp_path)
        assert {seed for (seed,) in store.finished("seed").values()} >= set(range(done))
        agent = open_file(saved).arrays
        assert {*np.unique(agent["x"]), *np.unique(agent["rows"])} in ({done - 1}, {done})
        checkpoint = store.checkpoint(row(done)["run_id"])
        assert checkpoint is None or (checkpoint["x"] == done).all()
        interrupted += any(tmp_path.rglob("*.partial"))

    write_agent_file(saved, facts(0), *first)
    store.add([row(done)])
    store.tidy()
    left = {path for path in tmp_path.rglob("*") if path.is_file()}
    assert left == {saved, Path(f"{saved}.rows"), *tmp_path.glob("runs/[!.]*.parquet")}
    assert mode(saved) == 0o640
    assert interrupted > 10 and done > 20
