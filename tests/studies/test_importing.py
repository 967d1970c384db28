"""Other libraries' runs in a store.

`fixtures/sb3-ppo` is a real run of Stable-Baselines3 2.9.2: PPO on four copies of CartPole-v1.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from simulators import OneStep
from support import outcomes, setup_for

import leadline
from leadline import InputError
from leadline.analysis.runs.tasks import with_tasks
from leadline.reports.answer import answer
from leadline.reports.sections.runs import omissions
from leadline.reports.summaries.summary import Summary
from leadline.store.folder import Store
from leadline.store.schema import to_row

PPO = Path(__file__).parents[1] / "fixtures" / "sb3-ppo"
POLE = "gymnasium:CartPole-v1"
HEADER = '#{"t_start": 100.5, "env_id": "CartPole-v1"}\nr,l,t\n'
EPISODES = "".join(f"{n}.0,10,{n / 10}\n" for n in range(1, 21))
TIDY = "seed,step,return\n" + "".join(f"{s},{10 * n},{n + s}\n" for s in (3, 7) for n in range(21))


@pytest.fixture
def add(tmp_path):
    def add(*paths, **options):
        options = {"agent": "theirs", "env": POLE, "steps": 200} | options
        return leadline.import_runs(paths, out=tmp_path / "store", **options)

    return add


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    return write


def test_a_real_run_is_measured_up_to_the_budget_as_its_files_say(add):
    store = add(PPO, steps=16_000).store

    (run,) = leadline.load(store).to_dict("records")
    copies = [pd.read_csv(path, skiprows=1) for path in PPO.glob("*.csv")]
    ended = pd.concat(x.assign(step=4 * x["l"].cumsum()) for x in copies).query("step <= 16000")
    assert run["score"] == pytest.approx(ended["r"].mean())
    assert run["final_return"] == pytest.approx(ended.query("step > 14400")["r"].mean())
    greedy = leadline.load_curves(store).query("curve == 'greedy_return'")
    assert greedy["step"].tolist() == [4000, 8000, 12_000, 16_000]
    results = np.load(PPO / "evaluations.npz")["results"].mean(axis=1)[:4]
    assert greedy["value"].tolist() == pytest.approx(results)
    assert (run["final_greedy_return"], run["engine"]) == (results[-1], "imported")


def test_a_run_of_ours_comes_back_from_its_episodes_with_the_same_measures(add, write):
    (ours,) = outcomes(setup_for(lambda _: 0, POLE, steps=100))
    curve = pd.DataFrame(ours.curves).astype({"step": int}).to_csv(index=False)

    (run,) = leadline.load(add(write("a.csv", curve), steps=100).store).to_dict("records")

    assert (run["score"], run["final_return"]) == pytest.approx((ours.score, ours.final_return))


def test_a_run_is_stored_once_wherever_its_files_are_and_however_they_grow(add, write):
    first, other = write("a/monitor.csv", HEADER + EPISODES), EPISODES.replace(",2.0", ",2.5")
    grown = write("copy/monitor.csv", HEADER + EPISODES + "5,10,3\n")

    assert add(first, grown.parent).added == 1
    again = add(write("b/monitor.csv", HEADER + other), grown)  # Only the clock tells them apart.
    assert (again.added, again.already_stored) == (1, 1)
    assert leadline.load(again.store)["seed"].tolist() == [0, 1]


def test_seeds_whose_evaluations_are_alike_all_count_but_only_once(add, tmp_path):
    for name in "ab":
        np.savez(tmp_path / name, timesteps=[100, 200], results=np.full((2, 5), -200.0))

    assert add(tmp_path / "a.npz").added == 1
    assert add(tmp_path / "a.npz", tmp_path / "b.npz").added == 1
    assert add(tmp_path / "b.npz", tmp_path / "a.npz").added == 0


def test_a_table_keeps_its_agents_and_seeds_apart(add, write):
    rows = TIDY.splitlines()[1:]
    text = "\n".join(["Agent,Seed,Step,Greedy return", *(f"{a},{x}" for a in "xy" for x in rows)])
    path = write("runs.csv", text.replace(",", ";"))

    with pytest.raises(InputError, match="would pool"):
        add(path)
    runs = leadline.load(add(path, agent="").store)

    expected = [[name, seed, 20 + seed] for name in "xy" for seed in (3, 7)]
    assert runs[["agent", "seed", "final_greedy_return"]].to_numpy().tolist() == expected
    assert add(path, agent="").added == 0


def test_a_monitor_file_that_a_spreadsheet_saved_is_the_same_run(add, write):
    first = '"#{""t_start"": 100.5";" ""env_id"": ""CartPole-v1""}";\n'
    saved = "\ufeff" + first + ("r,l,t\n" + EPISODES).replace(",", ";").replace(".", ",")

    assert add(write("monitor.csv", HEADER + EPISODES), write("saved.csv", saved)).added == 1


def test_a_vector_in_one_monitor_file_may_leave_an_episode_unfinished_in_each_copy(add, write):
    eight_copies = HEADER + "-200,200,1\n" * 8 * (20_000 // 8 // 200)

    (note,) = leadline.load(add(write("monitor.csv", eight_copies), steps=20_000).store)["notes"]

    assert "ends at step 19,200 of 20,000" in note


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("monitor.csv", HEADER + EPISODES[:-5], "row 22, column 't': the cell is empty"),
        ("monitor.csv", HEADER.replace("r,", "x,") + EPISODES, "Unknown column 'r'"),
        ("monitor.csv", HEADER + EPISODES.replace("7.0", "nan"), "is not a number"),
        ("monitor.csv", HEADER, "no rows"),
        ("monitor.csv", HEADER + "\0" * 9, "neither UTF-8"),
        ("monitor.csv", HEADER + "1,10,1\n" * 15, "no result between step 150 and the 200"),
        ("monitor.csv", HEADER.replace("CartPole", "Acrobot") + EPISODES, "a run on Acrobot-v1"),
        ("evaluations.npz", "PK\3\4 cut short", "cannot be read as EvalCallback's"),
        ("a.csv", TIDY.replace("step", "time"), "Unknown column 'step'"),
        ("a.csv", TIDY.replace("return", "loss"), "Unknown column 'return'"),
        ("a.csv", TIDY + "3,10,1\n", "comes twice in one run"),
        ("a.csv", "lr,seed,step,return\n0.1,0,200,1\n0.2,1,200,1\n", "'lr' sets one agent's"),
        ("a.csv", "seed,step,return\n3,200,9\n", "another run with that seed"),
        ("a.csv", "step,greedy_return\n200,9\n", "Give the same files of each"),
    ],
)
def test_a_bad_file_gets_one_error_and_leaves_the_store_as_it_was(name, text, message, add, write):
    store = add(write("tidy.csv", TIDY)).store
    before = {path: path.read_bytes() for path in store.rglob("*.*")}

    with pytest.raises(InputError, match=message):
        add(write("good/monitor.csv", HEADER + EPISODES), write(name, text))

    assert {path: path.read_bytes() for path in store.rglob("*.*")} == before


def test_a_folder_must_be_one_whole_run(add, write, tmp_path):
    write("in-turn/0.monitor.csv", HEADER + EPISODES)
    write("in-turn/1.monitor.csv", HEADER.replace("100.5", "900") + EPISODES)
    shutil.copytree(PPO, tmp_path / "part", ignore=shutil.ignore_patterns("1.*"))
    for name in "ab":
        shutil.copytree(PPO, tmp_path / "both" / name)

    for name in ("in-turn", "part", "both"):
        with pytest.raises(InputError, match="not one whole run"):
            add(tmp_path / name)
    with pytest.raises(InputError, match="one copy of a vector"):
        add(*PPO.glob("*.csv"))
    assert not (tmp_path / "store").exists()


def test_imported_runs_join_our_task_but_never_stand_for_ours(add, write, tmp_path):
    def theirs(obs):
        return 0

    with pytest.raises(InputError, match="runs that Leadline plays"):
        add(write("a.csv", TIDY), agent="dqn")
    store = Store(add(write("monitor.csv", HEADER + EPISODES), env=OneStep).store)
    assert leadline.estimate({"agent": theirs, "env": OneStep, "steps": 200}, out=store.path).to_do

    setup = setup_for("random", OneStep, steps=200)
    store.add([to_row(setup.config, 0, outcomes(setup)[0])])
    add(write("b.csv", "step,greedy_return\n200,99\n"), env=OneStep, agent="unscored")

    assert with_tasks(store.table())["task"].nunique() == 1
    summary = Summary(store.table(), store.curves)
    assert "theirs's return over the last tenth of training was 19.5" in answer(summary)[0]
    assert omissions(summary)[0].startswith("The answer leaves out unscored")
    assert "no runs of 100 steps" in add(tmp_path / "monitor.csv", env=OneStep, steps=100).notes[0]
