import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from analysis.simulated import curves_of, table
from typer.testing import CliRunner

import leadline
from leadline.cli.app import app
from leadline.errors import InputError
from leadline.reports.answer import answer
from leadline.reports.page import draw_figures
from leadline.reports.summaries.selection import Options
from leadline.reports.summaries.summary import Summary

RUNS = table(
    {"env": "cartpole", "hardness_setting": "", "agent": agent, "agent.rate": rate, "seed": seed}
    | {"score": level + seed, "final_return": level + seed}
    for agent, rate, level in (("dqn", 1, 20), ("dqn", 2, 40), ("prior-dqn", 1, 90))
    for seed in range(3)
)


def summary_with(**options):
    return Summary(RUNS, curves_of(RUNS), Options(**options))


@pytest.fixture
def store(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "fixtures" / "format-1", tmp_path / "store")


def test_chosen_agents_alone_compete_and_the_page_counts_the_rest():
    summary = summary_with(agents=("dqn",))
    assert answer(summary)[0].startswith("dqn (agent.rate=2) did best")
    assert "also has 3 runs" in summary.selection.notes[0]


def test_a_variant_and_a_task_can_be_chosen_and_labelled():
    labels = {"dqn (agent.rate=1)": "Slow", "prior-dqn": "Ours", "cartpole": "Pole"}
    summary = summary_with(agents=("dqn (agent.rate=1)", "prior-dqn"), labels=labels)
    first = answer(summary)[0]
    assert first.startswith("Ours did best on Pole") and "against 21.0 for Slow" in first
    assert summary.colours["Ours"] == summary_with().colours["prior-dqn"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"agents": ("dqm",)}, "nearest is 'dqn'"),
        ({"labels": {"cartpol": "x"}}, "nearest is 'cartpole'"),
        ({"labels": {"dqn": "prior-dqn"}}, "its own label"),
    ],
)
def test_a_name_that_does_not_fit_the_store_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        summary_with(**options)


@pytest.mark.parametrize(
    "option",
    [
        *({"smoothing": value} for value in (-0.1, 5, float("nan"), "0.1")),
        *({"width": 0}, {"height": 600}, {"agents": []}, {"labels": ["dqn"]}),
        *({"labels": {"dqn": text}} for text in (" ", "\udcff", 3)),
    ],
)
def test_a_bad_option_is_named_before_anything_is_read(option):
    with pytest.raises(InputError, match=f"^{next(iter(option))}="):
        leadline.report("nowhere", **option)


def test_figures_have_the_chosen_size_smoothing_and_text(awkward):
    summary = summary_with(
        agents=("prior-dqn",),
        labels={"prior-dqn": r"_$\x$", "cartpole": awkward},
        smoothing=0.5,
        width=3.25,
        height=2,
    )
    figure = draw_figures(summary)["curve-return"]
    assert tuple(figure.get_size_inches()) == (3.25, 2)
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [r"_$\x$"]
    (panel,) = figure.axes
    rough = summary_with(agents=("prior-dqn",)).lines["return"][0].band.value
    assert np.diff(panel.lines[0].get_ydata())[-20:].std() < np.diff(rough)[-20:].std() / 5
    assert "smoothed" in panel.get_ylabel()


@pytest.mark.slow
def test_a_label_stays_text_when_the_user_saves_a_figure():
    labels = {"prior-dqn": r"$\x$", "dqn": r"$\y$", "cartpole": r"$\z$"}
    for figure in draw_figures(summary_with(labels=labels)).values():
        figure.savefig(svg := io.StringIO(), format="svg")
        assert r"$\z$" in svg.getvalue() or r"$\x$" in svg.getvalue()


@pytest.mark.slow
def test_the_command_and_the_figures_take_the_same_choices(store):
    agent = leadline.load(store)["agent"].iloc[0]
    before = set(store.rglob("*"))
    figures = leadline.figures(store, agents=[agent], width=3.5)
    assert set(store.rglob("*")) == before
    assert {figure.get_figwidth() for figure in figures.values()} == {3.5}

    words = ["--agent", agent, "--label", f"{agent}=<b>a=b</b>", "--smoothing", "0.1"]
    done = CliRunner().invoke(app, ["report", str(store), *words, "--width", "3.5"])
    assert done.exit_code == 0
    assert {path.stem for path in store.glob("figures/*.pdf")} == figures.keys()
    assert set(pd.read_csv(store / "tables" / "scores.csv")["agent"]) == {"<b>a=b</b>"}
    assert "<b>a=b" not in (store / "report.html").read_text(encoding="utf-8")
