"""Which figures a report has, in what order, and what they show."""

import itertools

import numpy as np
import pytest
from analysis.simulated import curves_of, scaling_rows, table, tuning_rows
from matplotlib.colors import to_rgb
from reporting import plots_in

from leadline.config import registry
from leadline.reports import style
from leadline.reports.colours import agent_colours
from leadline.reports.page import sections_of
from leadline.reports.summaries.summary import Summary

RUN = {"env": "gymnasium:Maze", "hardness_setting": ""}
STEPS = np.arange(1.0, 21) * 100


def plots_of(runs, curves=None):
    return plots_in(Summary(runs, curves or curves_of(runs)))


def drawn(plot):
    with style.styled():
        return plot.draw()


def all_or_nothing(task=RUN, seeds=3, **columns):
    """Two agents, of which one or two seeds earn 1 and the others 0."""
    return table(
        task
        | dict.fromkeys(("score", "final_return", *columns), float(seed < wins))
        | {"agent": agent, "seed": seed, "discovered": task is not RUN and seed < wins}
        for (agent, wins), seed in itertools.product({"dqn": 1, "my:Own": 2}.items(), range(seeds))
    )


def level_curves(runs, **shapes):
    levels = runs.set_index("run_id")["score"]
    return lambda run_ids: {
        run: {"step": STEPS} | {name: levels[run] * shape for name, shape in shapes.items()}
        for run in run_ids
    }


@pytest.mark.parametrize(
    "runs",
    [all_or_nothing(), all_or_nothing({"env.size": 8}), table(scaling_rows(0.8, (2,), (4, 12), 5))],
    ids=["two agents", "two agents on DeepSea", "two cells"],
)
def test_a_small_study_opens_with_its_learning_curves_and_has_no_heat_map(runs):
    plots = plots_of(runs)
    assert next(iter(plots)) == "curve-return" and "heatmaps" not in plots


def test_a_larger_study_opens_with_what_it_varied():
    def first(rows):
        runs = table(rows)
        return sections_of(Summary(runs, curves_of(runs)))[0]

    assert (
        first(row for row in tuning_rows(2) if row["env"] == "cartpole").title == "Hyperparameters"
    )
    scaling = first(scaling_rows(0.8, (2, 4), (4, 8, 12), 4))
    assert next(iter(scaling.plots)) == "heatmaps"
    assert scaling.introduction.startswith("ψ (psi) says how deeply an agent explores")


def test_a_figure_that_cannot_be_filled_is_left_out():
    runs = table(scaling_rows(0, (2, 4), (4, 8), 2))
    sections = sections_of(Summary(runs, lambda run_ids: {}))
    assert not any(section.plots for section in sections)


def test_fewer_than_five_seeds_are_drawn_singly_and_without_a_band():
    runs = all_or_nothing(seeds=4)
    plots = plots_of(runs, level_curves(runs, **{"return": np.ones(20)}))
    (panel,) = drawn(plots["curve-return"]).axes
    levels = sorted(line.get_ydata()[0] for line in panel.lines)
    assert levels == [0] * 5 + [0.25, 0.5] + [1] * 3 and not panel.collections
    assert "single seeds" in plots["curve-return"].caption


def test_bands_and_bars_stay_between_0_and_1_where_returns_do():
    runs = all_or_nothing(seeds=5)
    plots = plots_of(runs, level_curves(runs, **{"return": np.ones(20)}))
    (panel,) = drawn(plots["curve-return"]).axes
    heights = np.vstack([band.get_paths()[0].vertices for band in panel.collections])[:, 1]
    # Student's interval for two of five seeds runs from −0.3 to 1.1.
    assert (heights.min(), heights.max()) == (0, 1)
    (panel,) = drawn(plots_of(all_or_nothing())["results"]).axes
    assert tuple(panel.dataLim.intervalx) == (0, 1)


def test_greedy_curves_come_first_and_join_their_evaluations():
    runs = all_or_nothing(final_greedy_return=None)
    sparse = np.where(STEPS % 500 == 0, STEPS / 2000, np.nan)
    plots = plots_of(runs, level_curves(runs, greedy_return=sparse, **{"return": np.ones(20)}))
    assert list(plots)[:2] == ["curve-greedy-return", "curve-return"]
    line = drawn(plots["curve-greedy-return"]).axes[0].lines[0]
    expected = [[500, 1000, 1500, 2000], np.array([0.25, 0.5, 0.75, 1]) / 3]
    np.testing.assert_allclose(line.get_data(), expected)


def test_a_law_is_drawn_only_as_deep_as_each_ensemble_was_run():
    rows = scaling_rows(0.85, (2,), (2, 4, 6, 8), 16) + scaling_rows(0.85, (8,), (4, 12, 20), 16)
    (panel,) = drawn(plots_of(table(rows), lambda run_ids: {})["frontiers"]).axes
    points = np.vstack([line.get_xydata() for line in panel.lines if len(line.get_xdata()) > 50])
    members, depth = points[np.isfinite(points[:, 1])].T
    assert members.min() >= 2 and members.max() <= 8
    assert depth.max() <= 20 and depth[members < 2.1].max() < 8.5


def test_every_agent_has_a_colour_that_stands_apart():
    built_in = {*registry.AGENTS, "neural-linear"}
    colours = agent_colours([*sorted(built_in), "my:First", "my:Second"])
    assert all(agent_colours([name])[name] == colours[name] for name in built_in)
    pairs = itertools.combinations(map(to_rgb, colours.values()), 2)
    # Okabe and Ito's orange and vermilion, which are easily confused in a band, are 0.26 apart.
    assert min(np.linalg.norm(np.subtract(*pair)) for pair in pairs) > 0.27
    assert len(set(agent_colours(map(str, range(40))).values())) == 40


@pytest.mark.slow
def test_every_figure_names_an_agent_and_shows_no_markup():
    rows = scaling_rows(0.8, seeds=6, preset="scaling-study") + tuning_rows(2)
    for name, plot in plots_of(table(rows)).items():
        with style.styled():
            (figure := plot.draw()).draw_without_rendering()
        texts = figure.findobj(lambda artist: hasattr(artist, "get_text"))
        assert any("dqn" in text.get_text() for text in texts), name
        assert not any("$" in text.get_text() for text in texts), name
