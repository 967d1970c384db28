"""Playing many chunks in one call changes nothing."""

import pytest
from golden.cases import CASES
from support import assert_same_outcome, outcomes, setup_for, slow_except

from leadline.engines.kernel.engine import KernelTrainer
from leadline.engines.trainer import Trainer

VARIANTS = {
    "late start": ("prior-dqn", {"agent.learning_starts": 333}, {}),
    "dithering": ("dqn", {}, {}),
    "discovery": ("dqn", {"env.size": 6}, {"until_discovery": True}),
    "divergence": ("dqn", {"agent.learning_rate": 300.0, "agent.learning_starts": 333}, {}),
    "posterior": ("bayesian-dqn", {}, {}),
}


@pytest.mark.parametrize("variant", slow_except(VARIANTS, *list(VARIANTS)[:-1]))
def test_a_run_is_the_one_that_is_played_a_chunk_at_a_time(variant, monkeypatch):
    agent, changes, rules = VARIANTS[variant]
    settings = CASES[f"{agent}/kernel"]["settings"] | changes
    setup = setup_for(agent, "deep-sea", None, settings, steps=6001, engine="kernel", **rules)
    (together,) = outcomes(setup)
    monkeypatch.setattr(KernelTrainer, "_advance", Trainer._advance)

    assert_same_outcome(together, outcomes(setup)[0])
    ending = {"discovery": "stopped", "divergence": "diverged"}.get(variant, "finished")
    assert together.status == ending and len(together.curves["step"]) > 2
