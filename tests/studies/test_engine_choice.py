"""Under `auto`, stored runs decide between a kernel and the general engine."""

import shutil

import pytest
from support import ROOT, setup_for

import leadline
from leadline.records.outcome import Outcome, Status
from leadline.store.folder import Store
from leadline.store.schema import to_row
from leadline.studies.revisions import Revisions

OUTCOME = Outcome(Status.FINISHED, None, None, 100, 25, 0, 0.0, 0.0)
STUDY = {"agent": "dqn", "env": "deep-sea", "set": {"env.size": 4}, "steps": 100, "seeds": 3}


def sea(engine="auto", size=4):
    return setup_for("dqn", "deep-sea", settings={"env.size": size}, steps=100, engine=engine)


def place(store, setup, fresh=False, near=None):
    return Revisions(Store(store), fresh).place(setup, near)


def finish(store, setup, seeds):
    Store(store).add([to_row(setup.config, seed, OUTCOME) for seed in range(seeds)])


def test_runs_that_the_general_engine_made_are_reused_and_the_output_says_so(tmp_path):
    finish(tmp_path, sea("jax"), 3)

    results = leadline.sweep(STUDY, out=tmp_path, progress=False)

    assert (results.engine, results.reused, results.env_steps) == ("jax", 3, 0)
    assert "stay on the jax engine" in results.notes[0]
    assert place(tmp_path, sea(size=5)).config.engine == "kernel"
    assert place(tmp_path, sea("kernel")).config.engine == "kernel"


def test_new_cells_of_a_stored_grid_join_its_engine(tmp_path):
    finish(tmp_path, sea("jax"), 3)
    revisions = Revisions(Store(tmp_path), fresh=False)

    revisions.keep_together([sea(size=3), sea()])

    assert revisions.place(sea(size=3)).config.engine == "jax"


def test_a_checkpoint_alone_keeps_its_engine(tmp_path):
    (tmp_path / "checkpoints").mkdir()
    released = ROOT / "tests/fixtures/format-1/checkpoints/jax.npz"
    shutil.copy(released, tmp_path / "checkpoints" / f"{sea('jax').config.run_id(1)}.npz")

    assert place(tmp_path, sea()).config == sea("jax").config


def test_a_run_that_was_only_asked_for_is_not_left_missing(tmp_path):
    Store(tmp_path).expect([to_row(sea("jax").config, 0)])

    assert place(tmp_path, sea()).config == sea("jax").config


@pytest.mark.parametrize(("on_kernel", "engine"), [(1, "jax"), (2, "kernel"), (3, "kernel")])
def test_the_engine_with_more_of_the_runs_is_kept(tmp_path, on_kernel, engine):
    finish(tmp_path, sea("jax"), 2)
    finish(tmp_path, sea("kernel"), on_kernel)

    assert place(tmp_path, sea()).config.engine == engine


def test_fresh_moves_to_the_kernel_and_later_commands_follow(tmp_path):
    finish(tmp_path, sea("jax"), 3)
    fresh = place(tmp_path, sea(), fresh=True)
    finish(tmp_path, fresh, 1)

    assert fresh.config.engine == "kernel"
    assert place(tmp_path, sea()).config == fresh.config


def test_a_search_goes_on_with_the_engine_that_it_began_on(tmp_path):
    finish(tmp_path, sea("jax"), 3)

    assert place(tmp_path, sea(size=5), near=place(tmp_path, sea())).config.engine == "jax"


def test_auto_says_why_no_kernel_applies(tmp_path):
    study = STUDY | {"agent": "hyper-agent"}

    (note,) = leadline.estimate(study, out=tmp_path).notes

    assert note.startswith("No kernel can train hyper-agent: it ")
    assert not leadline.estimate(study | {"engine": "jax"}, out=tmp_path).notes
