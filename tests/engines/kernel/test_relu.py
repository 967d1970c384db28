"""The kernel against the JAX engine under ReLU, compared after every gradient step.

Rounding can put a unit on different sides of its kink in the two, and their runs would then part
for good. So a difference is allowed only while a unit is that close, and is then undone.
"""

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
from support import setup_for, slow_except

from leadline.engines.jax.engine import JaxTrainer
from leadline.engines.job import Run
from leadline.engines.kernel import packing
from leadline.engines.kernel.engine import KernelTrainer

ROUNDS = 150
SMALL = {
    "agent.actors": 3,
    "agent.update_period": 3,
    "agent.hidden_sizes": "24,20",
    "agent.activation": "relu",
    "agent.learning_starts": 0,
    "agent.batch_size": 10,
    "agent.replay_capacity": 100,
    "agent.target_period": 20,
}
SEA = {"env.size": 4, "env.stochastic": True}
POSTERIOR = {"agent.posterior_period": 31, "agent.posterior_batch": 45, "agent.sample_period": 7}
CASES = {
    "prior-dqn on deep-sea": SEA | {"agent.ensemble_size": 2},
    "dqn on deep-sea": SEA,
    "bayesian-dqn on deep-sea": SEA | POSTERIOR,
    "dqn on mnist": {"agent.hidden_sizes": "20,13"},
}


@pytest.mark.parametrize("case", slow_except(CASES, "prior-dqn on deep-sea"))
def test_every_step_is_the_same_unless_a_unit_is_at_its_kink(case, digits):
    name, env = case.split(" on ")
    settings = SMALL | CASES[case] | ({"env.path": digits} if env == "mnist" else {})
    runs = [
        Run(setup_for(name, env, None, settings, steps=3 * ROUNDS, engine=engine), SEED)
        for engine in ("kernel", "jax")
    ]
    kernel, plain, agent = KernelTrainer(runs[:1]), JaxTrainer(runs[1:]), runs[0].setup.agent
    inject_jax_draws(kernel, agent, ROUNDS)
    inject_chance(kernel, agent)
    if env == "mnist":
        inject_images(kernel, agent)
    if name == "bayesian-dqn":
        inject_posterior(kernel, agent, signs_by_round(runs[1], ROUNDS))
    kernel.begin(None), plain.begin(None)
    like, observed = kernel._initialiser.networks(SEED)[0][0], agent.task.observations
    inputs = np.asarray(jax.vmap(observed.features)(kernel.observations[:-1]), float)

    def pairs(part):
        """Each of the kernel's arrays, with the JAX engine's: weights, or either moment."""
        learner = plain._carry.agent.learner
        first, *rest = map(
            np.array, jax.tree.leaves([learner.online, *learner.opt_state[0][1:]][part])
        )
        leaves = [first[..., kernel.inputs[:-1], :], *rest]
        views = packing.views(kernel.learner.online, like, part)
        return [(view, leaf.reshape(view.shape)) for view, leaf in zip(views, leaves, strict=False)]

    def pre_activations():
        w1, b1, w2, b2 = (leaf.squeeze(-2) for _, leaf in pairs(0)[:4])
        first = inputs[:, kernel.inputs[:-1]] @ w1 + b1[:, None]
        return np.concatenate([first, np.maximum(first, 0) @ w2 + b2[:, None]], axis=-1)

    at_a_kink, crossings = 0, 0
    for now in range(ROUNDS):
        before = pre_activations()
        kernel.play(now, now + 1), plain.play(now, now + 1)
        kernel.values()  # This makes the moves that the kernel has put off.
        crossings += np.count_nonzero(before * pre_activations() < 0)
        # A step moves each weight by about the learning rate, 1e-3.
        if max(np.abs(ours - theirs).max() for ours, theirs in pairs(0)) > 2e-5:
            assert np.abs(before).min() < 2e-5, f"They part at round {now}, far from any kink."
            at_a_kink += 1
            for ours, theirs in (*pairs(0), *pairs(1), *pairs(2)):
                ours[...] = theirs

    assert at_a_kink <= 2 and crossings > 50
    assert plain._carry.agent.learner.replay.added > 4 * agent.replay_capacity
