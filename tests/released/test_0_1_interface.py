"""Everything that release 0.1.0 offered is still there. Never edit this to suit a later release."""

import inspect
import operator
import re

import pandas as pd
import pytest
from released import release_0_1 as release
from released.release_0_1 import assert_fields, command

import leadline


def test_every_name_is_still_exported():
    assert set(release.NAMES.split()) <= set(leadline.__all__)
    assert issubclass(leadline.InputError, ValueError) and issubclass(leadline.StoreError, OSError)


@pytest.mark.parametrize("name", release.SIGNATURES)
def test_every_argument_keeps_its_place_and_default(name):
    then = inspect.signature(release.SIGNATURES[name]).parameters
    now = inspect.signature(operator.attrgetter(name)(leadline)).parameters

    for place, old in enumerate(then.values()):
        new = now[old.name]
        assert new.kind in (old.kind, new.POSITIONAL_OR_KEYWORD)
        if old.kind == old.POSITIONAL_OR_KEYWORD:
            assert list(now)[place] == old.name
        if old.default is not old.empty:
            assert new.default is not new.empty and old.default in (..., new.default)
    for added in (now[key] for key in now.keys() - then.keys()):
        assert added.default is not added.empty or added.kind == added.VAR_KEYWORD


@pytest.mark.parametrize("name", release.FLAGS)
def test_every_flag_keeps_its_default(name):
    entries = re.split(r"^  (?=--)", command(f"{name} --help"), flags=re.MULTILINE)[1:]
    described = {entry.split()[0].rstrip(","): "".join(entry.split()) for entry in entries}

    for flag, _, default in (word.partition("=") for word in release.FLAGS[name].split()):
        assert flag in described
        assert not default or re.search(rf"default:{re.escape(default)}[];]", described[flag])


@pytest.mark.parametrize("name", release.DEFAULTS)
def test_every_setting_keeps_its_default(name):
    settings = leadline.describe(name)["settings"]
    now = {setting["name"].partition(".")[2]: setting["default"] for setting in settings}
    assert {key: now[key] for key in release.DEFAULTS[name]} == release.DEFAULTS[name]


def test_every_preset_is_still_listed():
    assert set(release.PRESETS) <= set(leadline.describe()["presets"])


def test_results_keep_their_fields(tmp_path):
    # Training compiles, so its results are left to test_0_1_program.py.
    counts = pd.DataFrame({"ensemble_size": [2, 4], "hardness": [3, 8], "discoveries": [20, 9]})
    counts["runs"] = 32
    scores = pd.DataFrame({"environment": list("xxyy"), "rate": [1, 2] * 2, "score": [0, 1, 1, 0]})
    scores["algorithm"] = "a"
    study = {"agent": "dqn", "env": "deep-sea", "engine": "jax"}

    assert_fields(leadline.fit(counts)[0], "fit")
    assert_fields(leadline.fit(counts, law="refined")[0], "refined fit")
    assert_fields(leadline.plan(counts, hardness=4)[0], "plan")
    assert_fields(leadline.sensitivity(scores, hyperparameters=["rate"])[0], "sensitivity")
    assert_fields(leadline.estimate(study, out=tmp_path, workers=1), "estimate")
