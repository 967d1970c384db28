"""Faults that show only when engines, studies and the store work together."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from support import (
    TINY,
    assert_same_outcome,
    assert_same_store,
    leadline_command,
    outcomes,
    setup_for,
)

import leadline
from leadline.engines.dispatch import work
from leadline.engines.job import Run
from leadline.store.folder import Store

TINY_RUN = {"preset": "scaling-study", "settings": TINY, "episodes": 500, "progress": False}


@pytest.mark.slow
def test_seed_3_is_the_same_alone_among_32_and_in_another_process(tmp_path):
    setup = setup_for("prior-dqn", "deep-sea", "scaling-study", TINY, episodes=500)
    flags = [f"--set={name}={value}" for name, value in TINY.items()]
    flags += ["--preset=scaling-study", "--episodes=500", "--seeds=32", "--out", tmp_path / "b"]

    (alone,) = outcomes(setup, [3])
    among = leadline.run("prior-dqn", "deep-sea", seeds=32, out=tmp_path / "a", **TINY_RUN)
    leadline_command("run", "prior-dqn", "deep-sea", *flags)

    (curves,) = Store(among.store).curves([setup.config.run_id(3)]).values()
    assert among.engine == "kernel"
    assert among.table().set_index("seed")["score"][3] == alone.score
    for name in ("loss", "return", "coverage"):  # A store keeps curves in float32.
        np.testing.assert_array_equal(curves[name], alone.curves[name].astype(np.float32))
    assert_same_store(tmp_path / "a", tmp_path / "b")


def test_a_truncated_result_is_named_set_aside_and_redone(tmp_path, caplog):
    leadline.run("prior-dqn", "deep-sea", seeds=1, out=tmp_path, **TINY_RUN)
    (victim,) = (tmp_path / "runs").iterdir()
    before = leadline.run("prior-dqn", "deep-sea", seeds=3, out=tmp_path, **TINY_RUN).table()
    others = {path: path.read_bytes() for path in (tmp_path / "runs").iterdir() if path != victim}
    victim.write_bytes(victim.read_bytes()[:200])

    after = leadline.run("prior-dqn", "deep-sea", seeds=3, out=tmp_path, **TINY_RUN)

    assert victim.name in caplog.text and (tmp_path / "damaged" / victim.name).exists()
    assert after.reused == 2 and {path: path.read_bytes() for path in others} == others
    pd.testing.assert_frame_equal(*(x.drop(columns="seconds") for x in (before, after.table())))


def test_400_steps_and_then_600_keep_the_schedules_of_1000():
    settings = {
        "agent.learning_starts": 50,
        "agent.hidden_sizes": "16",
        "agent.replay_capacity": 500,
        "agent.epsilon_fraction": 1.0,
    }
    setup = setup_for("dqn", "gymnasium:CartPole-v1", None, settings, steps=1000)

    (first,) = work([Run(setup, 0)], 1e9, watch=lambda progress: progress >= 0.4).updates
    (second,) = work([Run(setup, 0, saved=first.saved)], 1e9).updates

    assert (first.env_steps, second.env_steps) == (400, 600)
    assert_same_outcome(second.outcome, *outcomes(setup))


def test_ten_million_steps_need_no_more_memory_than_ten_thousand(monkeypatch):
    # A call's draws are a bounded buffer, whose size follows the CPU's speed and would hide a leak.
    monkeypatch.setattr("leadline.engines.kernel.engine._MOST_CHUNKS_PER_CALL", 1)

    def peak(steps):
        settings = TINY | {"agent.update_period": 2400}
        setup = setup_for("prior-dqn", "deep-sea", "scaling-study", settings, steps=steps)
        tracemalloc.start()
        try:
            (outcome,) = outcomes(setup)
            assert steps - 24 < outcome.env_steps <= steps
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(10**4)  # This one compiles.
    # One byte kept for each episode would add 2 MB.
    assert peak(10**7) < peak(10**4) + 200_000
