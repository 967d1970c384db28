"""What earlier releases stored still opens whole. The fixtures are never regenerated."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from support import setup_for, slow_except

import leadline
from leadline.config.setups import Builder
from leadline.engines.dispatch import work
from leadline.engines.job import Run
from leadline.engines.kernel.engine import KernelTrainer
from leadline.engines.trees import under
from leadline.store.files import read_arrays
from leadline.store.folder import Store
from leadline.store.migration import added_settings, with_later_columns

FIXTURES = sorted((Path(__file__).parent / "fixtures").glob("format-*"))


@pytest.fixture(
    params=[path for path in FIXTURES if (path / "runs").exists()], ids=lambda path: path.name
)
def store(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "store")


def expected(store):
    return json.loads((store / "expected.json").read_text())


def stored_setup(agent, env, settings, **budget):
    omitted = added_settings(Builder().agent_class(agent))
    settings = {f"agent.{name}": value for name, value in omitted.items()} | settings
    return setup_for(agent, env, None, settings, **budget)


def test_runs_open_and_only_those_of_the_kernel_keep_their_identities(store):
    raw, runs = pd.read_parquet(store / "runs"), leadline.load(store).set_index("run_id")

    for row in raw.itertuples():
        settings = json.loads(row.settings)
        engine = "kernel" if row.engine == "kernel" else "jax"
        setup = stored_setup(row.agent, row.env, settings, steps=row.steps, engine=engine)
        assert (setup.config.run_id(row.seed) == row.run_id) == (row.engine == "kernel")
        assert runs["score"][row.run_id] == expected(store)["scores"][row.run_id]
        curves = Store(store).curves([row.run_id])[row.run_id]
        np.testing.assert_equal(curves, dict(row.curves))
    assert (runs["status"] == "missing").sum() == 1


CHECKPOINTS = [f"{path.name}/{name}" for path in FIXTURES for name in expected(path)["checkpoints"]]
OF_THE_KERNEL = [name for name in CHECKPOINTS if name.endswith("kernel")]


@pytest.mark.parametrize("checkpoint", slow_except(OF_THE_KERNEL, "format-1-more/kernel"))
def test_the_kernels_checkpoints_continue(checkpoint):
    store = FIXTURES[0].parent / Path(checkpoint).parent
    request = expected(store)["checkpoints"]["kernel"]

    (update,) = work(
        [Run(stored_setup(**request), 0, saved=Store(store).checkpoint("kernel"))], 1e9
    ).updates

    assert 0 < update.env_steps < update.outcome.env_steps == request["steps"]


def assert_holds_the_weights_of(path, tmp_path):
    explorer = leadline.Explorer.load(path)
    explorer.save(tmp_path / "again.npz")

    before, after = (
        under("state/agent", read_arrays(path)[0]),
        read_arrays(tmp_path / "again.npz")[0],
    )
    learner = [name for name in after if name.startswith(("learner/online", "learner/target"))]
    assert learner and explorer.steps > 0
    np.testing.assert_equal([after[x] for x in learner], [before[x] for x in learner])
    assert leadline.evaluate(path, episodes=2).episodes == 2


def in_its_store(checkpoint, tmp_path):
    """These fixtures were kept without their runs' records, so the test writes those."""
    folder, name = FIXTURES[0].parent / Path(checkpoint).parent, Path(checkpoint).name
    request, store = (
        expected(folder)["checkpoints"][name],
        shutil.copytree(folder, tmp_path / "store"),
    )
    row = with_later_columns(pq.read_table(store / "pending")).to_pylist()[0]
    record = {key: request[key] for key in ("agent", "env")} | {"run_id": name, "seed": 0}
    settings = stored_setup(**request | {"engine": "auto"}).config.settings_json
    Store(store).expect([row | record | {"settings": settings}])
    return store / "checkpoints" / f"{name}.npz", request


@pytest.mark.parametrize(
    "checkpoint", slow_except(sorted({*CHECKPOINTS} - {*OF_THE_KERNEL}), "format-1/host")
)
def test_other_checkpoints_open_as_agents_and_as_parents(checkpoint, tmp_path):
    path, request = in_its_store(checkpoint, tmp_path)

    assert_holds_the_weights_of(path, tmp_path)
    parent = stored_setup(**request | {"engine": "jax"}, start_from=path).parent
    before = under("state/agent", read_arrays(path)[0])
    online = [name for name in parent.learner if name.startswith("learner/online")]
    np.testing.assert_equal([parent.learner[x] for x in online], [before[x] for x in online])
    assert online and parent.steps > 0


@pytest.mark.slow
@pytest.mark.parametrize("checkpoint", OF_THE_KERNEL)
def test_the_kernels_checkpoints_open_as_agents_with_its_own_values(checkpoint, tmp_path):
    path, request = in_its_store(checkpoint, tmp_path)
    kernel = KernelTrainer([Run(stored_setup(**request), 0)])
    kernel.begin([under("state", read_arrays(path)[0])])

    explorer = leadline.Explorer.load(path)
    values = [explorer.q_values(int(obs)).mean for obs in kernel.observations[:-1]]
    np.testing.assert_allclose(values, kernel.values().mean(axis=0)[:-1], atol=1e-4)


def test_an_interrupted_run_of_the_dense_engine_opens_as_an_agent(tmp_path):
    (path,) = (FIXTURES[0].with_name("format-2-more") / "checkpoints").iterdir()

    assert_holds_the_weights_of(path, tmp_path)


@pytest.mark.parametrize("folder", slow_except([path.name for path in FIXTURES], "format-1"))
def test_agents_give_the_values_that_they_gave(folder):
    store = FIXTURES[0].with_name(folder)
    for name, (obs, mean, std) in expected(store)["agents"].items():
        agent = leadline.Explorer.load(store / "agents" / f"{name}.npz")

        np.testing.assert_allclose(agent.q_values(obs), [mean, std], rtol=1e-3, atol=1e-4)
