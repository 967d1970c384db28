"""A stored run is reused only for the code that made it."""

import importlib
import itertools
import sys
import types
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from support import setup_for, slow_except

import leadline

GAME = """
import importlib, importlib.util, pathlib, threading, types, gymnasium
{top}
class Game(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None): return 0, {{}}
    def step(self, action):
        {step}
        return 0, float(pay), True, False, {{}}
gymnasium.register("Own-v0", Game)
"""
ID = "gymnasium:game:Own-v0"
BY_PATH = (
    "spec = importlib.util.spec_from_file_location('x', 'scripts/pay.py'); "
    "x = importlib.util.module_from_spec(spec); spec.loader.exec_module(x); pay = x.PAY"
)


def game(step, top=""):
    return {"game.py": GAME.format(top=top, step=step)}


def run(env=ID, agent="toys:Drifter", **more):
    results = leadline.run(agent, env, **{"steps": 4, "workers": 1, "progress": False} | more)
    assert not results.errors
    return results


def reused_and_score(*arguments, **more):
    results = run(*arguments, **more)
    return results.reused, results.score


EDITS = {
    "namespace": game("pay = C.pay", "C = types.SimpleNamespace(pay=1.0)"),
    "object": game("pay = C.pay", "class Config: pass\nC = Config(); C.pay = 1.0"),
    "data file": game("pay = P.read_text()", "P = pathlib.Path(__file__).with_name('pay')")
    | {"pay": "1.0"},
    "import in a method": game("from helper import f; pay = f()")
    | {"helper.py": "def f(): return 1.0"},
}
MORE_EDITS = {
    "importlib, transitively": game("pay = importlib.import_module('pkg.first').PAY")
    | {"pkg/__init__.py": "", "pkg/first.py": "from .last import PAY", "pkg/last.py": "PAY = 1.0"},
    "folders that are no packages": game("from a.b.c import PAY as pay")
    | {"a/b/c.py": "PAY = 1.0"},
    "by its path": game(BY_PATH) | {"scripts/pay.py": "PAY = 1.0"},
    "beside what cannot be pickled": game("pay = helper.f()", "import helper")
    | {"helper.py": "import sqlite3\nDB = sqlite3.connect('')\ndef f(): return DB and 1.0"},
}


@pytest.mark.parametrize(
    "files",
    [
        *(pytest.param(files, id=name) for name, files in EDITS.items()),
        *(pytest.param(f, id=name, marks=pytest.mark.slow) for name, f in MORE_EDITS.items()),
    ],
)
def test_an_edited_reward_makes_a_new_run_and_task(project, files):
    project.write(files)
    (edited,) = (name for name, text in files.items() if "1.0" in text)
    scores = []
    for old, new in [("1.0", "1.0"), ("1.0", "2.0"), ("2.0", "2.0"), ("2.0", "1.0")]:
        project.edit(edited, old, new)
        project.restart()
        scores.append(reused_and_score())

    assert scores == [(0, 1), (0, 2), (1, 2), (1, 1)]
    assert leadline.load("leadline-results")["env_checksum"].nunique() == 2


@pytest.mark.slow
def test_a_worker_keeps_nothing_that_it_compiled_for_older_code(project, wage):
    scores = [reused_and_score("wage:Wage", seeds=n) for n in (1, 2)]
    importlib.import_module("wage").C.pay = 2.0
    scores.append(reused_and_score("wage:Wage"))
    project.edit("helper.py", "1", "3")
    scores += [reused_and_score("wage:Wage", seeds=2, out=out) for out in ("b", "leadline-results")]

    assert scores == [(0, 1), (1, 1), (0, 2), (0, 6), (0, 6)]


@pytest.mark.slow
def test_a_helper_that_a_method_imports_may_be_changed_in_memory(project):
    project.write(game("import helper; pay = helper.C['pay']") | {"helper.py": "C = {'pay': 1}"})
    scores = [reused_and_score()]
    helper = importlib.import_module("helper")
    scores.append(reused_and_score())
    helper.C["pay"] = 2
    scores += [reused_and_score(), reused_and_score()]
    project.restart()

    assert [*scores, reused_and_score()] == [(0, 1), (1, 1), (0, 2), (1, 2), (1, 1)]


