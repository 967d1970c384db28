"""Estimates count what has yet to be compiled."""

import types

import pytest
from support import setup_for

import leadline
from leadline.execution import compiling, costs


@pytest.fixture(autouse=True)
def empty_caches(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "jax"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "numba"))
    monkeypatch.setattr(costs, "slowness", lambda: 1.0)


def sea(engine, **settings):
    settings = {f"agent.{name}": value for name, value in settings.items()}
    return setup_for("dqn", "deep-sea", None, settings, steps=100, engine=engine)


@pytest.mark.parametrize("engine", ["kernel", "jax"])
def test_a_short_run_is_estimated_at_its_compilation_until_that_is_cached(engine, tmp_path):
    def estimate(**settings):
        study = {"agent": "dqn", "env": "deep-sea", "steps": 100, "engine": engine}
        return leadline.estimate(study | {"set": {"agent": settings}}, out=tmp_path).seconds

    cold = estimate()
    compiling.mark_compiled(sea(engine))

    assert estimate(learning_rate=0.01) == estimate() < cold / 2
    assert estimate(hidden_sizes="32,32") == pytest.approx(cold, rel=0.01)


def test_widths_that_are_padded_alike_share_a_kernel():
    kernels = [compiling.programs(sea("kernel", hidden_sizes=x))[0] for x in ("17,24", "24,20")]

    assert kernels[0] == kernels[1] != compiling.programs(sea("kernel", hidden_sizes="25,24"))[0]


def test_each_process_compiles_for_itself():
    one, three, many = (
        sum(compiling.core_seconds({sea("jax"): runs}, workers=4).values()) for runs in (1, 3, 9)
    )

    assert (three, many) == (3 * one, 4 * one)


def test_the_work_done_grows_while_a_program_compiles(monkeypatch):
    outlook, setup, now = compiling.Outlook(), sea("jax"), [0.0]
    monkeypatch.setattr(compiling, "time", types.SimpleNamespace(monotonic=lambda: now[0]))
    outlook.expect({setup: 1}, workers=1)
    outlook.started(setup)

    now[0] = outlook.total / 2
    assert outlook.done == outlook.total / 2 > 0
    now[0] = 10 * outlook.total
    assert outlook.done < outlook.total
    outlook.ended(setup)
    assert outlook.done == outlook.total
