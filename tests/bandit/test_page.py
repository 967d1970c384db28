import pandas as pd
import pytest
from test_manual import blocks, run_examples

import leadline


@pytest.mark.slow
def test_the_page_leads_from_a_log_to_a_bandit_that_serves_and_learns(tmp_path):
    run_examples(blocks("tutorials/decide"), tmp_path)

    bandit = leadline.Bandit.load(tmp_path / "offers.npz")
    assert "4,501 rewards" in repr(bandit)
    assert bandit.predict({"age": 70, "region": "south"})[0].idxmax() == "bundle"
    choices = pd.read_csv(tmp_path / "choices.csv")
    assert (choices.action[choices.open == "none|voucher"] != "bundle").all()
