import numpy as np
import pandas as pd
import pytest
from analysis.simulated import law_counts

from leadline.analysis.laws.frontier import half_crossings, half_frontier, observed_frontier


def row(found, size=4):
    depths = 4 * np.arange(1, len(found) + 1)
    return pd.DataFrame(
        {"ensemble_size": size, "hardness": depths, "discoveries": found, "runs": 16}
    )


def test_the_frontier_and_its_gains_are_where_the_law_solved_by_hand_puts_them():
    counts = law_counts((0.85,), sizes=(4, 20), depths=range(2, 40, 2), runs=1000)
    truth = np.log(1 - 0.5 ** (1 / np.array([4, 20]))) / np.log(0.85)
    np.testing.assert_allclose(half_frontier(counts)["frontier"], truth, atol=0.3)
    crossings = half_crossings(counts)
    gain, low, high = (crossings[20] - crossings[4]).summary()
    assert low < gain < high and gain == pytest.approx(truth[1] - truth[0], abs=0.3)


def test_a_sheer_drop_could_lie_anywhere_between_its_two_cells():
    ((_, middle, low, high),) = half_frontier(row([16, 16, 0, 0])).to_numpy()
    assert middle == pytest.approx(10, abs=0.05)
    assert 8 < low < 9 and 11 < high < 12


def test_cells_on_one_side_place_no_frontier():
    table = half_frontier(pd.concat([row([16, 16, 9], size=4), row([1, 0], size=8)]))
    assert table.empty


def test_the_observed_frontier_is_interpolated_and_never_extrapolated():
    cells = pd.DataFrame({"hardness": [4, 8, 12], "discoveries": [8, 6, 2]})
    frontier = observed_frontier(cells.assign(ensemble_size=2, runs=10))
    np.testing.assert_allclose(frontier.loc[2], [np.nan, 9, np.nan])
