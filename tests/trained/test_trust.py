"""A saved agent may name code, which opening it runs."""

import json
import sys

import gymnasium
import numpy as np
import pytest
from typer.testing import CliRunner

import leadline
from leadline.cli.app import app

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

    result = CliRunner().invoke(app, ["evaluate", "agent.npz", "--no-trust-code"])

    assert isinstance(result.exception, leadline.InputError) and "named" in str(result.exception)
    if where in ("agent", "network"):
        with pytest.raises(leadline.InputError, match="Nothing was imported"):
            leadline.Explorer.load("agent.npz", trust_code=False)
    assert not ran.exists()


@pytest.mark.parametrize("where", ["agent", "module of an ID", "wrapper"])
def test_the_file_that_is_about_to_run_is_named(naming, where, caplog):
    ran = naming(where)

    assert leadline.evaluate("agent.npz", episodes=1).score > 0
    assert ran.exists() and f"about to run {ran.with_name('named.py')}" in caplog.text


def test_a_network_is_announced_even_if_the_agent_is_overridden(naming, caplog):
    naming("network")

    with pytest.raises(leadline.InputError, match="Net"):
        leadline.Explorer.load("agent.npz", "dqn")
    assert "named.py" in caplog.text


def test_what_the_caller_overrides_is_never_imported(naming, caplog):
    ran = naming("agent", "network", "env", "wrapper")
    own = {"agent": "dqn", "settings": {"agent.network": None, "env.wrappers": []}}

    leadline.evaluate("agent.npz", "gymnasium:CartPole-v1", episodes=1, trust_code=False, **own)

    assert not ran.exists() and not caplog.records
