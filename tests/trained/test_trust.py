"""A saved agent may name code, which runs only if this user wrote the file, or says so."""

import json
import sys

import gymnasium
import numpy as np
import pytest
from support import setup_for, train
from typer.testing import CliRunner

import leadline
from leadline.cli.app import app
from leadline.config.kept import checkpoint_facts
from leadline.engines.dispatch import work
from leadline.engines.job import Run
from leadline.store.folder import Store
from leadline.trained import saved_agents

CODE = """
import pathlib
from leadline.agents.dqn import DQN
from gymnasium import Wrapper
pathlib.Path("ran").touch()
"""
NAMES = {
    "agent": lambda facts: facts.update(agent="named.py:DQN"),
    "network": lambda facts: facts["settings"].update(network="named.py:Net"),
    "env": lambda facts: facts["origin"].update(env="named.py:Env"),
    "module of an ID": lambda facts: facts["origin"].update(env="gymnasium:named:CartPole-v1"),
    "wrapper": lambda facts: facts["origin"]["env_settings"].update(wrappers=["named:Wrapper"]),
}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    path, env = tmp_path_factory.mktemp("agent") / "agent.npz", gymnasium.make("CartPole-v1")
    settings = {"agent.hidden_sizes": "4", "agent.replay_capacity": 200}
    leadline.Explorer("dqn", env.observation_space, env.action_space, settings=settings).save(path)
    return dict(np.load(path))


@pytest.fixture
def naming(plain, tmp_path, monkeypatch):
    """Writes an agent whose facts name the file `named.py`, which leaves `ran` behind."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "named.py").write_text(CODE)

    def write(*where):
        facts = json.loads(str(plain["facts"]))
        settings = {"max_episode_steps": 0, "options": "", "success_return": None}
        facts["origin"] |= {"env": "gymnasium:CartPole-v1", "env_settings": settings}
        for place in where:
            NAMES[place](facts)
        np.savez("agent.npz", **plain | {"facts": json.dumps(facts)})
        return tmp_path / "ran"

    yield write
    sys.modules.pop("named", None)


@pytest.mark.parametrize("where", NAMES)
def test_untrusted_code_is_refused_before_anything_runs(naming, where):
    ran = naming(where)

    result = CliRunner().invoke(app, ["evaluate", "agent.npz"])

    assert isinstance(result.exception, leadline.InputError)
    assert "named" in str(result.exception) and "--trust-code" in str(result.exception)
    if where in ("agent", "network"):
        with pytest.raises(leadline.InputError, match="Nothing was imported"):
            leadline.Explorer.load("agent.npz")
    assert not ran.exists()


@pytest.mark.parametrize("where", ["agent", "module of an ID", "wrapper"])
def test_it_runs_when_asked(naming, where):
    ran = naming(where)

    assert leadline.evaluate("agent.npz", episodes=1, trust_code=True).score > 0 and ran.exists()


def test_a_network_is_refused_even_if_the_agent_is_overridden(naming):
    ran = naming("network")

    with pytest.raises(leadline.InputError, match="Nothing was imported"):
        leadline.Explorer.load("agent.npz", "dqn")
    assert not ran.exists()


def test_saving_a_strangers_agent_does_not_vouch_for_its_environment(naming):
    ran = naming("wrapper")
    leadline.Explorer.load("agent.npz").save("mine.npz")

    with pytest.raises(leadline.InputError, match="named:Wrapper"):
        leadline.evaluate("mine.npz", episodes=1)
    assert not ran.exists()


OWN = """
import gymnasium, leadline

class Mine(leadline.DQN):
    pass

class Shop(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, db_url, folder):
        self.pay = len(db_url)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.pay, True, False, {}
"""
URL = "postgres://me:hunter2@db/x"


@pytest.fixture
def own(tmp_path, monkeypatch):
    """A study's setup, whose code is in a folder called `hunter`, and a way to be someone else."""
    (home := tmp_path / "hunter").mkdir()
    (home / "my_shop.py").write_text(OWN)
    monkeypatch.chdir(home)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    options = json.dumps({"db_url": URL, "folder": "/srv/hunter"})
    settings = {"env.options": options, "agent.hidden_sizes": "4", "agent.replay_capacity": 200}
    setup = setup_for("my_shop:Mine", "my_shop.py:Shop", None, settings, steps=40)
    yield setup, lambda: monkeypatch.setattr("platformdirs.user_data_path", lambda _: tmp_path)
    sys.modules.pop("my_shop", None)


def test_ones_own_agent_opens_whole_though_its_file_holds_no_secret(own, tmp_path, monkeypatch):
    setup, become_another = own
    saved_agents.keep(Store(tmp_path), Run(setup, 0), *train(setup, keep_agent=True))
    (file,) = tmp_path.glob("agents/*")

    assert "hunter" not in str(np.load(file)["facts"])
    monkeypatch.chdir(tmp_path)
    assert leadline.evaluate(file, "my_shop:Shop", episodes=1).score == len(URL)
    with pytest.raises(leadline.InputError, match="Nothing was imported"):
        leadline.Explorer.load(file, trust_code=False)

    become_another()
    monkeypatch.chdir(tmp_path / "hunter")
    with pytest.raises(leadline.InputError, match=r"my_shop\.py:Mine.*--trust-code"):
        leadline.evaluate(file, episodes=1)
    with pytest.raises(leadline.InputError, match=r"env\.options.*--set"):
        leadline.evaluate(file, episodes=1, trust_code=True)
    theirs = {"env.options": json.dumps({"db_url": "abc", "folder": ""})}
    assert leadline.evaluate(file, episodes=1, trust_code=True, settings=theirs).score == 3


def test_a_checkpoint_runs_its_code_only_for_whoever_trained_it(own, tmp_path):
    (setup, become_another), store = own, Store(tmp_path / "store")
    run = Run(setup, 0)
    run = Run(setup, 0, saved=work([run], 0).updates[0].saved)
    store.save_checkpoint(run.id, run.saved, as_agent=checkpoint_facts(run))
    path = store.checkpoint_path(run.id)

    assert leadline.evaluate(path, "my_shop:Shop", episodes=1).score == len(URL)
    become_another()
    with pytest.raises(leadline.InputError, match="--trust-code"):
        leadline.Explorer.load(path)


def test_what_the_caller_overrides_is_never_imported(naming, caplog):
    ran = naming("agent", "network", "env", "wrapper")
    own = {"agent": "dqn", "settings": {"agent.network": None, "env.wrappers": []}}

    leadline.evaluate("agent.npz", "gymnasium:CartPole-v1", episodes=1, **own)

    assert not ran.exists() and not caplog.records
