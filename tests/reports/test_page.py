import html
import json
import os
import re
import time
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from analysis.simulated import curves_of, scaling_rows, table
from reporting import plots_in, write_report

from leadline.errors import StoreError
from leadline.reports import style
from leadline.reports.answer import answer
from leadline.reports.figures.landscapes import heatmaps
from leadline.reports.page import sections_of
from leadline.reports.summaries.scaling import summarise_scaling
from leadline.reports.summaries.summary import Summary
from leadline.reports.text import as_text

RUN = {"env": "cartpole", "hardness_setting": "", "score": 21.5, "final_return": 30.0}


def no_curves(run_ids):
    return {}


def report_text(folder, runs, curves=no_curves):
    page = write_report(folder, runs, curves).read_text(encoding="utf-8")
    return html.unescape(re.sub(r"<style>.*</style>|<[^>]*>", "", page, flags=re.DOTALL))


@pytest.mark.slow
def test_every_kind_of_figure_is_drawn_and_every_link_leads_to_a_file(full_report):
    figures = {path.stem for path in full_report.glob("figures/*.pdf")}
    assert figures >= {
        *("heatmaps", "frontiers", "residuals", "q-diversity", "psi-sweeps", "published"),
        *("iqm", "improvement", "survival", "coverage", "effects-2-score", "sensitivity"),
        *("curve-return", "curve-q-replay", "curve-exploration", "curve-uncertainty"),
        *("curve-q-difference", "score-exploration", "exploration-uncertainty"),
    }
    page = (full_report / "report.html").read_text(encoding="utf-8")
    files = {path.relative_to(full_report).as_posix() for path in full_report.glob("*/*")}
    assert set(re.findall(r'href="(\w+/[^"]+)"', page)) == files
    assert all(re.fullmatch(r"\w+/[a-z0-9-]+\.\w+", name) for name in files)


@pytest.mark.slow
def test_the_tables_of_the_first_release_keep_their_names_and_columns(full_report):
    released = json.loads((Path(__file__).parent / "released_tables.json").read_text())
    for name, columns in released.items():
        assert set(columns) <= set(pd.read_csv(full_report / "tables" / f"{name}.csv")), name
        assert (full_report / "tables" / f"{name}.tex").is_file()


def test_one_run_gets_its_score_its_curves_and_progress(tmp_path):
    runs, calls, settings = table([RUN]), [], dict(mpl.rcParams)
    page = write_report(tmp_path, runs, curves_of(runs), lambda *call: calls.append(call))
    text = html.unescape(page.read_text(encoding="utf-8"))
    assert "prior-dqn's return over the last tenth of training was 30.0 over 1 seed." in text
    assert pd.read_csv(tmp_path / "tables" / "scores.csv")["score"].tolist() == [21.5]
    assert calls == [(0, 2), (1, 2)]
    assert dict(mpl.rcParams) == settings


@pytest.mark.parametrize(
    ("status", "finding"), [("diverged", "8 runs diverged"), ("missing", "8 runs never finished")]
)
@pytest.mark.slow
def test_a_store_without_results_says_what_happened(status, finding, tmp_path):
    rows = scaling_rows(0, (2, 4), (4, 8), seeds=2, status=status, score=None, env_steps=None)
    text = report_text(tmp_path, table(rows))
    assert finding in text
    assert "has ψ" not in text and "easier cells" not in text
    assert ("Scaling law" in text) == (status == "diverged")
    assert not re.search(r"\b(nan|None)\b", text)


def test_an_empty_store_has_a_report(tmp_path):
    assert "no runs yet" in report_text(tmp_path, table([RUN]).iloc[:0])


def test_a_large_search_is_capped_and_says_so():
    rng = np.random.default_rng(0)
    rows = [
        RUN | {"agent.rate": rng.random(), "env.gravity": trial % 20, "score": rng.normal()}
        for trial in range(2000)
    ]
    runs = table(rows)
    caption = plots_in(Summary(runs, curves_of(runs)))["curve-return"].caption
    assert "Showing 6 of 20 tasks. Showing 6 of 2,000" in caption


def test_the_last_reports_files_go_and_the_users_own_stay(tmp_path):
    runs = table([RUN])
    write_report(tmp_path, runs, curves_of(runs))
    (tmp_path / "figures" / "mine.png").touch()
    write_report(tmp_path, table([RUN | {"status": "missing"}]), no_curves)
    assert [path.name for path in tmp_path.glob("figures/*")] == ["mine.png"]
    assert not (tmp_path / "tables" / "scores.csv").exists()


