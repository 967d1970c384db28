"""However a worker ends, the study hears of it."""

import os
import time

import psutil
from toys import Drifter

import leadline
from leadline.execution import workers


def sweep(faults, out):
    study = {"agent": Drifter, "env": "cartpole", "steps": 200, "grid": {"agent.fault": faults}}
    return leadline.sweep(study | {"set": {"agent.driver": os.getpid()}}, out=out, workers=1)


def test_a_worker_that_follows_an_idle_one_and_dies_is_a_failed_run(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "_idle", workers._IdleWorkers())
    monkeypatch.setattr(workers, "_IDLE_SECONDS", 0.2)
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
