"""A program written for release 0.1.0 still runs. Never edit this to suit a later release."""

import json
import struct
import tomllib
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from released.own_code_0_1 import Dithering, Lever, Lock, Sines, Tables
from released.release_0_1 import FIELDS, assert_fields, command

import leadline

pytestmark = pytest.mark.slow

OWN = "released.own_code_0_1"
SMALL = {"agent.ensemble_size": 8, "env.size": 3}
STUDY = """
agent = "prior-dqn"
env = "deep-sea"
preset = "scaling-study"
seeds = 4
episodes = 2000
until_discovery = true
set.agent.ensemble_size = 8
grid.env.size = [3]
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))


@pytest.fixture(scope="module")
def scheduler():
    from distributed import LocalCluster

    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **local) as cluster:
        yield cluster.scheduler_address


def printed(line):
    return json.loads(command(f"{line} --json"))


def test_a_study_is_run_reused_and_read(scheduler):
    results = leadline.run(
        "prior-dqn",
        "deep-sea",
        preset="scaling-study",
        settings=SMALL,
        seeds=4,
        episodes=2000,
        until_discovery=True,
        engine="kernel",
        out="store",
        workers=1,
        tensorboard=True,
        progress=False,
    )
    assert_fields(results, "results")
    assert (results.runs, results.reused, results.failed, results.engine) == (4, 0, 0, "kernel")
    assert set(FIELDS["table"].split()) | SMALL.keys() <= set(results.table())
    assert results.curves().keys() == set(results.table()["run_id"])
    assert results.discovered == leadline.load("store")["discovered"].sum() > 0
    assert list(Path("store/tensorboard").rglob("events*"))

    Path("study.toml").write_text(STUDY)
    again = leadline.sweep(
        "study.toml", out="store", workers=1, tensorboard=True, checkpoint_seconds=1, progress=False
    )
    assert (again.reused, again.env_steps) == (4, 0)
    flags = "--out store --workers 1 --tensorboard"
    ran = printed(
        "run prior-dqn deep-sea --preset scaling-study --set agent.ensemble_size=8 "
        f"--set env.size=3 --seeds 4 --episodes 2000 --until-discovery --engine kernel {flags}"
    )
    assert_fields(ran, "results")
    assert (
        ran["reused"] == printed(f"sweep study.toml {flags} --checkpoint-seconds 1")["reused"] == 4
    )

    more = tomllib.loads(STUDY) | {"seeds": 5}
    assert leadline.estimate(more, out="store", scheduler=scheduler).to_do == 1
    assert leadline.sweep(more, out="store", scheduler=scheduler).reused == 4
    assert printed(f"sweep study.toml --out store --scheduler {scheduler}")["reused"] == 4
    assert leadline.estimate(more, out="store", workers=1, keep_agents=True).engine == "jax"
    assert_fields(printed("sweep study.toml --dry-run --keep-agents"), "estimate")

    assert len(pd.read_csv(leadline.export("store", "runs.csv"))) == 5
    assert len(pd.read_parquet(printed("export store runs.parquet")["file"])) == 5
    assert leadline.fit("store")[0].psi == printed("fit runs.csv")["fits"][0]["psi"]
    assert leadline.report("store", progress=False).is_file()
    assert Path(printed("report store")["report"]).name == "report.html"


def test_milestones_are_measured():
    results = leadline.run(
        "prior-dqn",
        "deep-sea",
        preset="scaling-study",
        settings=SMALL,
        episodes=2000,
        milestones=True,
        until="solved",
        workers=1,
    )
    ran = printed(
        "run prior-dqn deep-sea --preset scaling-study --set agent.ensemble_size=8 "
        "--set env.size=3 --episodes 2000 --milestones --until solved"
    )
    assert results.store.name == "leadline-results" and results.bsuite_score in (0, 1)
    assert (ran["reused"], ran["bsuite_score"]) == (1, results.bsuite_score)


def test_an_agent_and_an_environment_of_ones_own_are_trained_kept_and_scored():
    study = {"agent": Tables, "env": Lock, "steps": 400, "set": {"agent.step_size": 0.9}}
    results = leadline.sweep(study, workers=1, keep_agents=True)
    assert (results.discovered, results.final_return, results.errors) == (1, 1, ())
    assert {"mean_progress", "final_largest", "env.digits"} <= set(results.table())

    (path,) = results.agents
    scored = leadline.evaluate(
        path, Lock, agent=Tables, settings={"env.digits": 2}, episodes=3, seed=1, progress=False
    )
    assert_fields(scored, "evaluation")
    assert (scored.episodes, scored.score, scored.success_rate) == (3, 1, 1)
    scored = printed(
        f"evaluate {path} {OWN}:Lock --agent {OWN}:Tables --set env.digits=2 --episodes 3 --seed 1"
    )
    assert_fields(scored, "evaluation")
    assert scored["score"] == 1

    ran = printed(
        f"run {OWN}:Tables {OWN}:Lock --set agent.step_size=0.9 --set agent.remark=again "
        "--steps 400 --keep-agents --workers 1"
    )
    assert (ran["reused"], len(ran["agents"])) == (1, 1)
    assert leadline.Explorer.load(path, agent=Tables).act(0, explore=False) in (0, 1)


def test_a_replay_agent_and_a_network_of_ones_own_learn():
    settings = {"agent.network": Sines, "agent.learning_starts": 20, "agent.learning_rate": 0.03}
    settings |= {"agent.replay_capacity": 200, "agent.batch_size": 16, "agent.discount": 0.5}
    results = leadline.run(Dithering, Lever, settings=settings, steps=1000, workers=1)

    # The best policy is paid nine times in ten, and a random one five. The last tenth is 100 steps.
    assert results.errors == () and results.table()["final_paid"].item() > 0.75


def test_a_gymnasium_instance_and_a_frame_are_environments():
    lake = gymnasium.make("FrozenLake-v1", is_slippery=False)
    results = leadline.run(Tables, lake, steps=50, workers=1)
    assert (results.engine, results.env_steps) == ("host", 50)

    frame = pd.DataFrame({"spend": [0.0, 1.0], "offer": ["mail", "call"]})
    settings = {"env.label": "offer", "agent.hidden_sizes": [4], "agent.replay_capacity": 100}
    results = leadline.run("dqn", frame, settings=settings, steps=50, workers=1, keep_agents=True)
    explorer = leadline.Explorer.load(results.agents[0])
    assert explorer.actions == ("call", "mail") and explorer.act({"spend": 1}) in explorer.actions


def test_an_explorer_learns_and_continues_from_its_file():
    explorer = leadline.Explorer(
        "dqn",
        gymnasium.spaces.Discrete(1),
        gymnasium.spaces.Discrete(2),
        preset="bsuite",
        settings={"agent.hidden_sizes": [4], "agent.learning_rate": 0.03},
        seed=1,
        planned_steps=200,
    )
    for _ in range(300):
        action = explorer.act(0)
        explorer.observe(0, action, float(action), None, terminated=True, truncated=False)
    explorer.save("agent.npz")
    loaded = leadline.Explorer.load("agent.npz")

    mean, std = values = loaded.q_values(0)
    np.testing.assert_array_equal(values.mean, explorer.q_values(0).mean)
    assert mean[1] > mean[0] and not std.any() and values.std is std
    assert (loaded.steps, loaded.actions, loaded.act(0, explore=False)) == (300, (0, 1), 1)


def test_laws_are_fitted_and_planned_with():
    fits = leadline.fit(law="refined")
    assert_fields(fits[0], "refined fit")
    assert_fields(fits[0].held_out[0], "held out")
    assert_fields(printed("fit --law best-of-k")["fits"][0], "fit")

    plans = leadline.plan(None, hardness=12, probability=0.5, law="best-of-k")
    shown = printed("plan --hardness 12 --probability 0.5 --law best-of-k")["plans"]
    assert_fields(shown[0], "plan")
    assert [plan.ensemble_size for plan in plans] == [plan["ensemble_size"] for plan in shown]


def test_sensitivity_is_scored_from_a_table():
    rows = [
        (agent, task, rate, trial, float(agent == "robust" or (task == "x") == (rate == 1)))
        for agent in ("robust", "fussy")
        for task in "xy"
        for rate in (1, 2)
        for trial in (0, 1)
    ]
    pd.DataFrame(rows, columns=["who", "task", "rate", "trial", "paid"]).to_csv("scores.csv")

    scores = leadline.sensitivity(
        "scores.csv",
        algorithm="who",
        environment="task",
        score="paid",
        hyperparameters=["rate"],
        seed_column="trial",
        normalised=True,
        plot="plane.png",
        reference="robust",
    )
    shown = printed(
        "sensitivity scores.csv --algorithm who --environment task --score paid --normalised "
        "--hyperparameters rate --seed-column trial --plot plane.pdf --reference robust"
    )["algorithms"]

    assert_fields(shown[0], "sensitivity")
    assert {s.algorithm: s.sensitivity for s in scores} == {"robust": 0, "fussy": 0.5}
    assert {s["algorithm"]: s["sensitivity"] for s in shown} == {"robust": 0, "fussy": 0.5}
    assert Path("plane.png").is_file() and Path("plane.pdf").is_file()


def test_a_thesis_is_reproduced(scheduler):
    results = leadline.reproduce(
        "scaling-law", quick=True, seeds=1, out="store", workers=1, progress=False
    )
    assert_fields(results, "results")
    assert results.discovered and (results.store / "report.html").is_file()

    shown = printed(f"reproduce scaling-law --quick --seeds 1 --out store --scheduler {scheduler}")
    assert_fields(shown, "results")
    assert shown["reused"] == results.runs and {"report", "fits", "published_fits"} <= shown.keys()


def test_a_thesis_is_shown_and_costed():
    assert "part" in tomllib.loads(command("reproduce bayesian-dqn --show"))
    assert printed("reproduce scaling-law --check --dry-run --workers 1")["runs"] == 16 * 32

    Path("train-images-idx3-ubyte").write_bytes(struct.pack(">4I", 2051, 2, 2, 2) + bytes(8))
    Path("train-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 2049, 2) + bytes([3, 7]))
    assert printed("reproduce bayesian-dqn --quick --seeds 1 --mnist . --dry-run")["runs"] == 18
    with pytest.raises(leadline.InputError, match="mnist"):
        leadline.reproduce("scaling-law", mnist=".", scheduler=None)


def test_names_are_listed():
    assert printed("list").keys() == leadline.describe().keys()
    assert printed("list deep-sea")["name"] == leadline.describe(name="deep-sea")["name"]


def test_errors_keep_their_kinds_and_statuses():
    with pytest.raises(leadline.InputError):
        leadline.run("dqm", "cartpole")
    assert command("run dqm cartpole", status=2) == ""
    assert command("reproduce scaling-law --quick --check", status=2) == ""

    Path("store").mkdir()
    Path("store/pending").touch()
    with pytest.raises(leadline.StoreError):
        leadline.run("prior-dqn", "deep-sea", preset="scaling-study", episodes=50, out="store")
    command("run prior-dqn deep-sea --preset scaling-study --episodes 50 --out store", status=1)
