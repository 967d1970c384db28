"""However a worker ends, the study hears of it."""

import functools
import logging
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from simulators import Faulty, Warming
from support import COMMAND, ROOT
from toys import Drifter

import leadline
from leadline.execution import idle, stalls


def sweep(faults, out):
    study = {"agent": Drifter, "env": "cartpole", "steps": 200, "grid": {"agent.fault": faults}}
    return leadline.sweep(study | {"set": {"agent.driver": os.getpid()}}, out=out, workers=1)


def test_a_worker_that_follows_an_idle_one_and_dies_is_a_failed_run(tmp_path, monkeypatch):
    monkeypatch.setattr(idle, "_timers", {})
    monkeypatch.setattr(idle, "_IDLE_SECONDS", 0.2)
    before = set(psutil.Process().children())
    sweep(["none"], tmp_path)

    def lingering():
        new = set(psutil.Process().children()) - before
        return [p for p in new if p.status() != "zombie" and "tracker" not in str(p.cmdline())]

    while lingering():
        time.sleep(0.05)
    results = sweep(["none", "exit"], tmp_path)

    assert (results.reused, results.failed) == (1, 1)
    assert "exit status 3" in results.errors[0]


@pytest.mark.slow
def test_a_simulator_stays_in_its_worker_from_slice_to_slice(tmp_path):
    make = functools.partial(Warming, cold=100, log=str(tmp_path / "log"))
    study = {"agent": Drifter, "env": make, "steps": 300, "seeds": 3}

    results = leadline.sweep(study, out=tmp_path, workers=2, checkpoint_seconds=0)

    assert results.table()["score"].tolist() == [2 / 3] * 3
    assert (tmp_path / "log").read_text().count("seeded") == 3


def test_an_id_whose_module_registers_others_runs_in_a_worker(tmp_path, monkeypatch):
    (tmp_path / "my_grids.py").write_text(
        "import gymnasium, minigrid\n"
        "gymnasium.register('Inner-v0', lambda: gymnasium.make('MiniGrid-Empty-5x5-v0'))\n"
        "from gymnasium.wrappers import FilterObservation\n"
        "def make(): return FilterObservation(gymnasium.make('Inner-v0'), ['direction'])\n"
        "gymnasium.register('Outer-v0', make)\n"
    )
    monkeypatch.chdir(tmp_path)

    for env in ("gymnasium:my_grids:Outer-v0", "my_grids.py:make"):
        results = leadline.run(Drifter, env, steps=200, workers=1)
        assert (results.failed, results.runs) == (0, 1)


def test_an_environment_that_exits_is_a_failed_run(tmp_path):
    results = leadline.run(Drifter, Faulty("exit"), out=tmp_path, workers=1)

    assert results.failed == 1 and "sys.exit" in results.errors[0]


def test_a_run_that_stalls_is_named(tmp_path, monkeypatch):
    marker, warnings = tmp_path / "marker", []

    def release(record):
        warnings.append(record.getMessage())
        marker.unlink(missing_ok=True)

    monkeypatch.setattr(stalls, "STEP_SECONDS", 0.5)
    monkeypatch.setattr(logging.getLogger("leadline"), "filters", [release])

    results = leadline.run(Drifter, Faulty("wait", str(marker)), steps=1, out=tmp_path, workers=1)

    assert results.table()["run_id"][0] in warnings[0] and "no progress" in warnings[0]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can end native code this way")
def test_a_worker_that_hangs_in_native_code_dies_with_its_parent(tmp_path):
    marker = tmp_path / "marker"
    options = f'env.options={{"fault": "native", "marker": "{marker}"}}'
    words = [*COMMAND, "run", "toys:Drifter", "simulators:Faulty", "--set", options]
    parent = subprocess.Popen([*words, "--out", tmp_path], cwd=ROOT / "tests")
    while not marker.exists():
        assert parent.poll() is None
        time.sleep(0.05)
    family = psutil.Process(parent.pid).children(recursive=True)

    parent.kill(), parent.wait()

    def running(process):
        return Path(f"/proc/{process.pid}").exists() and process.status() != psutil.STATUS_ZOMBIE

    assert family and not any(map(running, psutil.wait_procs(family, timeout=20)[1]))
