"""Secrets and folders identify a run, and are in nothing that people share."""

import json

import gymnasium
import pandas as pd
import pytest
from simulators import Long
from store.test_store import row

import leadline
from leadline.records.private import shareable
from leadline.store.folder import Store

PRIVATE = [
    {"db_url": "postgres://me:hunter2@db/x"},
    {"source": "https://example.org/hooks/hunter2?x=1"},
    {"source": "me:hunter2@tcp(db)/x"},
    {"connect": "Server=db;Uid=me;Pwd=hunter2;"},
    {"connect": "host=db password=hunter2"},
    {"headers": {"X-Api-Key": "hunter2", "Accept": "json"}},
    {"header": "Authorization: Bearer hunter2"},
    *({name: "hunter2"} for name in ("DB_PASSWORD", "dbpassword", "accessToken", "client_secret")),
    {"auth": ["me", "hunter2"]},
    {"openai": "sk-hunter2hunter2hunter2"},
    {"maps_key": "hunter2" * 4},
    {"argv": ["sim", "--token", "hunter2"]},
    *({"data": path} for path in ("/home/hunter2", "/home/A hunter2/x.csv", "~/hunter2/maps/")),
    *({"data": path} for path in (r"C:\Users\hunter2\x.csv", r"\\hunter2\share\x.csv")),
    {"command": "sim --map=/srv/hunter2/a.xml --fast"},
    {"files": {"/home/hunter2/a.csv": 1}},
]


@pytest.mark.parametrize("options", PRIVATE, ids=str)
@pytest.mark.parametrize("form", [dict, json.dumps, lambda x: ("my:Wrapper" + json.dumps(x),)])
def test_a_secret_or_folder_becomes_a_hash_that_tells_it_from_another(options, form):
    other = json.loads(json.dumps(options).replace("hunter2", "hunter3"))
    shown = shareable({"env.options": form(options)})
    assert "hunter" not in str(shown) and shown != shareable({"env.options": form(other)})
    assert shareable(shown) == shown


def test_a_file_keeps_its_name_and_a_numeric_password_is_hidden():
    assert shareable("table:/home/me/shop.csv").endswith(">/shop.csv")
    assert "1234" not in str(shareable({"pin": 1234, "db_password": 1234}))


def test_ordinary_settings_are_unchanged():
    options = {"max_tokens": 5, "pad_token": 0, "key": "red", "map": ["S/G", "//"], "author": "me"}
    settings = {"env.options": json.dumps(options, indent=1), "agent.hidden_sizes": (8, 8)}
    settings |= {"env.id": "ALE/Pong-v5", "env.file": "data/a.csv", "env.passengers": "many"}
    assert shareable(settings) == settings


class Remote(Long):
    def __init__(self, db_url, folder):
        super().__init__(4)


@pytest.mark.slow
def test_a_store_its_report_and_its_export_hold_no_secret(tmp_path, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Remote-v0", Remote)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    options = [{"db_url": f"postgres://me:hunter{n}@db/x", "folder": "/hunter/a"} for n in (1, 2)]
    study = {"agent": "dqn", "env": "gymnasium:Remote-v0", "steps": 40, "seeds": 1}
    study["grid"] = {"env.options": list(map(json.dumps, options))}

    first, again = (leadline.sweep(study, out=tmp_path, tensorboard=True) for _ in range(2))
    assert leadline.report(tmp_path) == tmp_path / "report.html"
    leadline.export(tmp_path, tmp_path / "runs.csv")

    assert (first.runs, again.reused, leadline.load(tmp_path)["env.options"].nunique()) == (2, 2, 2)
    assert "hunter" not in pd.read_parquet(tmp_path / "runs").to_csv()
    for path in tmp_path.rglob("*"):
        assert "hunter" not in path.name and (path.is_dir() or b"hunter" not in path.read_bytes())


def test_a_secret_that_an_earlier_release_stored_is_not_shown(tmp_path):
    settings = json.dumps({"env.options": json.dumps(PRIVATE[0])})
    Store(tmp_path).add([row(0) | {"settings": settings}])
    assert "hunter" not in leadline.export(tmp_path, tmp_path / "runs.csv").read_text()
