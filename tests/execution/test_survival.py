"""Studies that are killed, interrupted or spread over a cluster end as if they had not been."""

import contextlib
import functools
import itertools
import json
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from simulators import Warming
from support import COMMAND, ROOT, assert_same_store, command_line, leadline_command

import leadline
from leadline.store.folder import Store

STUDY = """
env = "deep-sea"
seeds = 2

[[part]]
agent = "prior-dqn"
preset = "scaling-study"
episodes = 30_000
until_discovery = true
frontier = { ensemble_sizes = [2, 4], hardness = [4, 10, 16, 22], patience = 2 }

[[part]]
agent = "dqn"
preset = "plain"
engine = "jax"
steps = 40_000
optimise = { trials = 4, space.agent.epsilon_end = { low = 0.0, high = 0.5 } }

[[part]]
agent = "bootstrapped-dqn"
preset = "scaling-study"
seeds = 16
episodes = 60_000
set.agent.ensemble_size = 4
"""


@pytest.fixture(scope="module")
def study_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("study") / "study.toml"
    file.write_text(STUDY)
    return file


@pytest.fixture(scope="module")
def study(study_file):
    """The study's file, and the store that an undisturbed sweep makes of it."""
    results = leadline.sweep(study_file, out=study_file.parent / "store")
    assert results.engine == "jax+kernel" and not results.failed
    return study_file, results.store


def arguments(study_file, out):
    return ["sweep", str(study_file), "--out", str(out), "--checkpoint-seconds", "0.05", "--json"]


