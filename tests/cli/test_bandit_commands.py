import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from shops import OFFERS, customers, log_of
from typer.testing import CliRunner

import leadline
from leadline.cli.app import app
from leadline.tables.reader import read_table


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = log_of(60).round(2).replace("voucher", "-10% off").assign(id=range(60))
    log.to_csv("log.csv", index=False)
    german = log.rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "german.csv").write_text(f"Offers in May\n\n{german}\n\n")
    customers(20, seed=1).assign(open="none|-10% off").to_csv("today.csv", index=False)


def bandit(words):
    return CliRunner().invoke(app, ["bandit", *words.split()], catch_exceptions=False).stdout


def test_decisions_come_back_as_a_log():
    said = bandit("learn shop.npz log.csv --ignore id")
    assert "Context: age (number), region (text).\nNot used: id." in said

    written = bandit("decide shop.npz today.csv --allowed open --seed 1")
    choices = pd.read_csv(io.StringIO(written))
    assert set(choices.action) == {"none", "'-10% off"}  # A spreadsheet would run it otherwise.
    assert choices[["age", "region"]].equals(customers(20, seed=1))

    choices.assign(reward=1).to_csv("late.csv", index=False)
    assert not json.loads(bandit("learn shop.npz late.csv --json"))["created"]
    assert "80 rewards" in repr(leadline.Bandit.load("shop.npz"))


def test_a_log_from_a_german_spreadsheet_teaches_the_same():
    for name in ("log", "german"):
        bandit(f"learn {name}.npz {name}.csv --ignore id")

    a, b = (leadline.Bandit.load(f"{n}.npz").predict(customers(9))[0] for n in ("log", "german"))
    assert a.equals(b)


def test_each_run_draws_afresh_unless_it_is_seeded(tmp_path):
    leadline.Bandit(range(50)).save("new.npz")
    bandit("decide new.npz today.csv --seed 1 --out out.csv")

    assert bandit("decide new.npz today.csv --seed 1") == (tmp_path / "out.csv").read_text()
    assert bandit("decide new.npz today.csv") != bandit("decide new.npz today.csv")


@pytest.mark.slow
def test_assess_gives_what_the_function_does():
    printed = json.loads(bandit("assess german.csv --ignore id --json"))

    found = leadline.assess(pd.read_csv("log.csv"), ignore=["id"])
    assert printed["doubly_robust"] == pytest.approx(found.doubly_robust._asdict())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("learn shop.npz german.csv --actions none,bundle", r"german.csv, row \d+, action: '-10%"),
        ("learn shop.npz log.csv --reward region", "log.csv, row 2, reward: '.*' is not a number"),
        ("learn log.csv german.csv", "log.csv is damaged, or was not written by Leadline"),
        ("learn new.npz log.csv --set agent.epsilon=0.1", "are for a new bandit"),
        ("decide new.npz log.csv", "already has a column 'action'"),
        ("decide new.npz today.csv --out today.csv", "would overwrite an input"),
        ("decide new.npz today.csv --allowed open", "today.csv, row 2, allowed: '-10% off'"),
        ("decide shop.npz today.csv", "Cannot read the bandit shop.npz"),
        ("assess log.csv --policy region", "log.csv, row 2, policy's action: .* never tried"),
    ],
)
def test_bad_input_is_named_and_no_file_changes(tmp_path, words, message):
    leadline.Bandit(["none", "bundle"]).save("new.npz")
    before = {path: path.read_bytes() for path in tmp_path.glob("[!.]*")}

    with pytest.raises(leadline.InputError, match=message):
        bandit(words)
    assert {path: path.read_bytes() for path in tmp_path.glob("[!.]*")} == before


NAMES = [
    ["007", "08", "9"],
    ["10%", "$5", "-10%"],
    ["1.10", "1.1", "1.100"],
    ["none", "5", "10"],
    [str(1790000000000000001 + step) for step in range(3)],
]


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("names", NAMES, ids=lambda names: names[0])
def test_an_action_is_the_text_that_was_typed(names, form):
    log = log_of(60).replace(dict(zip(OFFERS, names, strict=True)))
    getattr(log, f"to_{form}")(f"named.{form}", index=False)
    assert set(json.loads(bandit(f"learn shop.npz named.{form} --json"))["actions"]) == set(names)

    customers(3).assign(open=names).to_csv("today.csv", index=False)
    written = bandit("decide shop.npz today.csv --allowed open")
    assert list(pd.read_csv(io.StringIO(written), dtype=str).action) == names


def test_a_bandit_that_has_not_learnt_takes_the_columns_of_its_first_log():
    leadline.Bandit(["none", "bundle", "-10% off"]).save("shop.npz")

    assert "Context: age (number), region (text)." in bandit("learn shop.npz log.csv --ignore id")


def test_learn_uses_a_probability_by_any_usual_name_and_no_column_from_afterwards():
    rng, when = np.random.default_rng(0), np.linspace(0, 1, 8000)
    new = rng.random(8000) < (share := 0.1 + 0.8 * when)
    customers(8000).assign(
        action=np.where(new, "new", "old"),
        reward=1 * (rng.random(8000) < 0.1 + 0.4 * when - 0.05 * new),
        propensity_score=np.where(new, share, 1 - share),
    ).to_csv("ramp.csv", index=False)
    bandit("learn shop.npz ramp.csv --actions old,new,other")
    ramped = leadline.Bandit.load("shop.npz")
    pd.read_csv("ramp.csv").eval("spent = 7 * reward").to_csv("spent.csv", index=False)

    assert list(ramped.columns) == ["age", "region"]
    assert ramped.probabilities(customers(200), allowed="old|new")["old"].mean() > 0.6
    assert "'spent' is left out" in bandit("learn more.npz spent.csv --actions old,new,other")


def test_a_log_is_learnt_once(tmp_path):
    bandit("learn shop.npz log.csv --ignore id")

    for log in ("log.csv", "german.csv"):
        with pytest.raises(leadline.InputError, match="already learnt from 60"):
            bandit(f"learn shop.npz {log}")
    bandit("learn shop.npz log.csv --again")
    assert "120 rewards" in repr(leadline.Bandit.load("shop.npz"))


@pytest.mark.slow
def test_two_commands_that_learn_at_once_lose_no_row():
    leadline.Bandit(OFFERS).save("shop.npz")
    for seed in (1, 2):
        log_of(200, seed).to_csv(f"{seed}.csv", index=False)
    command = [sys.executable, "-m", "leadline", "bandit", "learn", "shop.npz"]
    both = [subprocess.Popen([*command, f"{seed}.csv"]) for seed in (1, 2)]

    assert [process.wait() for process in both] == [0, 0]
    assert "400 rewards" in repr(leadline.Bandit.load("shop.npz"))


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_decide_copies_an_unnamed_column_of_ids_and_writes_no_formula(tmp_path, form):
    leadline.Bandit(["=1+1"]).save("shop.npz")
    getattr(customers(2).set_axis(["007", "c9"]), f"to_{form}")(f"ids.{form}")
    bandit(f"decide shop.npz ids.{form} --out out.csv")

    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert [line.split(",")[::3] for line in lines] == [
        ["", "action"],
        ["007", "'=1+1"],
        ["c9", "'=1+1"],
    ]
    assert list(read_table("out.csv").texts("action")) == ["=1+1"] * 2
