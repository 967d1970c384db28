"""A change to what settings compute fails here until `BEHAVIOUR` is raised."""

import json

import pytest
from golden.cases import AGENTS, CASES, MORE_CASES, RECORDED, play
from support import slow_except

import leadline


@pytest.mark.parametrize("case", slow_except(CASES | MORE_CASES, *CASES))
def test_a_seeded_run_is_the_recorded_one(case, tmp_path):
    recorded, run = json.loads(RECORDED.read_text())[case], play(case, tmp_path)

    assert run["behaviour"] == recorded["behaviour"], f"Record it: tests/golden/cases.py '{case}'"
    # Another instruction set moves these by under 1e-4. A new diagnostic changes no old one.
    numbers = {name: run["numbers"].get(name) for name in recorded["numbers"]}
    expected = pytest.approx(recorded["numbers"], rel=1e-3, abs=1e-5)
    assert numbers == expected, "Raise its entry in BEHAVIOUR, if this change is meant."
    if ":" not in str((CASES | MORE_CASES)[case]["env"]):  # A library's code is in the others'.
        assert run["run_id"] == recorded["run_id"]


def test_every_agent_is_pinned():
    assert list(leadline.describe()["agents"]) == ["scout-dqn", *AGENTS, "neural-linear", "random"]