def start(study_file, out, *more):
    words = [*COMMAND, *arguments(study_file, out), *more]
    return subprocess.Popen(
        words,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def written(out):
    files = set()
    for path in [*out.glob("runs/*.parquet"), *out.glob("checkpoints/*.npz")]:
        with contextlib.suppress(FileNotFoundError):
            files.add((path.name, path.stat().st_mtime_ns))
    return files


def wait_until(condition, process=None):
    deadline = time.monotonic() + 300
    while not condition():
        assert process is None or process.poll() is None, process.communicate(timeout=5)
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.slow
def test_twenty_kills_change_nothing(study, tmp_path):
    # Each sweep is a new process, forked from one that has done nothing but import.
    launcher = multiprocessing.get_context("forkserver")
    launcher.set_forkserver_preload(["leadline.api.studies", "leadline.engines.kernel.engine"])
    rng, finished, resumed, orphans = random.Random(0), set(), 0, []
    for kill in itertools.count():
        # How many kills leave a checkpoint depends on the machine, so go on until enough have.
        if kill >= 20 and resumed > 5:
            break
        before = written(tmp_path)
        process = launcher.Process(target=command_line, args=[arguments(study[0], tmp_path)])
        process.start()
        if kill % 5:
            wait_until(lambda b=before, p=process: written(tmp_path) - b or not p.is_alive())
        time.sleep(rng.uniform(0, 0.15 if kill % 5 else 0.5))
        orphans += psutil.Process(process.pid).children()
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        now = set(Store(tmp_path).finished("seed"))
        assert finished <= now
        finished, resumed = now, resumed + bool(list(tmp_path.glob("checkpoints/*.npz")))

    last = json.loads(start(study[0], tmp_path).communicate()[0])

    assert last["reused"] == len(finished) > 0
    assert_same_store(tmp_path, study[1])
    assert not list(tmp_path.glob("checkpoints/*")) and not (tmp_path / "damaged").exists()
    assert not list(tmp_path.rglob("*.partial"))
    assert not [p for p in orphans if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.usefixtures("interruptible")
def test_ctrl_c_keeps_every_finished_run(study_file, tmp_path):
    process = start(study_file, tmp_path)
    wait_until(lambda: len(list(tmp_path.glob("runs/*.parquet"))) > 2, process)
    kept = set(Store(tmp_path).finished("seed"))

    os.killpg(process.pid, signal.SIGINT)
    _, errors = process.communicate()

    assert (
        process.returncode == 1 and "Finished runs are kept" in errors and "Traceback" not in errors
    )
    assert kept <= set(Store(tmp_path).finished("seed"))
    assert "missing" in set(leadline.load(tmp_path)["status"])


@contextlib.contextmanager
def dask(folder, *arguments):
    folder.mkdir()
    words = [
        sys.executable,
        "-m",
        "dask",
        *map(str, arguments),
        "--host",
        "127.0.0.1",
        "--no-dashboard",
    ]
    process = subprocess.Popen(words, cwd=folder, stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def cluster(folder, names):
    """A scheduler's address, and a worker for each name."""
    contact = folder / "scheduler.json"
    options = "--scheduler-file", contact, "--port", 0, "--dashboard-address", "127.0.0.1:0"
    with contextlib.ExitStack() as stack:
        scheduler = stack.enter_context(dask(folder / "s", "scheduler", *options))
        wait_until(lambda: contact.exists() and contact.read_text().endswith("}"), scheduler)
        address = json.loads(contact.read_text())["address"]
        words = "worker", address, "--nthreads", 1, "--no-nanny"
        yield address, [stack.enter_context(dask(folder / name, *words)) for name in names]


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_local_results(study, tmp_path):
    out = tmp_path / "store"
    with cluster(tmp_path, "ab") as (address, workers):
        process = start(study[0], out, "--scheduler", address)
        wait_until(lambda: len(list(out.glob("runs/*.parquet"))) > 5, process)
        workers[0].kill()
        output, errors = process.communicate()

        # The worker cannot import this class, so it has to travel with the job.
        own = leadline.sweep(
            {"agent": "toys:Drifter", "env": "cartpole", "steps": 100},
            out=tmp_path / "own",
            scheduler=address,
        )

    assert process.returncode == 0, errors
    assert json.loads(output)["failed"] == 0 and (own.failed, own.env_steps) == (0, 100)
    assert_same_store(out, study[1])


@pytest.mark.slow
def test_on_a_cluster_a_simulator_is_rebuilt_only_when_its_worker_is_lost(tmp_path, monkeypatch):
    log = tmp_path / "log"
    make = functools.partial(Warming, sleep=0.002, log=str(log))
    study = {"agent": "toys:Drifter", "env": make, "steps": 3000, "seeds": 2}

    with cluster(tmp_path, "ab") as (address, workers), ThreadPoolExecutor() as threads:

        def sweep(name):
            log.write_text("")
            options = {"scheduler": address, "checkpoint_seconds": 0.02}
            return leadline.sweep(study, out=tmp_path / name, **options)

        calm = sweep("calm")
        assert log.read_text().count("seeded") == 2
        disturbed = threads.submit(sweep, "disturbed")
        wait_until(lambda: len(list(tmp_path.glob("disturbed/checkpoints/*.npz"))) == 2)
        workers[0].kill()
        assert not disturbed.result().failed and log.read_text().count("seeded") == 3

        monkeypatch.setattr("leadline.execution.cluster.software", lambda _: {"Leadline": "0.1.0"})
        with pytest.raises(leadline.InputError, match="A Dask worker has Leadline"):
            sweep("mismatched")

    assert calm.table()["score"].tolist() == [2 / 3] * 2
    assert_same_store(tmp_path / "calm", tmp_path / "disturbed")


@pytest.mark.slow
def test_a_stateful_environment_gives_one_result_for_any_slices_and_with_kills(tmp_path):
    file = tmp_path / "study.toml"
    file.write_text(
        'agent = "toys:Drifter"\nenv = "simulators:Warming"\nepisodes = 3000\nseeds = 2\n'
        """set.env.options = '{"sleep": 0.002}'"""
    )

    def sweep(name, seconds):
        words = ["sweep", file, "--out", tmp_path / name, "--checkpoint-seconds", seconds]
        return subprocess.Popen([*COMMAND, *words], cwd=ROOT / "tests", stdout=subprocess.DEVNULL)

    for _ in range(3):
        before, process = written(tmp_path / "killed"), sweep("killed", "0.02")
        wait_until(lambda before=before: written(tmp_path / "killed") - before, process)
        time.sleep(0.5)
        process.kill(), process.wait()
    runs = [sweep("killed", "0.02"), sweep("sliced", "0.02"), sweep("whole", "3600")]

    assert [process.wait() for process in runs] == [0, 0, 0]
    assert leadline.load(tmp_path / "whole")["score"].tolist() == [2 / 3] * 2
    assert_same_store(tmp_path / "whole", tmp_path / "sliced")
    assert_same_store(tmp_path / "whole", tmp_path / "killed")


@pytest.mark.slow
def test_a_store_that_cannot_be_written_is_one_message(study_file, tmp_path):
    (tmp_path / "pending").write_text("in the way")

    done = leadline_command("sweep", study_file, "--out", tmp_path)

    assert done.returncode == 1 and done.stderr.startswith("Error: Cannot write")
    assert len(done.stderr.splitlines()) == 1
