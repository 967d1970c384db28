"""A study gives the same answer, or a refusal, whatever machine and options surround it."""

import json
import os
import subprocess
import sys

import pytest
from support import COMMAND, ROOT, setup_for

import leadline
from leadline.execution import cluster
from leadline.store.folder import Store

STUDY = {"agent": "toys:Drifter", "env": "cartpole", "steps": 100}
LOCAL = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}


def command(*words, before=(), **variables):
    words = [*before, *COMMAND, *map(str, words)]
    options = {"env": os.environ | variables, "cwd": ROOT / "tests", "text": True}
    return subprocess.run(words, capture_output=True, check=False, **options)


@pytest.mark.slow
@pytest.mark.parametrize("env", ["cartpole", "deep-sea"])
def test_the_users_jax_options_change_no_score(env, tmp_path):
    options = {
        "JAX_ENABLE_X64": "1",
        "JAX_DEFAULT_PRNG_IMPL": "rbg",
        "JAX_THREEFRY_PARTITIONABLE": "0",
    }
    words = "run", "prior-dqn", env, "--set=agent.ensemble_size=2", "--steps=1000", "--json"

    usual, other = (
        json.loads(command(*words, "--out", tmp_path / name, **variables).stdout)["score"]
        for name, variables in (("usual", {}), ("other", options))
    )

    assert usual == other


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_run_beyond_ulimit_is_refused(tmp_path):
    limited = "sh", "-c", 'ulimit -v 4500000; exec "$@"', "sh"
    words = "run", "prior-dqn", "deep-sea", "--set=env.size=300", "--set=agent.ensemble_size=50"

    done = command(*words, "--steps=300", "--out", tmp_path, before=limited)

    assert done.returncode == 2 and "GB of memory" in done.stderr and "Traceback" not in done.stderr


def test_the_same_command_continues_an_interrupted_fresh_study(tmp_path, monkeypatch):
    def sweep(**options):
        return leadline.sweep(STUDY | {"seeds": 3}, out=tmp_path, workers=1, **options)

    def add_and_interrupt(store, rows):
        monkeypatch.undo()
        store.add(rows)
        raise KeyboardInterrupt

    sweep()
    monkeypatch.setattr(Store, "add", add_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        sweep(fresh=True)

    assert 0 < sweep(fresh=True).reused < 3
    assert len(runs := leadline.load(tmp_path)) == 6 and "missing" not in set(runs["status"])
    assert sweep(fresh=True).reused == 0


@pytest.mark.slow
def test_a_secured_cluster_or_its_client_can_be_given_and_stays_open(tmp_path):
    from distributed import Client, LocalCluster

    with LocalCluster(security=True, **LOCAL) as secured, Client(secured) as client:
        for name, given in (("cluster", secured), ("client", client)):
            assert leadline.sweep(STUDY, out=tmp_path / name, scheduler=given).env_steps == 100

        assert secured.scheduler_address.startswith("tls://") and client.status == "running"


@pytest.mark.parametrize(
    ("env", "package"),
    [
        ("gymnasium:minigrid:MiniGrid-Empty-5x5-v0", "minigrid"),
        ("gymnax:CartPole-v1", "gymnax"),
        ("bsuite:catch/0", "bsuite"),
        pytest.param("gymnasium:ale_py:ALE/Pong-v5", "ale_py", marks=pytest.mark.slow),
    ],
)
def test_a_worker_with_another_version_of_the_environments_package_is_refused(env, package):
    ours = cluster.software(setup_for("toys:Drifter", env).used.packages)

    with pytest.raises(leadline.InputError, match=f"worker has {package} {ours[package]}, but"):
        cluster._work_remotely(b"", ours | {package: "0.0.1"})