def test_code_edited_after_its_import_is_never_reused_for_the_new_text(project):
    project.write(game("pay = C.pay", "C = types.SimpleNamespace(pay=1.0)"))
    importlib.import_module("game")
    project.edit("game.py", "1.0", "2.0")
    stale = reused_and_score()
    project.restart()

    assert [stale, reused_and_score()] == [(0, 1), (0, 2)]


def test_a_method_edited_after_its_import_is_never_reused_for_the_new_text(project):
    project.write(game("pay = 1.0"))
    importlib.import_module("game")
    project.edit("game.py", "1.0", "2.0")
    stale = reused_and_score()
    project.restart()

    assert [stale, reused_and_score()] == [(0, 1), (0, 2)]


def test_module_state_lasts_for_a_run_and_no_longer(project):
    counter = "N = 0\ndef count():\n    global N; N += 1"
    step = "import late; late.count(); early.count(); pay = late.N + early.N"
    project.write(game(step, "import early") | {"early.py": counter, "late.py": counter})
    study = {"agent": "toys:Drifter", "env": ID, "seeds": 2, "steps": 9}

    first, second = (leadline.sweep(study, workers=1, checkpoint_seconds=0) for _ in range(2))

    assert first.table()["score"].tolist() == [10, 10]  # The mean of 2, 4, ..., 18.
    assert second.reused == 2


def test_files_that_the_environment_writes_do_not_stop_reuse(project):
    step = "pay = 1; LOG.write_text(LOG.read_text() + '.'); open('steps.csv', 'a').write('.')"
    project.write(game(step, "LOG = pathlib.Path('steps.log')") | {"steps.log": ""})

    assert (run().reused, (project.folder / "steps.log").read_text()) == (0, "....")
    assert run().reused == 1


def test_an_option_that_names_a_folder_is_known_by_its_files(project):
    project.write({"maps/a": "1", "unrelated": "1"})

    def make(folder):
        return Plain(1)

    def checksum():
        return setup_for(
            "dqn", make, settings={"env.options": '{"folder": "maps"}'}
        ).config.checksum

    before = checksum()
    project.write({"unrelated": "2"})
    assert checksum() == before
    project.write({"maps/a": "2"})
    assert checksum() != before


@pytest.mark.slow
def test_a_helper_reaches_a_dask_worker_or_the_run_says_why_not(project):
    from distributed import LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        project.write({f"new/{k}": x for k, x in game("from helper import PAY as pay").items()})
        sys.path.append(str(project.folder / "new"))
        study = {"agent": "toys:Drifter", "env": ID, "steps": 4}
        results = []
        for files in ({}, {"new/helper.py": "PAY = 1"}, {"new/helper.py": "PAY = 2"}):
            project.write(files)
            results.append(leadline.sweep(study, scheduler=cluster.scheduler_address))

    assert "'helper' on the worker" in results[0].errors[0]
    assert [result.score for result in results] == [None, 1, 2]


@pytest.mark.slow
def test_a_function_may_import_the_module_that_registers_its_environment(project):
    maker = "import gymnasium\ndef make():\n    import game\n    return gymnasium.make('Own-v0')"
    project.write(game("pay = 1.0") | {"maker.py": maker})
    scores = [reused_and_score("maker:make") for _ in range(2)]
    project.edit("game.py", "1.0", "2.0")

    assert [*scores, reused_and_score("maker:make")] == [(0, 1), (1, 1), (0, 2)]


PACKAGE = {
    "maze/__init__.py": "from maze import game",
    "maze/tiles.py": "import enum\nclass Tile(enum.Enum): GOAL = 1\nPAYS, SEEN = {Tile(1): 3}, []",
    "maze/rules.py": "from .tiles import *\ndef rule(tile): return PAYS.get(tile, 0) * len(SEEN)",
    "maze/game.py": GAME.format(
        top="from .tiles import Tile, SEEN",
        step="from .rules import rule; SEEN[:] = 1, 2; pay = rule(Tile.GOAL)",
    ),
}


