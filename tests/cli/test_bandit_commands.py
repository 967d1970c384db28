import io
import json

import pandas as pd
import pytest
from shops import customers, log_of
from typer.testing import CliRunner

import leadline
from leadline.cli.app import app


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
    assert "Context: age (number), region (text).\nNot used: probability, id." in said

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
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    with pytest.raises(leadline.InputError, match=message):
        bandit(words)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
