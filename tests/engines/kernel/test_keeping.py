"""An agent that the kernel trained, as a file like any other."""

import numpy as np
import pytest
from golden.cases import CASES
from injection import SEED, inject_chance, inject_jax_draws, inject_posterior, signs_by_round
from support import setup_for, slow_except

import leadline
from leadline.engines.jax.engine import JaxTrainer
from leadline.engines.job import Run
from leadline.engines.kernel.engine import KernelTrainer
from leadline.store.folder import Store
from leadline.trained import saved_agents

AGENTS = ["dqn", "bootstrapped-dqn", "prior-dqn", "bayesian-dqn"]


def sea(agent, engine="kernel", **more):
    settings = CASES[f"{agent}/kernel"]["settings"] | more
    return setup_for(agent, "deep-sea", None, settings, steps=200, engine=engine)


def trained_and_loaded(setup, folder):
    run, store = Run(setup, SEED, keep_agent=True), Store(folder)
    kernel = KernelTrainer([run])
    saved_agents.keep(store, run, kernel.work(1e9).updates[0])
    return kernel, leadline.Explorer.load(store.agent_path(run.id)), store.agent_path(run.id)


@pytest.mark.parametrize("agent", slow_except(AGENTS, "dqn"))
def test_a_loaded_agent_has_the_kernels_values(agent, tmp_path):
    kernel, loaded, _ = trained_and_loaded(sea(agent), tmp_path)

    values = kernel.values()[:, :-1]
    mean, std = np.swapaxes([loaded.q_values(obs) for obs in kernel.observations[:-1]], 0, 1)
    np.testing.assert_allclose(mean, values.mean(axis=0), atol=1e-5)
    if agent != "bayesian-dqn":
        np.testing.assert_allclose(std, values.std(axis=0), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["dqn", "bayesian-dqn"])
def test_so_has_one_that_learnt_from_images(agent, digits, tmp_path):
    settings = {"env.path": digits, "agent.hidden_sizes": "20,13", "agent.learning_starts": 20}
    settings |= {"agent.activation": "gelu", "agent.replay_capacity": 300}
    setup = setup_for(agent, "mnist", None, settings, steps=600, engine="kernel")
    kernel, loaded, _ = trained_and_loaded(setup, tmp_path)

    means = [loaded.q_values(image)[0] for image in setup.agent.task.observations.table]
    np.testing.assert_allclose(means, kernel.values()[0, :-1], atol=1e-5)


@pytest.mark.slow
def test_it_is_evaluated_and_goes_on_learning(tmp_path):
    more = {"agent.freeze_episodes": True, "agent.activation": "glu", "env.stochastic": False}
    kernel, loaded, path = trained_and_loaded(sea("prior-dqn", **more), tmp_path)
    greedy, env = kernel.values().mean(axis=0).argmax(axis=1), kernel.env
    state, expected = env.start, 0.0
    while state < len(env.successor):
        expected += env.reward[state, greedy[state]]
        state = env.successor[state, greedy[state]]

    assert leadline.evaluate(path, episodes=2).score == pytest.approx(expected, abs=1e-6)
    before = loaded.q_values(0)[0]
    for _ in range(8):
        loaded.observe(0, loaded.act(0), 1.0, 4, True, False)
    assert np.isfinite(loaded.q_values(0)).all() and (loaded.q_values(0)[0] != before).all()


@pytest.mark.slow
@pytest.mark.parametrize("agent", AGENTS)
def test_the_whole_state_is_the_jax_engines_after_the_same_draws(agent):
    # The last round ends in a sync, and GELU keeps the two runs together.
    changes, rounds = {"agent.activation": "gelu", "agent.weight_decay": 0.1}, 45
    setup, run = sea(agent, **changes), Run(sea(agent, "jax", **changes), SEED)
    kernel, plain = KernelTrainer([Run(setup, SEED)]), JaxTrainer([run])
    inject_jax_draws(kernel, setup.agent, rounds)
    inject_chance(kernel, setup.agent)
    if agent == "bayesian-dqn":
        inject_posterior(kernel, setup.agent, signs_by_round(run, rounds))
    for trainer in (kernel, plain):
        trainer.begin(None)
        trainer.play(0, rounds)

    ours, theirs = kernel.agent_state(0), plain.agent_state(0)

    assert ours.keys() == theirs.keys()
    for name, expected in theirs.items():
        found = ours[name]
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype), name
        if name.endswith(("evidence", "scale")):  # A square root's rows have no fixed signs.
            found, expected = found.mT @ found, expected.mT @ expected
        # Actors are drawn anew, and the injected draws cover only the first choice of probes.
        if not name.startswith(("actors", "learner/probes")):
            error = 2e-3 * np.abs(expected).max() if expected.dtype.kind == "f" else 0
            np.testing.assert_allclose(found, expected, rtol=0, atol=error, err_msg=name)
