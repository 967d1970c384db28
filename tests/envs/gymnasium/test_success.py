"""Where an environment signals no success, discovery is undefined and not zero."""

import json
from pathlib import Path

import gymnasium
import pandas as pd
import pytest
from simulators import OneStep
from support import setup_for
from toys import Drifter, Treadmill
from typer.testing import CliRunner

import leadline
from leadline.cli.app import app


class OnlyWhenFound(OneStep):
    def step(self, action):
        return 0, 0.0, True, False, {"is_success": True} if action > 5 else {}


class Game:
    def info(self):
        return {"is_success": False}


class Holding(OneStep):
    def __init__(self):
        self.game = Game()


@pytest.mark.parametrize(
    ("env", "settings", "remedy"),
    [
        ("gymnasium:FrozenLake-v1", {}, "env.success_return.*is_success"),
        (gymnasium.make_vec("FrozenLake-v1", 2), {}, "env.success_return"),
        (OneStep, {}, "env.success_return"),
        ("gymnax:CartPole-v1", {}, "env.success_return"),
        (Treadmill, {}, "Give its Step"),
        (pd.DataFrame({"x": [1, 2], "y": ["a", "b"]}), {"env.label": "y"}, "Leave it out"),
    ],
)
def test_stopping_at_a_discovery_that_cannot_come_is_refused(env, settings, remedy):
    with pytest.raises(leadline.InputError, match=f"signals none.*{remedy}"):
        setup_for(Drifter, env, None, settings, until_discovery=True)


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("gymnasium:FrozenLake-v1", {"env.success_return": 1}),
        ("gymnasium:leadline/DeepSea-v0", {}),
        (OnlyWhenFound, {}),
        (Holding, {}),
        ("cartpole", {}),
    ],
)
def test_success_may_be_defined_though_no_step_has_shown_it(env, settings):
    assert setup_for(Drifter, env, None, settings, until_discovery=True).config.has_success


def test_every_output_shows_it_as_undefined(tmp_path):
    words = ["run", "toys:Drifter", "gymnasium:FrozenLake-v1", "--steps=50", f"--out={tmp_path}"]

    text, as_json = (CliRunner().invoke(app, words + more).stdout for more in ([], ["--json"]))

    assert "success undefined" in text and "discovered" not in text
    assert json.loads(as_json)["success_defined"] is False
    assert leadline.load(tmp_path)["discovered"].isna().all()
    page = Path(leadline.report(tmp_path)).read_text(encoding="utf-8")
    assert "Goals" not in page
