"""Runs of the first release that a fault could have touched. That release wrote the fixture."""

import json
import shutil

import pandas as pd
import pyarrow.parquet as pq
import pytest
from support import ROOT

import leadline
from leadline.store.folder import Store

TOUCHED = {
    ("toys:Drifter", "cartpole", ""): "own code",
    ("toys:Drifter", "toys:Pension", ""): "own code",
    ("toys:Drifter", "gymnasium:CartPole-v1", ""): "Gymnasium",
    ("dqn", "gymnasium:CartPole-v1", ""): "Gymnasium",
    ("dqn", "bsuite:deep_sea/0", "bayesian-study"): "CartPole",
}


@pytest.fixture
def store(tmp_path):
    return shutil.copytree(ROOT / "tests/fixtures/caveats-1", tmp_path / "store")


def reused(store, agent, env, settings):
    study = {"agent": agent, "env": env, "set": settings, "steps": 20}
    return leadline.estimate(study, out=store).reused


def test_only_they_have_a_caveat_and_it_survives_merging_and_export(store, tmp_path):
    before = pd.read_parquet(store / "runs").set_index("run_id")["env_steps"]
    (file,) = (store / "runs").iterdir()
    parts = Store(store)._runs
    parts.write(pq.read_table(file))
    parts.merge_small_files(at_least=2)

    runs = pd.read_csv(leadline.export(store, tmp_path / "runs.csv"), keep_default_na=False)

    assert not file.exists() and len(runs) == 7
    for run in runs.itertuples():
        cause = TOUCHED.get((run.agent, run.env, run.preset))
        assert cause in run.caveat if cause else not run.caveat
        assert run.env_steps == before[run.run_id] == 20


def test_the_old_checksum_is_split_between_agent_and_environment(store):
    runs = leadline.load(store).drop_duplicates(["agent", "env"]).set_index(["agent", "env"])
    own, gymnasium = runs.loc["toys:Drifter"], runs.loc["dqn", "gymnasium:CartPole-v1"]

    assert set(own["agent_checksum"]) == {own["checksum"]["cartpole"]}
    assert own["env_checksum"]["cartpole"] == gymnasium["agent_checksum"] == ""
    assert own["env_checksum"]["gymnasium:CartPole-v1"] == gymnasium["checksum"]
    assert own["env_checksum"]["toys:Pension"] == own["checksum"]["toys:Pension"].split("-")[1]


def test_they_are_never_reused_even_when_their_very_settings_are_asked_for(store):
    for row in pd.read_parquet(store / "runs").itertuples():
        assert reused(store, row.agent, row.env, json.loads(row.settings)) == (
            row.engine == "kernel"
        )
