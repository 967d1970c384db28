"""The kernel against the JAX engine: one update, a short run, and discovery rates."""

import jax
import numpy as np
import pytest
from injection import SEED, inject_jax_draws
from scipy import stats
from support import TINY, outcomes, setup_for, slow_except

import leadline
from leadline.core.settings import settings_of
from leadline.engines.jax.engine import JaxTrainer
from leadline.engines.job import Run
from leadline.engines.kernel import packing
from leadline.engines.kernel.adapters import ADAPTERS
from leadline.engines.kernel.engine import KernelTrainer

CASES = {
    "scaling-study": ("prior-dqn", "scaling-study", TINY),
    "scaling-paper": ("bootstrapped-dqn", "scaling-paper", TINY),
    "padded": (
        "prior-dqn",
        None,
        {
            "env.size": 6,
            "agent.ensemble_size": 2,
            "agent.actors": 5,
            "agent.hidden_sizes": "13,50",
            "agent.activation": "glu",
            "agent.weight_init": "lecun",
            "agent.first_target": "copy",
            "agent.weight_decay": 0.1,
            "agent.batch_size": 7,
            "agent.replay_capacity": 333,
            "agent.learning_starts": 0,
            "agent.update_period": 3,
            "agent.target_period": 101,
        },
    ),
}

CASES["relu"] = (*CASES["padded"][:2], CASES["padded"][2] | {"agent.activation": "relu"})


def both_engines(case, rounds):
    agent, preset, settings = CASES[case]
    played = []
    for engine, training in (("kernel", KernelTrainer), ("jax", JaxTrainer)):
        setup = setup_for(agent, "deep-sea", preset, settings, episodes=10_000, engine=engine)
        run = training([Run(setup, SEED)])
        if engine == "kernel":
            inject_jax_draws(run, setup.agent, rounds)
        run.begin(None)
        if setup.agent.warmup_rounds:
            run.play(-setup.agent.warmup_rounds, 0)
        played.append((run, run.play(0, rounds)[0], run.diagnose()[0]))
    return played


def assert_same_learner(kernel, plain, weight_error, moment_error):
    learner = plain._carry.agent.learner
    adam = learner.opt_state[0]
    for part, ensemble in enumerate([learner.online, adam.mu, adam.nu]):
        first, *rest = jax.tree.leaves(ensemble)
        leaves = [np.asarray(first)[:, kernel.observations[:-1]], *rest]
        for ours, leaf in zip(
            packing.views(kernel.learner.online, ensemble, part), leaves, strict=True
        ):
            error = moment_error * np.abs(leaf).max() if part else weight_error
            np.testing.assert_allclose(ours.reshape(leaf.shape), leaf, rtol=0, atol=error)


@pytest.mark.parametrize("case", slow_except(CASES, "scaling-study"))
def test_one_update_gives_the_same_weights_and_moments(case):
    (kernel, ours, _), (plain, theirs, _) = both_engines(case, rounds=1)

    assert ours.updates == theirs.updates == 1
    # A step moves each weight by about the learning rate, 6e-4 or more.
    assert_same_learner(kernel, plain, weight_error=2e-6, moment_error=1e-5)


# test_relu.py compares runs under ReLU, which have to go step by step.
@pytest.mark.parametrize("case", slow_except(list(CASES)[:-1], "scaling-study"))
def test_a_run_across_wrap_arounds_and_syncs_is_the_same(case):
    (kernel, ours, our_checkup), (plain, theirs, their_checkup) = both_engines(case, rounds=160)

    replay = plain._carry.agent.learner.replay
    assert replay.added > 2 * replay.capacity
    seen, kept = replay.items, kernel.learner.replay
    np.testing.assert_array_equal(kernel.observations[kept["state"]], seen.obs)
    np.testing.assert_array_equal(kernel.observations[kept["successor"]], seen.next_obs)
    np.testing.assert_array_equal(kept["action"], seen.action)
    np.testing.assert_array_equal(kept["reward"], seen.reward)
    np.testing.assert_array_equal(kernel.coverage(0), plain.coverage(0))
    assert_same_learner(kernel, plain, weight_error=5e-5, moment_error=2e-3)
    assert ours._replace(sums={}) == theirs._replace(sums={})
    assert ours.sums.keys() == theirs.sums.keys()
    for name in ("return", "goal", "last_cell", "loss", "q_replay"):
        assert ours.sums[name] == pytest.approx(theirs.sums[name], rel=1e-3)
    assert our_checkup.diagnostics == pytest.approx(their_checkup.diagnostics, rel=1e-3)


@pytest.mark.parametrize("case", ["scaling-study", "scaling-paper"])
@pytest.mark.slow
def test_discovery_rates_and_diagnostics_agree(case):
    agent, preset, settings = CASES[case]
    runs = {}
    for engine, seeds in (("kernel", 400), ("jax", 64)):
        setup = setup_for(agent, "deep-sea", preset, settings, episodes=1500, engine=engine)
        runs[engine] = [outcomes(setup, [seed])[0] for seed in range(seeds)]

    found = {engine: sum(run.discovered for run in group) for engine, group in runs.items()}
    assert 0.2 < found["kernel"] / 400 < 0.9
    table = [[found["kernel"], 400 - found["kernel"]], [found["jax"], 64 - found["jax"]]]
    # Twelve tests in all, so a level of 0.002 leaves under a 3% chance of a false alarm.
    assert stats.fisher_exact(table).pvalue > 0.002
    for name in ("q_diversity", "exploration", "uncertainty", "q_difference", "q_chosen"):
        samples = [[run.metrics[f"mean_{name}"] for run in group] for group in runs.values()]
        assert stats.ttest_ind(*samples, equal_var=False).pvalue > 0.002, name


@pytest.mark.parametrize("adapter", dict.fromkeys(ADAPTERS.values()))
def test_an_adapter_claims_only_settings_that_exist(adapter):
    known = {name for cls in ADAPTERS if ADAPTERS[cls] is adapter for name in settings_of(cls)}

    assert set(adapter.implemented) <= known
    assert known - set(adapter.implemented) <= {
        *("n_step", "network", "double_q", "reward_noise", "shared_trunk", "prefill_replay"),
        *("normalise_observations", "normalise_rewards", "layer_norm", "max_gradient_norm"),
        *("target_rate", "final_rate_share", "recency", "correct_returns", "memory"),
        "embedding_size",
    }


@pytest.mark.parametrize(
    "setting", [{"agent.n_step": 3}, {"agent.double_q": True}, {"agent.hidden_sizes": 8}]
)
def test_what_the_kernel_declines_goes_to_jax_unless_the_kernel_was_asked_for(setting):
    assert setup_for("prior-dqn", "deep-sea", None, setting).config.engine == "jax"
    with pytest.raises(leadline.InputError, match="--engine jax"):
        setup_for("prior-dqn", "deep-sea", None, setting, engine="kernel")


@pytest.mark.parametrize("setting", [{"agent.reward_noise": 0.1}, {"agent.shared_trunk": True}])
def test_what_both_kernels_decline_goes_to_the_jax_engine(setting):
    assert setup_for("prior-dqn", "deep-sea", None, setting).config.engine == "jax"
    with pytest.raises(ValueError, match=r"kernel cannot.*Use --engine jax"):
        setup_for("prior-dqn", "deep-sea", None, setting, engine="kernel")
