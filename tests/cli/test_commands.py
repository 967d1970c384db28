import inspect
import json
import subprocess
import sys

import pandas as pd
import pytest
from support import SHARED, leadline_command
from typer.testing import CliRunner

import leadline
from leadline.cli.app import app

RUN = "run prior-dqn deep-sea --preset scaling-study --episodes 2000 --seeds 6"
RUN += " --set agent.ensemble_size=2"


def invoke(*words):
    result = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in words else result.stdout


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    out = tmp_path_factory.mktemp("store")
    for size in (3, 6):
        invoke(*RUN.split(), "--set", f"env.size={size}", "--out", out)
    return out


def test_run_prints_the_fixed_keys(store):
    printed = invoke(*RUN.split(), "--set", "env.size=3.0", "--out", store, "--json")

    assert printed.keys() >= {
        *("runs", "reused", "discovered", "diverged", "engine", "env_steps", "member_updates"),
        *("train_seconds", "score", "final_return"),
    }
    assert (printed["runs"], printed["reused"], printed["member_updates"]) == (6, 6, 0)


@pytest.mark.parametrize("name", ["runs.csv", "runs.parquet"])
def test_an_export_has_a_row_per_run_and_fits_like_its_store(store, tmp_path, name):
    invoke("export", store, tmp_path / name)

    table = (
        pd.read_csv(tmp_path / name) if name.endswith("csv") else pd.read_parquet(tmp_path / name)
    )
    assert len(table) == 12 and set(table["env.size"]) == {3, 6}
    assert invoke("fit", tmp_path / name, "--json") == invoke("fit", store, "--json")


@pytest.mark.slow
def test_report_writes_the_page_and_its_figures(store):
    assert invoke("report", store).strip() == str(store / "report.html")
    assert list((store / "figures").glob("*.pdf")) and list((store / "figures").glob("*.png"))


def test_list_shows_names_and_settings():
    assert all(
        name in invoke("list") for name in ("prior-dqn", "deep-sea", "table:FILE", "scaling-study")
    )
    assert "agent.prior_scale" in invoke("list", "prior-dqn")
    assert "env.label" in invoke("list", "table:FILE")
    assert "24,24" in invoke("list", "scaling-study")


def test_a_shown_reproduction_is_an_ordinary_study_file(tmp_path):
    (tmp_path / "copy.toml").write_text(invoke("reproduce", "scaling-law", "--quick", "--show"))
    options = "--dry-run", "--json", "--out", tmp_path

    assert invoke("sweep", tmp_path / "copy.toml", *options) == invoke(
        "reproduce", "scaling-law", "--quick", *options
    )


def test_a_messy_table_of_counts_fits_like_a_clean_one(tmp_path):
    (tmp_path / "clean.csv").write_text(
        "ensemble_size,hardness,discoveries,runs\n2,3,20,32\n4,8,9,32\n"
    )
    messy = "\ufeffMy counts;;;\r\n\r\nEnsemble Size;Hardness;Discoveries;Runs\r\n"
    messy += "2;3,0;20;32\r\n;;;\r\n4;8;9;32\r\n"
    (tmp_path / "messy.csv").write_text(messy, newline="")

    assert invoke("fit", tmp_path / "messy.csv") == invoke("fit", tmp_path / "clean.csv")


@pytest.mark.skipif(not SHARED.exists(), reason="needs the PPO results, which are not ours to ship")
def test_sensitivity_of_the_published_ppo_results(tmp_path):
    printed = invoke(
        *("sensitivity", SHARED / "data" / "ppo-sensitivity.csv", "--algorithm", "alg_type"),
        *("--environment", "env_name", "--score", "percentile_normalized_return", "--normalised"),
        *("--hyperparameters", "gae_lambda,ent_coef,actor_lr,critic_lr", "--json"),
        *("--plot", tmp_path / "plane.png"),
    )

    (row,) = (row for row in printed["algorithms"] if row["algorithm"] == "advn_norm_ema")
    numbers = [
        row[k] for k in ("per_environment", "cross_environment", "sensitivity", "dimensionality")
    ]
    assert numbers == pytest.approx([1.316243, 1.059718, 0.256525, 3], abs=1e-6)
    assert (tmp_path / "plane.png").exists()


@pytest.mark.parametrize(
    "words",
    [
        "run prior-dqn deep-sea --set env.size",
        "fit nothing.csv",
        "report nowhere",
        "run dqm cartpole",
    ],
)
@pytest.mark.slow
def test_bad_input_is_one_line_and_status_2(words, tmp_path):
    done = leadline_command(*words.split(), cwd=tmp_path)

    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert not list(tmp_path.iterdir())


def test_help_and_analysis_import_nothing_heavy():
    script = (
        "import sys, leadline.cli.app; assert not {'numpy', 'pandas'} & set(sys.modules)\n"
        "leadline.fit, leadline.report; assert not {'jax', 'numba'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_every_exported_name_exists():
    exported = [getattr(leadline, name) for name in leadline.__all__]
    assert all(callable(thing) or inspect.ismodule(thing) for thing in exported)
