import pandas as pd
import pytest
from analysis.simulated import counts_of, law_counts, scaling_rows, table
from psi_change import psi_change

from leadline.analysis.laws.sweeps import psi_sweeps
from leadline.analysis.runs.cells import cell_runs


def test_a_sweep_holds_the_other_settings_still_and_refits_on_shared_cells():
    def group(psi, scale, rate, **options):
        return scaling_rows(psi, **options, **{"agent.prior_scale": scale, "agent.rate": rate})

    rows = group(0.9, 10, 1, depths=(8, 12, 16, 20, 24)) + group(0.7, 1, 1) + group(0.8, 3, 1)
    scale, rate = psi_sweeps(cell_runs(table(rows + group(0.5, 3, 2))))
    assert (scale.setting, scale.values, rate.values) == ("agent.prior_scale", [1, 3, 10], [1, 2])
    # Three standard errors of a fit to 384 runs.
    assert [fit.psi for fit in scale.fits] == pytest.approx([0.7, 0.8, 0.9], abs=0.04)
    assert [fit.cells for fit in scale.fits + scale.shared_fits] == [12, 12, 15, 9, 9, 9]


def test_a_change_in_psi_is_taken_on_the_cells_that_both_groups_have():
    before = law_counts((0.8,), runs=1000)
    after = pd.concat([law_counts((0.85,), runs=1000), counts_of((3, 5, 0, 10**6))])
    change, (low, high) = psi_change(before, after)
    assert low < 0.05 < high and change == pytest.approx(0.05, abs=0.003)
    assert psi_change(before, after.iloc[:2]) is None
