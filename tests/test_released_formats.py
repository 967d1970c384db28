"""What earlier releases stored still opens whole. The fixtures are never regenerated."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import setup_for, slow_except

import leadline
from leadline.config.setups import Builder
from leadline.engines.dispatch import work
from leadline.engines.stepper import Stepper
from leadline.engines.job import Run
from leadline.engines.trees import under
from leadline.store.folder import Store
from leadline.store.migration import added_settings

FIXTURES = sorted((Path(__file__).parent / "fixtures").glob("format-*"))


@pytest.fixture(params=FIXTURES, ids=lambda path: path.name)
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


def test_a_checkpoint_of_format_1_on_a_python_environment_still_holds_its_agent():
    """Its run seeded every episode anew, which was a fault, so no command asks for it again."""
    request = expected(FIXTURES[0])["checkpoints"]["host"]
    saved = Store(FIXTURES[0]).checkpoint("host")
    stepper = Stepper(stored_setup(**request).agent, 0)

    stepper.begin(under("state/agent", saved))

    assert 0 < stepper.round == stepper.save()["learner/replay/added"] < request["steps"]
    assert stepper.save().keys() <= under("state/agent", saved).keys()


CHECKPOINTS = [
    f"{path.name}/{engine}"
    for path in FIXTURES
    for engine in expected(path)["checkpoints"]
    if (path.name, engine) != ("format-1", "host")
]


@pytest.mark.parametrize(
    "checkpoint", slow_except(CHECKPOINTS, "format-1/jax", "format-1-more/kernel")
)
def test_checkpoints_continue(checkpoint):
    store, engine = FIXTURES[0].parent / Path(checkpoint).parent, Path(checkpoint).name
    request = expected(store)["checkpoints"][engine]
    saved = Store(store).checkpoint(engine)

    (update,) = work([Run(stored_setup(**request), 0, saved=saved)], 1e9).updates

    assert 0 < update.env_steps < update.outcome.env_steps == request["steps"]


@pytest.mark.parametrize("folder", slow_except([path.name for path in FIXTURES], "format-1"))
def test_agents_give_the_values_that_they_gave(folder):
    store = FIXTURES[0].with_name(folder)
    for name, (obs, mean, std) in expected(store)["agents"].items():
        agent = leadline.Explorer.load(store / "agents" / f"{name}.npz")

        np.testing.assert_allclose(agent.q_values(obs), [mean, std], rtol=1e-3, atol=1e-4)