def test_a_helper_imported_later_shares_the_classes_and_variables_that_travelled(project):
    project.write(PACKAGE)

    first, second = (run("gymnasium:maze:Own-v0", seeds=2, keep_agents=True) for _ in range(2))

    assert first.score == leadline.evaluate(first.agents[0], episodes=1).score == 6
    assert second.reused == 2


class Paying(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, float(self.pay()), True, False, {}


class InAConfig(Paying):
    def __init__(self, n):
        self.config = types.SimpleNamespace(n=n)

    def pay(self):
        return self.config.n


class AsAPath(Paying):
    def __init__(self, n):
        self.file = Path(f"{n}.txt")

    def pay(self):
        return self.file.stem


class Reassigned(Paying):
    def __init__(self, n):
        self.level = n

    def step(self, action):
        self.level = self.level + 0
        return 0, float(self.level), True, False, {}


class Plain(Paying):
    def __init__(self, n):
        self.n = n

    def pay(self):
        return self.n


@pytest.mark.parametrize("kind", [InAConfig, AsAPath, Reassigned])
@pytest.mark.slow
def test_instances_that_hold_different_things_are_different_runs(project, kind):
    assert [reused_and_score(kind(n)) for n in (1, 5, 1)] == [(0, 1), (0, 5), (1, 1)]


def test_instances_with_different_attributes_are_different_tasks(project):
    for n, bias in [(1, 0.1), (5, 0.9)]:
        run(Plain(n), settings={"agent.bias": bias})

    runs = leadline.load("leadline-results")

    assert (runs["env_checksum"].nunique(), runs["agent_checksum"].nunique()) == (2, 1)


@pytest.mark.slow
def test_an_instance_that_cannot_be_compared_is_reused_only_by_name(project):
    def streaming(n):
        env = Plain(n)
        env.stream = (n for n in itertools.count())
        return env

    unnamed = [run(streaming(1)) for _ in range(2)]
    named = [run(streaming(1), settings={"env.name": name}).reused for name in "aab"]

    assert unnamed[1].reused == 0 and any("env.name" in note for note in unnamed[1].notes)
    assert named == [0, 1, 0]
    with pytest.raises(leadline.InputError, match="Two instances"):
        leadline.estimate({"agent": "dqn", "env": [Plain(1), Plain(2)], "set": {"env.name": "a"}})


def test_fresh_trains_again_keeps_the_old_runs_apart_and_is_then_reused(project):
    project.write(game("pay = 2"))
    run()
    study = {"agent": "toys:Drifter", "env": ID, "steps": 4}

    assert [leadline.estimate(study, fresh=flag).to_do for flag in (True, False)] == [1, 0]
    assert [reused_and_score(fresh=True), reused_and_score(seeds=2)] == [(0, 2), (1, 2)]
    tasks = leadline.load("leadline-results").groupby("env_checksum")["score"].agg(list)
    assert sorted(tasks) == [[2], [2, 2]]


BREAKS = "import helper; pay = helper.PAY; self.n = getattr(self, 'n', 0) + 1; helper.check(self.n)"
HELPER = "import os\nPAY = 1\ndef check(n): assert n < 10 or os.path.exists('goon')"


@pytest.mark.slow
@pytest.mark.parametrize("then", ["resume", "edit", "fresh"])
def test_a_checkpoint_is_continued_only_by_the_code_that_made_it(project, then):
    project.write(game(BREAKS) | {"helper.py": HELPER})
    study = {"agent": "toys:Drifter", "env": ID, "steps": 12}
    assert leadline.sweep(study, workers=1, checkpoint_seconds=0).failed == 1
    project.write({"goon": ""})
    project.edit("helper.py", "PAY = 1", "PAY = 2" if then == "edit" else "PAY = 1")

    results = leadline.sweep(study, workers=1, fresh=then == "fresh")

    assert (results.env_steps < 12, results.score) == (then == "resume", 1 + (then == "edit"))
    assert leadline.sweep(study).reused == 1


def test_a_helper_that_changes_during_a_study_fails_the_later_runs(project):
    step = "import helper; pay = helper.PAY; pathlib.Path('helper.py').write_text('PAY=2')"
    project.write(game(f"pay = 0\n        if hasattr(self, 'n'): {step}\n        self.n = 1"))
    project.write({"helper.py": "PAY=1"})

    results = leadline.run("toys:Drifter", ID, steps=4, seeds=2, workers=1, progress=False)

    assert results.failed and "another helper" in results.errors[0]
    assert results.table()["score"].nunique() <= 1


def test_the_file_that_prevents_reuse_is_named(project):
    project.write(EDITS["data file"])
    run()
    project.edit("pay", "1.0", "2.0")

    assert run().notes[-1].endswith("not reused: pay changed.")


def test_a_simulator_that_does_not_repeat_itself_is_reused_only_by_name(project):
    project.write(game("pay = time.time_ns() % 10**6", "import time"))
    first, other, second = run(), run(settings={"agent.bias": 0.1}), run()
    named = [run(settings={"env.name": "clock"}).reused for _ in range(2)]

    assert second.reused == 0 and "does not repeat itself" in second.notes[-1]
    assert first.table()["env_checksum"][0] == other.table()["env_checksum"][0]
    assert named == [0, 1]


def test_what_no_file_shows_is_found_by_replaying_the_first_actions(project, monkeypatch):
    project.write(game("pay = os.environ['PAY']", "import os"))
    scores = []
    for pay in "1121":
        monkeypatch.setenv("PAY", pay)
        scores.append(reused_and_score())

    assert scores == [(0, 1), (1, 1), (0, 2), (1, 1)]
    assert leadline.load("leadline-results")["env_checksum"].nunique() == 2


LATE = "self.n = getattr(self, 'n', 0) + 1; pay = 0 if self.n < 400 else "
READS = {
    "computed path": "open(os.path.join('data', f'{SITE}.txt')).read()",
    "listed folder": "sum(float(p.read_text()) for p in pathlib.Path('data').iterdir())",
    "kept by a library": "cached('data', SITE)",
}


@pytest.mark.parametrize("way", slow_except(READS, "computed path"))
def test_a_file_that_is_first_opened_late_in_a_run_counts(project, monkeypatch, way):
    library = "import functools\ncached = functools.cache(lambda a, b: open(f'{a}/{b}.txt').read())"
    project.write({"site-packages/library.py": library, "data/north.txt": "1"})
    monkeypatch.syspath_prepend(project.folder / "site-packages")
    top = "import os; from library import cached; SITE = 'north'"
    project.write(game(LATE + READS[way], top))
    before = [reused_and_score(steps=400) for _ in range(2)]
    project.write({"data/south.txt": "4"} if way == "listed folder" else {"data/north.txt": "5"})

    assert [*before, reused_and_score(steps=400)] == [(0, 1 / 400), (1, 1 / 400), (0, 5 / 400)]


def test_a_generator_that_will_follow_the_seed_does_not_prevent_reuse(project):
    def checksum(seed):
        project.restart()
        project.write(game("pay = RNG.random()", "import numpy; RNG = None"))
        importlib.import_module("game").RNG = np.random.default_rng(seed)
        return setup_for("dqn", ID).config.checksum

    assert checksum(None) == checksum(None)
    assert len({checksum(seed) for seed in (None, 1, 2)}) == 3


@pytest.mark.parametrize("key", ["is_success", "other"])
def test_a_helper_imported_in_a_step_may_report_success(project, key):
    project.write(game("from pkg import judge; pay = 0"))
    project.write({"pkg/__init__.py": "", "pkg/judge.py": f"INFO = {{{key!r}: True}}"})

    assert setup_for("dqn", ID).config.has_success == (key == "is_success")