@pytest.mark.parametrize("name", ["tables/results.tex", "tables/scores.csv", "report.html"])
@pytest.mark.parametrize("edited", [False, True])
def test_a_file_of_the_users_under_a_reports_name_is_left_alone(name, edited, tmp_path):
    runs, mine = table([RUN]), tmp_path / name
    if edited:
        write_report(tmp_path, runs, no_curves)
    mine.parent.mkdir(exist_ok=True)
    mine.write_text("mine")

    for _ in range(2):
        page = write_report(tmp_path, runs, no_curves)

    links = re.findall(r'href="(tables/[^"]+)"', page.read_text(encoding="utf-8"))
    assert mine.read_text() == "mine" and name.replace(".", "-2.") in [*links, page.name]
    assert all((tmp_path / link).read_text("utf-8") != "mine" for link in links)
    assert not list(tmp_path.rglob("*-3.*"))


def test_a_report_whose_manifest_has_no_checksums_is_replaced_but_for_later_edits(tmp_path):
    write_report(tmp_path, table([RUN]), no_curves)
    names = [f"tables/{path.name}" for path in tmp_path.glob("tables/*")]
    (tmp_path / ".report-files").write_text("\n".join(names))
    os.utime(tmp_path / "tables" / "results.tex", (time.time() + 60,) * 2)

    write_report(tmp_path, table([RUN | {"score": 1.0}]), no_curves)

    assert [path.name for path in tmp_path.rglob("*-2.*")] == ["results-2.tex"]


def test_an_interrupted_report_leaves_the_last_one_whole(tmp_path):
    def interrupt(done, total):
        raise KeyboardInterrupt

    page = write_report(tmp_path, table([RUN]), no_curves)
    runs = table([RUN | {"score": 1.0}])
    before = page.read_bytes(), set(tmp_path.rglob("*"))
    with pytest.raises(KeyboardInterrupt):
        write_report(tmp_path, runs, curves_of(runs), interrupt)
    assert (page.read_bytes(), set(tmp_path.rglob("*"))) == before


def test_a_folder_that_cannot_be_written_gives_one_message(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="Cannot write"):
        write_report(tmp_path / "file", table([RUN]), no_curves)


def test_a_cell_not_run_looks_different_from_one_with_no_discovery():
    runs = table(scaling_rows(0, (2,), (4, 8), 2) + scaling_rows(0, (4,), (4,), 2))
    with style.styled():
        figure = heatmaps(summarise_scaling(runs, no_curves).landscapes)
        figure.canvas.draw()
    pixels = np.asarray(figure.canvas.buffer_rgba())[::-1, :, :3]

    def brightness(column, row):
        x, y = figure.axes[0].transData.transform((column - 0.3, row - 0.3)).astype(int)
        return pixels[y : y + 10, x : x + 10].mean()

    assert brightness(1, 0) < 80 < 200 < brightness(1, 1)


def test_a_lone_network_is_drawn_against_hardness():
    sections = sections_of(Summary(table(scaling_rows(0.8, sizes=(1,))), no_curves))
    plots = sections[0].plots
    assert set(plots) == {"profiles"}
    depth, law = plots["profiles"].draw().axes[0].lines[-1].get_data()
    np.testing.assert_allclose(law, 0.8**depth, atol=0.08)


def random_runs(rng):
    """A small, ragged store that mixes agents, environments, statuses and kinds of setting."""

    def pick(*options):
        return options[rng.integers(len(options))]

    rows = []
    maze = {"env": "m:Maze", "hardness_setting": "env.gap"}
    for _ in range(pick(1, 3, 12, 40)):
        settings = pick({"env.size": pick(3, 5, 8)}, maze | {"env.gap": pick(-1, 0, 0.5, 2)}, RUN)
        settings = settings | pick(
            {"agent.ensemble_size": pick(1, 2, 4), "preset": "scaling-study"},
            {
                "agent": "a:Mine",
                "agent.hidden": pick("8,8", 16, None),
                "agent.on": pick(True, False),
            },
        )
        settings["until_discovery"] = pick(False, False, True)
        for seed in range(pick(1, 3)):
            status = pick("finished", "finished", "finished", "stopped", "diverged", "missing")
            found = status == "stopped" or (status != "missing" and pick(True, False))
            score = pick(0.0, rng.normal(), rng.normal(), None) if status == "finished" else None
            outcome = {"seed": seed, "status": status, "discovered": found, "score": score}
            outcome |= {"discovery_step": 7 if found else None, "final_return": score}
            rows.append(settings | outcome | {"exploration_steps": pick(0, 90, None)})
    return table(rows).drop_duplicates("run_id")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(own, marks=pytest.mark.slow) for own in (3, 4))]
)
def test_any_store_can_be_described_and_drawn(seed):
    runs = random_runs(np.random.default_rng(seed))
    summary = Summary(runs, curves_of(runs))
    assert not re.search(r"\b(nan|None|inf)\b", " ".join(answer(summary)))
    for section in sections_of(summary):
        for shown in section.tables.values():
            assert {len(column.texts) for column in as_text(shown.frame)} == {len(shown.frame)}
        with style.styled():
            assert all(plot.draw().axes for plot in section.plots.values())
