import numpy as np
from analysis.simulated import CAPPED, law_counts, refined_chance, table

from leadline.reports import style
from leadline.reports.page import sections_of
from leadline.reports.summaries.summary import Summary


def test_a_report_compares_the_two_laws():
    runs = table(
        {"agent.ensemble_size": cell.ensemble_size, "env.size": cell.hardness, "seed": seed}
        | {"discovered": seed < cell.discoveries, "until_discovery": True}
        for cell in law_counts(CAPPED).itertuples()
        for seed in range(cell.runs)
    )
    section = sections_of(Summary(runs, lambda run_ids: {}))[0]
    tables = {name: shown.frame for name, shown in section.tables.items()}
    assert 20 < tables["refined-law"].set_index("parameter")["estimate"]["n₀"] < 30
    assert list(tables["laws"]["law"]) == ["best-of-k", "refined"]
    assert list(tables["held-out"]["law"]) == ["best-of-k", "refined"] * 2

    with style.styled():
        (panel,) = section.plots["frontiers"].draw().axes
    (line,) = (
        line for line in panel.lines if (line.get_color(), line.get_ls()) == (style.VERMILION, "--")
    )
    members, depth = line.get_xydata()[np.isfinite(line.get_ydata())].T
    assert len(depth) > 100
    reported = tables["refined-law"]["estimate"]
    np.testing.assert_allclose(refined_chance(depth, members, *reported), 0.1)
