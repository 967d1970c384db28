"""Which runs go to a GPU, and in what batches. CPU devices stand in for GPUs."""

import json
import os
import subprocess
import sys

import jax
import pytest
from support import assert_same_outcome, outcomes, setup_for

import leadline
from leadline.config.requests import Request
from leadline.config.setups import Builder
from leadline.engines.compiling import compiled
from leadline.engines.dispatch import work
from leadline.engines.job import Run
from leadline.execution import costs, devices
from leadline.execution.waiting import Waiting, for_a_gpu
from leadline.execution.workers import LocalPool
from leadline.store.folder import Store

SMALL = {"env.size": 4, "agent.hidden_sizes": "8,8", "agent.replay_capacity": 200}
SMALL |= {"agent.learning_starts": 20, "agent.batch_size": 8, "agent.learning_rate": 0.01}


def sea(engine="jax", **settings):
    settings = {f"agent.{name}": value for name, value in settings.items()}
    return setup_for("dqn", "deep-sea", None, settings, steps=1000, engine=engine)


@pytest.fixture
def pool(monkeypatch):
    monkeypatch.setattr(devices, "gpu_memories", lambda: [2**40, 2**40])
    return LocalPool(2)


def start_all(waiting):
    jobs = []
    while job := waiting.next_job(jobs):
        jobs.append(job)
    return [(len(job.runs), job.gpu) for job in jobs]


def test_auto_takes_a_gpu_only_for_a_wide_batch(pool):
    narrow, kernel = sea(hidden_sizes="32,32"), sea("kernel")
    rates = [sea(learning_rate=rate) for rate in (0.1, 0.2)]
    object.__setattr__(rates[1], "env", rates[0].env)  # As within one study.
    runs = {narrow: 1, kernel: 500, rates[0]: 1, rates[1]: 500}

    assert for_a_gpu({narrow: 1}, pool, "auto") == for_a_gpu(runs, pool, "cpu") == set()
    assert for_a_gpu(runs, pool, "auto") == set(rates)
    assert for_a_gpu(runs, pool, "gpu") == {narrow, *rates}


def test_runs_are_shared_between_gpus_and_do_not_block_the_cores(pool, tmp_path):
    waiting, setups = Waiting(pool, Store(tmp_path)), [sea(), sea(batch_size=8), sea("kernel")]
    waiting.on_gpu = set(setups[:2])
    for setup, seeds in zip(setups, (14, 2, 3), strict=True):
        waiting.add(Run(setup, seed) for seed in range(seeds))

    assert start_all(waiting) == [(8, 0), (6, 1), (1, None), (1, None)]
    assert len(waiting) == 3


def test_a_batch_fits_its_gpu_even_when_padded(pool, tmp_path, monkeypatch):
    waiting, setup = Waiting(pool, Store(tmp_path)), sea()
    monkeypatch.setattr(devices, "gpu_memories", lambda: [9 * costs.bytes_for(setup)])
    waiting.on_gpu = {setup}
    waiting.add(Run(setup, seed) for seed in range(20))

    assert start_all(waiting) == [(4, 0)]
    monkeypatch.setattr(devices, "gpu_memories", list)
    assert start_all(waiting) == [(1, None), (1, None)]


def test_asking_for_a_gpu_that_is_not_there_is_one_clear_error(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "gpus", list)

    with pytest.raises(leadline.InputError, match=r"finds no GPU.*--device cpu"):
        leadline.run("dqn", "deep-sea", device="gpu", out=tmp_path)
    with pytest.raises(leadline.InputError, match="nearest is 'gpu'"):
        leadline.run("dqn", "deep-sea", device="gpus", out=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("on_gpu", "engine"), [(True, "jax"), (False, "kernel")])
def test_on_a_gpu_auto_means_the_jax_engine(on_gpu, engine):
    assert Builder(on_gpu=on_gpu).build(Request("dqn", "deep-sea", "plain")).config.engine == engine


def test_products_are_in_full_precision_whatever_the_device_would_choose():
    traced = []

    compiled(lambda x: traced.append(str(jax.make_jaxpr(lambda: x @ x)())), jax.numpy.eye(2))

    assert "HIGHEST" in traced[0]


@pytest.mark.slow
def test_a_batch_goes_on_past_a_run_that_stops_at_a_milestone():
    setup = setup_for("dqn", "deep-sea", None, SMALL, episodes=2000, until="learnt", engine="jax")

    updates = work([Run(setup, seed) for seed in range(4)], 1e9).updates

    ended = {seed: update.outcome for seed, update in enumerate(updates) if update.outcome}
    assert len({outcome.env_steps for outcome in ended.values()}) > 1
    # Jobs of no length return every run as soon as it stops.
    at_once = outcomes(setup, range(4), seconds=0)
    first = min(ended, key=lambda seed: ended[seed].env_steps)
    assert_same_outcome(ended[first], at_once[first])


TWO_VIRTUAL_GPUS = """
import json, sys, jax, leadline
from leadline.engines.jax.engine import JaxTrainer
from leadline.execution import devices

devices.gpus, play, used = lambda: jax.devices()[1:], JaxTrainer.play, set()

def spy(trainer, *rounds):
    chunks = play(trainer, *rounds)
    used.add((len(trainer.runs), trainer._carry.episodes.device.id))
    return chunks

JaxTrainer.play = spy
run = dict(settings=json.loads(sys.argv[1]), seeds=4, steps=200, engine="jax", out=sys.argv[2])
first, again = (leadline.run("dqn", "deep-sea", device=x, **run) for x in ("gpu", "cpu"))
print(json.dumps([sorted(used), first.failed, again.reused]))
"""


@pytest.mark.slow
def test_a_study_uses_every_gpu_and_the_cpu_reuses_its_runs(tmp_path):
    flags = f"{os.environ['XLA_FLAGS']} --xla_force_host_platform_device_count=3"
    words = [sys.executable, "-c", TWO_VIRTUAL_GPUS, json.dumps(SMALL), tmp_path]

    done = subprocess.run(
        words, env=os.environ | {"XLA_FLAGS": flags}, capture_output=True, text=True, check=True
    )

    assert json.loads(done.stdout) == [[[2, 1], [2, 2]], 0, 4]
    assert "on the jax engine, on a GPU." in done.stderr


@pytest.mark.slow
def test_a_cluster_with_gpus_is_sent_batches(tmp_path, monkeypatch):
    from distributed import LocalCluster

    from leadline.execution import cluster

    sent, pack = [], cluster.pack
    monkeypatch.setattr(devices, "gpus", jax.devices)
    monkeypatch.setattr(cluster, "pack", lambda runs, s: sent.append(len(runs)) or pack(runs, s))
    monkeypatch.setenv("XLA_FLAGS", os.environ["XLA_FLAGS"])  # A worker adds to them.
    study = {"agent": "dqn", "env": "deep-sea", "set": SMALL, "seeds": 2, "steps": 200}
    local = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}

    with LocalCluster(n_workers=1, threads_per_worker=1, **local) as dask:
        results = leadline.sweep(
            study, out=tmp_path, scheduler=dask.scheduler_address, device="gpu"
        )

    assert (sent, results.runs, results.failed) == ([2], 2, 0)
