"""A user's gymnax environment, in each way that it can be given."""

import importlib
import sys

import pytest

import leadline

pytest.importorskip("gymnax")

SOURCE = """
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces
@struct.dataclass
class Params(environment.EnvParams):
    pay: float = 2.0
    max_steps_in_episode: int = 3
class Paying(environment.Environment):
    default_params = Params()
    def reset_env(self, key, params): return jnp.zeros(2), environment.EnvState(0)
    def step_env(self, key, state, action, params):
        return jnp.zeros(2), state.replace(time=state.time + 1), params.pay, False, {}
    def action_space(self, params): return spaces.Discrete(2)
    def observation_space(self, params): return spaces.Box(0, 1, (2,))
"""


@pytest.mark.slow
@pytest.mark.parametrize("way", ["name", "class", "instance", "pair"])
def test_it_trains_and_its_agent_evaluates(way, tmp_path, monkeypatch):
    (tmp_path / "paying.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "paying", raising=False)
    module = importlib.import_module("paying")
    ways = {"name": "paying:Paying", "class": module.Paying, "instance": module.Paying()}
    env = ways.get(way, (module.Paying(), module.Params(pay=2.0)))

    first, second = (
        leadline.run("toys:Drifter", env, steps=9, out=tmp_path, keep_agents=True, workers=1)
        for _ in range(2)
    )

    assert (first.score, second.reused, first.table()["env"][0]) == (6, 1, "gymnax:Paying")
    again = None if way in ("name", "class") else env
    assert leadline.evaluate(first.agents[0], again, episodes=2).score == 6
