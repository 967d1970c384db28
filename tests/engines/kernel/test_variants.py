"""The kernel against the JAX engine, with the same draws: masks, chance, `bsuite` and `dqn`."""

import jax
import numpy as np
import pytest
from injection import SEED, inject_chance, inject_jax_draws
from support import assert_same_outcome, outcomes, setup_for, slow_except

from leadline.engines.jax.engine import JaxTrainer
from leadline.engines.job import Run
from leadline.engines.kernel.engine import KernelTrainer

ROUNDS = 200
# GELU lets a whole run be compared at its end. test_relu.py goes step by step.
SMALL = {
    "env.size": 4,
    "env.stochastic": True,
    "agent.actors": 3,
    "agent.hidden_sizes": "24,24",
    "agent.activation": "gelu",
    "agent.learning_rate": 5e-3,
    "agent.learning_starts": 0,
    "agent.batch_size": 10,
    "agent.replay_capacity": 100,
    "agent.update_period": 2,
    "agent.target_period": 20,
}
ENSEMBLE = {"agent.ensemble_size": 2, "agent.mask_probability": 0.6, "agent.prior_fan_in": "active"}
CASES = {
    "bsuite": ("prior-dqn", "bsuite", SMALL | ENSEMBLE),
    "dqn": ("dqn", None, SMALL | {"agent.epsilon_fraction": 0.5, "agent.epsilon_end": 0.1}),
}


def setup_of(case, engine):
    agent, preset, settings = CASES[case]
    return setup_for(agent, "deep-sea", preset, settings, steps=3 * ROUNDS, engine=engine)


@pytest.mark.parametrize("case", slow_except(CASES, "dqn"))
def test_a_run_with_the_same_draws_is_the_same(case):
    kernel = KernelTrainer([Run(setup_of(case, "kernel"), SEED)])
    plain = JaxTrainer([Run(setup_of(case, "jax"), SEED)])
    agent = kernel.runs[0].setup.agent
    inject_jax_draws(kernel, agent, ROUNDS)
    inject_chance(kernel, agent)

    kernel.begin(None), plain.begin(None)
    (ours,), (theirs,) = kernel.play(0, ROUNDS), plain.play(0, ROUNDS)

    learner, kept = plain._carry.agent.learner, kernel.learner.replay
    seen = learner.replay.items
    np.testing.assert_array_equal(kernel.coverage(0), plain.coverage(0))
    np.testing.assert_array_equal(kernel.observations[kept["successor"]], seen.next_obs)
    np.testing.assert_array_equal(kept["action"], seen.action)
    np.testing.assert_allclose(kept["reward"], seen.reward, atol=1e-5)
    values, _ = jax.vmap(lambda obs: agent.values(learner, obs))(kernel.observations)
    np.testing.assert_allclose(kernel.values().mean(axis=0), values, atol=2e-4)
    assert ours._replace(sums={}) == theirs._replace(sums={})
    assert ours.sums.keys() == theirs.sums.keys()
    # An ensemble's actions are judged only now and then, but those of `dqn` always are.
    for name in ours.sums if case == "dqn" else ("return", "goal", "loss", "q_replay"):
        assert ours.sums[name] == pytest.approx(theirs.sums[name], rel=1e-3), name


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_a_run_that_is_interrupted_after_every_chunk_ends_the_same(case):
    setup = setup_of(case, "kernel")

    assert_same_outcome(outcomes(setup, seconds=0)[0], outcomes(setup)[0])


def test_chance_has_its_stated_rates_and_is_independent():
    kernel = KernelTrainer([Run(setup_of("bsuite", "kernel"), 0)])
    kernel.begin(None)

    drawn = kernel._draw(0, 20_000)

    columns = np.hstack([drawn.slips, drawn.noise, drawn.masks.reshape(20_000, -1)])
    # The standard error of each mean and correlation is at most 0.007.
    np.testing.assert_allclose(columns.mean(axis=0), [0.25] * 3 + [0] * 3 + [0.6] * 6, atol=0.03)
    np.testing.assert_allclose(np.corrcoef(columns.T), np.eye(12), atol=0.03)
    assert drawn.noise.std() == pytest.approx(1, abs=0.02)
