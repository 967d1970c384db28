"""A worker keeps Leadline's own programs on disk, and nobody else's."""

import os
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import COMMAND, assert_same_store

import leadline
from leadline.engines import programs


class Mine(leadline.DQN):
    pass


def test_a_place_depends_on_all_that_made_the_program_and_is_only_for_our_code(monkeypatch):
    task = leadline.Task(leadline.OneHot(3), 2)
    assert programs.place_of(leadline.DQN(task)) is None

    monkeypatch.setattr(programs, "_sources", [])
    programs.enable()
    places = [programs.place_of(leadline.DQN(task, n_step=n)) for n in (2, 2, 3)]
    programs._sources.pop()

    assert places[0] == places[1] != places[2] != programs.place_of(leadline.DQN(task, n_step=3))
    assert programs.place_of(Mine(task)) is None
    assert programs.place_of(leadline.DQN(task, network=Mine)) is None
    assert programs.place_of(lambda: 0) is None


def test_a_program_that_calls_lapack_is_not_kept():
    def stands_alone(function):
        return programs.stands_alone(jax.jit(function).lower(np.eye(3, dtype=np.float32)))

    assert stands_alone(lambda x: jax.lax.top_k(jnp.sort(x @ x), 2))
    assert not stands_alone(jnp.linalg.qr)


@pytest.mark.slow
def test_a_run_is_the_same_from_new_kept_or_damaged_programs(tmp_path):
    def files_after(store):
        words = "run dqn gymnasium:CartPole-v1 --preset plain --steps 900 --eval-every 900 --out"
        cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache")}
        subprocess.run(
            [*COMMAND, *words.split(), tmp_path / store], env=os.environ | cache, check=True
        )
        return {x: x.stat().st_mtime_ns for x in (tmp_path / "cache" / "programs").iterdir()}

    new, kept = files_after("new"), files_after("kept")
    for file in kept:
        file.write_bytes(file.read_bytes()[:-9])
    mended = files_after("mended")

    assert len(new) == 4 and new == kept
    assert mended.keys() == new.keys() and not mended.items() & new.items()
    for store in ("kept", "mended"):
        assert_same_store(tmp_path / "new", tmp_path / store)
