"""A study that is remembered finds its stored runs without JAX, and only while nothing changed."""

import dataclasses
import importlib.util
import os
import subprocess
import sys
import time
import types

import pytest
from support import setup_for

import leadline
from leadline.config.setups import Builder
from leadline.config.study_file import parse_study
from leadline.execution import idle
from leadline.records.outcome import Outcome, Status
from leadline.store.folder import Store
from leadline.store.schema import to_row
from leadline.studies import remembered, running, starting
from leadline.studies.options import Options
from leadline.studies.planning import plan

OUTCOME = Outcome(Status.FINISHED, None, None, 100, 25, 0, 0.5, 0.25, notes=("A note.",))
STUDY = {"agent": "dqn", "env": "deep-sea", "grid": {"env.size": [3, 4]}, "steps": 100, "seeds": 2}


@pytest.fixture(autouse=True)
def new_process(tmp_path, monkeypatch):
    """As if nothing were imported yet, and no file had just been written."""
    monkeypatch.setattr(remembered.platformdirs, "user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.setattr(remembered, "_NAMERS", ())
    monkeypatch.setattr(remembered, "_CLOCK_TICK_NS", -(10**12))


def remember(study):
    branches = plan(parse_study(study), Builder())
    remembered.Remembered(study).keep(branches)
    return [setup.config for search, _ in branches for setup in getattr(search, "setups", ())]


def recalled(study):
    branches = remembered.Remembered(study).branches()
    return branches and [setup.config.id for search, _ in branches for setup in search.setups]


def finish(store, configs, seeds):
    Store(store).add([to_row(config, seed, OUTCOME) for config in configs for seed in range(seeds)])


def test_a_remembered_study_gives_what_building_it_gives(tmp_path, monkeypatch):
    finish(tmp_path, remember(STUDY | {"engine": "jax"}), 2)
    built = leadline.sweep(STUDY, out=tmp_path, progress=False)
    again = dataclasses.replace(built, reused=0)
    monkeypatch.setattr(running, "execute", lambda *_: again)

    assert leadline.sweep(STUDY, out=tmp_path, progress=False) == built
    assert (built.reused, built.engine, built.score) == (4, "jax", 0.5)
    for more in ({"fresh": True}, {"keep_agents": True}, {"out": tmp_path / "cache"}):
        assert leadline.sweep(STUDY, **{"out": tmp_path} | more) is again


def test_it_is_forgotten_when_a_loaded_file_changes(tmp_path, monkeypatch):
    library = types.ModuleType("library")
    library.__file__ = str(file := tmp_path / "library.py")
    file.write_text("x = 1")
    monkeypatch.setitem(sys.modules, "library", library)
    configs = remember(STUDY)
    assert recalled(STUDY) == [config.id for config in configs]
    assert recalled(STUDY | {"steps": 101}) is None

    file.write_text("x = 22")

    assert recalled(STUDY) is None
    monkeypatch.setattr(remembered, "_CLOCK_TICK_NS", 10**11)
    remember(STUDY)  # By a process that may have loaded the file before it changed.
    assert recalled(STUDY) is None


def test_a_damaged_entry_is_passed_over(tmp_path):
    remember(STUDY)
    (entry,) = (tmp_path / "cache/studies").iterdir()
    entry.write_text(entry.read_text().replace('"env.size": 3', '"env.size": 5'))

    assert recalled(STUDY) is None


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        ({}, True),
        ({"agent": "toys:Drifter"}, False),
        ({"env": "simulators:Warming"}, False),
        ({"set": {"env.options": '{"render_mode": "rgb_array"}'}}, False),
        ({"set": {"env.wrappers": "FlattenObservation"}}, False),
        ({"env": "deep-sea", "frontier": {"ensemble_sizes": [1], "hardness": [3]}}, False),
    ],
)
def test_only_what_follows_from_the_words_is_remembered(change, kept):
    study = {"agent": "dqn", "env": "gymnasium:CartPole-v1"} | change
    remember(study)

    assert (recalled(study) is not None) == kept


def test_a_program_that_may_have_renamed_things_is_not_served(monkeypatch):
    remember(STUDY)
    monkeypatch.setattr(remembered, "_NAMERS", ("jax",))

    assert recalled(STUDY) is None


def test_a_worker_is_started_early_for_a_python_environment(tmp_path, monkeypatch):
    started = []
    monkeypatch.setattr(idle.workers, "start_one", started.append)
    monkeypatch.delitem(sys.modules, "jax")

    for env, expected in (("deep-sea", False), ("gymnasium:CartPole-v1", True)):
        starting._start_a_worker({"agent": "dqn", "env": [env]}, Options(tmp_path))
        assert bool(started) == expected
    assert all(map(importlib.util.find_spec, started[0]))


@pytest.mark.slow
def test_the_second_command_does_not_import_jax(tmp_path):
    finish(tmp_path, [setup_for("dqn", "gymnasium:CartPole-v1", steps=100).config], 1)
    words = [sys.executable, "-X", "importtime", "-m", "leadline", "run", "dqn"]
    words += ["gymnasium:CartPole-v1", "--steps", "100", "--out", tmp_path]
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    time.sleep(2)  # In case a module has just been edited.

    first, second = (
        subprocess.run(words, env=environment, capture_output=True, text=True, check=True)
        for _ in range(2)
    )

    assert first.stdout == second.stdout and "1 reused" in first.stdout
    assert " jax\n" in first.stderr and " jax\n" not in second.stderr
