import math

import pytest
from analysis.simulated import scaling_rows, table

from leadline.analysis.laws.law import fit_law
from leadline.analysis.laws.published import (
    comparable_counts,
    compare_with_published,
    published_counts,
    same_cell_fits,
)


def test_the_published_counts_agree_with_themselves():
    counts = published_counts().iloc[::10]
    assert compare_with_published(counts)["p_value"].tolist() == pytest.approx([1] * len(counts))
    assert all(ours == theirs for ours, theirs in same_cell_fits(counts))


def test_the_p_value_is_the_two_sided_hypergeometric_tail():
    cell = published_counts().query(
        "agent == 'prior-dqn' and ensemble_size == 4 and hardness == 16"
    )
    (row,) = compare_with_published(cell.assign(discoveries=1, runs=12)).itertuples()
    chances = [math.comb(12, x) * math.comb(32, 17 - x) / math.comb(44, 17) for x in range(13)]
    assert row.published_discoveries == 16
    assert row.p_value == pytest.approx(sum(p for p in chances if p <= chances[1]))


def test_both_fits_use_only_the_shared_cells():
    rows = scaling_rows(0.87, sizes=(4, 5), depths=(12, 13, 16), preset="scaling-study")
    ((ours, theirs),) = same_cell_fits(comparable_counts(table(rows)))
    cells = "agent == 'prior-dqn' and ensemble_size == 4 and hardness in (12, 16)"
    assert ours.cells == 2
    assert theirs.psi == fit_law(published_counts().query(cells))[0].psi


def test_only_the_published_recipe_and_budget_are_comparable():
    cell = {"agent.ensemble_size": 4, "env.size": 16, "preset": "scaling-study"}
    others = [{"preset": ""}, {"episodes": 100}, {"episodes": None, "steps": 9}, {"env": "maze"}]
    counts = comparable_counts(table([cell | other for other in others]))
    assert counts.empty
    assert compare_with_published(counts).empty
    assert same_cell_fits(counts) == []
