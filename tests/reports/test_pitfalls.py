"""Stores on which a report can be silently wrong."""

import html
import itertools
import re

import pandas as pd
import pytest
from analysis.simulated import scaling_rows, table
from reporting import write_report

from leadline.reports.content import Section

RUN = {"env": "gymnasium:Mine", "hardness_setting": ""}


@pytest.fixture
def report(tmp_path, monkeypatch):
    """Gives a report's text and its tables. Other tests draw the figures, which takes long."""
    monkeypatch.setattr(Section, "plot", lambda *_: None)

    def written(runs):
        text = write_report(tmp_path, runs, lambda run_ids: {}).read_text(encoding="utf-8")
        tables = {path.stem: pd.read_csv(path) for path in tmp_path.glob("tables/*.csv")}
        return html.unescape(re.sub(r"<[^>]*>", "", text)), tables

    return written


@pytest.mark.parametrize("status", ["diverged", "missing"])
def test_one_lucky_seed_does_not_make_a_setting_the_best(report, status):
    steady = [RUN | {"agent.rate": r, "seed": s, "score": r} for r in (1, 2) for s in range(10)]
    wild = [RUN | {"agent.rate": 3, "seed": seed, "status": status} for seed in range(1, 10)]
    text, tables = report(table([*steady, *wild, RUN | {"agent.rate": 3, "score": 100}]))
    assert tables["best-values"]["best_value"].tolist() == [2]
    assert tables["scores"]["score"].max() == 2
    assert "Left out of the scores: prior-dqn (agent.rate=3)" in text


def test_a_users_name_stays_text_in_the_tables(report, awkward, tmp_path):
    text, tables = report(table([RUN | {"agent": awkward, "score": 1}]))
    assert awkward in text and tables["scores"]["agent"].tolist() == ["'" + awkward]
    latex = (tmp_path / "tables" / "scores.tex").read_text(encoding="utf-8")
    assert r"=1+1 $<$script$>$" in latex and r"\$\texttt{\char92}x\$" in latex


def test_a_score_that_is_owed_is_not_hidden_by_the_same_seed_stopping_early(report):
    whole = [RUN | {"score": 1}, RUN | {"seed": 1, "status": "missing"}]
    early = RUN | {"seed": 1, "until_discovery": True, "status": "stopped", "discovered": True}
    _, tables = report(table([*whole, early]))
    assert "scores" not in tables and tables["lost-scores"]["missing"].tolist() == [1]


def test_every_table_counts_diverged_and_missing_runs_as_the_fit_does(report):
    rows = scaling_rows(1, (2,), (4, 6, 8), 16, until_discovery=True, status="stopped")
    lost = {"discovered": False, "discovery_step": None}
    rows[:9] = [row | lost | {"status": "diverged"} for row in rows[:9]]
    rows[-6:] = [row | lost | {"status": "missing"} for row in rows[-6:]]
    text, tables = report(table(rows))
    for name in ("cells", "discovery"):
        assert tables[name]["runs"].tolist() == [16, 16, 0]
        assert tables[name]["rate"].dropna().tolist() == [7 / 16, 1]
    assert "9 runs diverged before discovering" in text and "1 unfinished cell" in text


def test_instances_with_other_attributes_are_not_ranked_as_one_task(report):
    _, tables = report(
        table(
            RUN | {"checksum": f"{pay}" * 64, "agent.rate": pay, "seed": seed, "score": pay}
            for pay, seed in itertools.product((1, 5), range(3))
        )
    )
    names = [f"gymnasium:Mine (env_checksum={digit * 8})" for digit in "15"]
    assert tables["scores"]["task"].tolist() == names
    assert not tables.keys() & {"improvement", "best-values"}


def test_agents_with_their_own_code_and_behaviour_still_meet_on_one_task(report):
    agents = [{"agent": name, "agent_checksum": name, "checksum": f"e{name}"} for name in "ab"]
    rows = [
        RUN | agent | {"env_checksum": "e", "behaviour": index, "seed": seed, "score": index}
        for (index, agent), seed in itertools.product(enumerate(agents), range(3))
    ]
    (pair,) = report(table(rows))[1]["improvement"].itertuples()
    assert (pair.contender, pair.rival, pair.tasks, pair.probability) == ("b", "a", 1, 1)


def test_runs_with_a_caveat_are_scored_apart_and_named(report):
    old = [RUN | {"seed": seed, "score": 1, "caveat": "It was cut short."} for seed in (0, 1)]
    text, tables = report(
        table(old + [RUN | {"seed": s, "score": 2, "caveat": ""} for s in (1, 2)])
    )
    scores = tables["scores"].set_index("task")["score"].to_dict()
    assert scores == {"gymnasium:Mine": 2, "gymnasium:Mine (release=earlier)": 1}
    assert "earlier release: It was cut short." in text


@pytest.mark.parametrize("task", [RUN, {"env": "mine:Maze", "env.size": 4}])
def test_undefined_success_is_never_shown_as_none_found(report, task):
    runs = table([task | {"seed": seed, "score": 1} for seed in range(3)])
    text, tables = report(runs.assign(discovered=pd.array([None] * 3, dtype="boolean")))
    assert "found the goal" not in text and "finds the goal" not in text
    assert "discovery" not in tables or tables["discovery"]["discoveries"].isna().all()


def test_tasks_that_repeat_their_seeds_luck_are_worth_one_task(report):
    def widths(tasks):
        rows = [
            RUN | {"agent": agent, "env.kind": task, "seed": seed, "score": (step * seed) % 8}
            for (agent, step), task, seed in itertools.product(
                {"a": 1, "b": -1.1}.items(), range(tasks), range(8)
            )
        ]
        tables = report(table(rows))[1]
        iqm, pair = tables["iqm"].iloc[0], tables["improvement"].iloc[0]
        return iqm["high"] - iqm["low"], pair["high"] - pair["low"]

    # The interquartile means trim other shares of a seed, and scale by other percentiles.
    assert widths(8) == pytest.approx(widths(2), rel=0.1)


def test_a_metric_named_as_a_column_does_not_stop_a_report(report):
    runs = table([RUN | {"score": 1, "final_return": 2}])
    _, tables = report(pd.concat([runs, pd.DataFrame({"final_return": [7.0]})], axis=1))
    assert tables["scores"]["final_return"].tolist() == [2]


def test_it_says_when_a_seed_was_run_twice(report):
    once = [RUN | {"seed": seed, "score": 1} for seed in range(3)]
    again = [row | {"final_greedy_return": 2} for row in once[:2]]

    assert "leave out" not in report(table(once))[0]
    assert "The results leave out 2 runs" in report(table(once + again))[0]
