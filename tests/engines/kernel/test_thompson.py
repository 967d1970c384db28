"""The kernel against the JAX engine, with the same draws: Bayesian DQN, and images."""

import jax
import numpy as np
import pytest
from injection import (
    SEED,
    inject_chance,
    inject_images,
    inject_jax_draws,
    inject_posterior,
    signs_by_round,
)
from support import assert_same_outcome, outcomes, setup_for, slow_except

from leadline.engines.jax.engine import JaxTrainer
from leadline.engines.job import Run
from leadline.engines.kernel.engine import KernelTrainer

ROUNDS = 200
# GELU lets a whole run be compared at its end. test_relu.py goes step by step.
SMALL = {
    "agent.actors": 3,
    "agent.hidden_sizes": "20,13",
    "agent.activation": "gelu",
    "agent.learning_rate": 3e-3,
    "agent.weight_decay": 0.01,
    "agent.learning_starts": 20,
    "agent.batch_size": 10,
    "agent.replay_capacity": 100,
    "agent.update_period": 2,
    "agent.target_period": 20,
}
POSTERIOR = {
    "agent.forgetting": 0.3,
    "agent.settling": 0.002,
    "agent.prior_std": 0.7,
    "agent.noise_std": 0.4,
    "agent.posterior_period": 31,
    "agent.posterior_batch": 45,
    "agent.sample_period": 7,
}
# Padded, these widths are those of the kernel that other tests have compiled.
SEA = {"env.size": 6, "env.stochastic": True, "agent.hidden_sizes": "20,19"}
CASES = {
    "bayesian-dqn on deep-sea": SMALL | POSTERIOR | SEA,
    "bayesian-dqn on mnist": SMALL | POSTERIOR,
    "dqn on mnist": SMALL,
}


def setup_of(case, engine, digits, **more):
    agent, env = case.split(" on ")
    settings = CASES[case] | more | ({"env.path": digits} if env == "mnist" else {})
    return setup_for(agent, env, None, settings, steps=3 * ROUNDS, engine=engine)


@pytest.mark.parametrize("case", slow_except(CASES, "bayesian-dqn on deep-sea"))
def test_a_run_with_the_same_draws_is_the_same(case, digits):
    bayesian = "bayesian" in case
    runs = [Run(setup_of(case, engine, digits), SEED) for engine in ("kernel", "jax")]
    kernel = KernelTrainer(runs[:1])
    plain, agent = JaxTrainer(runs[1:]), runs[0].setup.agent
    inject_jax_draws(kernel, agent, ROUNDS)
    inject_chance(kernel, agent)
    if "mnist" in case:
        inject_images(kernel, agent)
    if bayesian:
        inject_posterior(kernel, agent, signs_by_round(runs[1], ROUNDS))

    kernel.begin(None), plain.begin(None)
    (ours,), (theirs,) = kernel.play(0, ROUNDS), plain.play(0, ROUNDS)

    learner, kept = plain._carry.agent.learner, kernel.learner.replay
    np.testing.assert_equal(kernel.coverage(0), plain.coverage(0))
    np.testing.assert_array_equal(kernel.observations[kept["state"]], learner.replay.items.obs)
    np.testing.assert_array_equal(kept["action"], learner.replay.items.action)
    np.testing.assert_allclose(kept["reward"], learner.replay.items.reward, atol=1e-5)
    values, _ = jax.vmap(lambda obs: agent.values(learner, obs))(kernel.observations[:-1])
    np.testing.assert_allclose(kernel.values()[0, :-1], values, atol=2e-4)
    assert ours._replace(sums={}) == theirs._replace(sums={})
    assert ours.sums.keys() == theirs.sums.keys()
    for name in ours.sums:
        assert ours.sums[name] == pytest.approx(theirs.sums[name], rel=1e-3), name
    assert kernel.diagnose() == plain.diagnose()
    if bayesian:
        width = agent.hidden_sizes[1]
        roots = kernel.adapter.posterior.roots[:, :width].reshape(-1, width, width)
        scale = np.asarray(learner.posterior.scale)
        np.testing.assert_allclose(roots @ roots.mT, scale.mT @ scale, atol=2e-4)


@pytest.mark.parametrize("case", slow_except(CASES, "bayesian-dqn on deep-sea"))
def test_a_run_that_is_interrupted_after_every_chunk_ends_the_same(case, digits):
    setup = setup_of(case, "auto", digits)

    assert setup.config.engine == "kernel"
    assert_same_outcome(outcomes(setup, seconds=0)[0], outcomes(setup)[0])


@pytest.mark.parametrize("case", slow_except(CASES, "bayesian-dqn on deep-sea"))
def test_a_run_whose_weights_overflow_is_marked_as_diverged(case, digits):
    (outcome,) = outcomes(setup_of(case, "kernel", digits, **{"agent.learning_rate": 1e30}))

    assert outcome.status == "diverged"


def test_what_the_kernel_lacks_goes_to_the_jax_engine(digits):
    prefilled = setup_for("bayesian-dqn", "deep-sea", None, {"agent.prefill_replay": True})
    ensemble = setup_for("prior-dqn", "mnist", None, {"env.path": digits})

    assert prefilled.config.engine == ensemble.config.engine == "jax"
