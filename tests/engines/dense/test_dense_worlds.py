"""The dense kernel's own environments against their JAX twins, and whole runs on both engines."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_same_outcome, outcomes, setup_for, slow_except

from leadline.core.keys import stream
from leadline.engines.dense import allocation
from leadline.engines.dense.engine import DenseHostTrainer, DenseTrainer
from leadline.engines.job import Run
from leadline.envs.jax.bsuite_swingup import Swing
from leadline.envs.jax.cartpole import Cart
from leadline.errors import InputError

AT_RANDOM = {"agent.epsilon_end": 1, "agent.learning_starts": 10**9, "agent.replay_capacity": 4000}
CARTS = {
    "cartpole": {},
    "cartpole-swingup": {"env.hardness": 3},
    "bsuite-swingup": {"env.hardness": 2},
}


def at_random(env, settings, steps):
    setup = setup_for("dqn", env, None, AT_RANDOM | settings, steps=steps, engine="dense")
    trainer = DenseTrainer([Run(setup, 0)])
    trainer.begin(None)
    return setup.env, trainer, trainer._stepper.learner.replay


@pytest.mark.parametrize("name", slow_except(CARTS, "bsuite-swingup"))
def test_each_step_of_a_cart_is_that_of_its_jax_twin(name):
    env, trainer, replay = at_random(name, CARTS[name], 4000)
    rng, carts, states, successes = np.random.default_rng(0), trainer._world.carts, [], []
    last = {"cartpole": 500, "cartpole-swingup": 200, "bsuite-swingup": 1001}[name]
    for now in range(4000):
        motion = rng.uniform(-1, 1, 4) * (
            [2.5, 2, 0.25, 2] if name == "cartpole" else [3.1, 2, 4, 2]
        )
        carts[0] = state = *np.float32(motion), last - rng.integers(1, 6), rng.integers(995, 1005)
        states.append(state)
        successes.append(trainer.play(now, now + 1)[0].sums["goal"][0])

    states = np.array(states, np.float32)
    motion, steps, tenths = states[:, :4], *states[:, 4:].astype(np.int32).T
    before = Swing(motion, steps, tenths) if name == "bsuite-swingup" else Cart(motion, steps)
    seen, play = replay.transitions, jax.vmap(lambda *x: env.step(None, *x, None)[1][:5])
    obs, reward, *flags = jax.jit(play)(before, seen["action"])
    np.testing.assert_allclose(replay.observations[:, 1], obs, atol=1e-5)
    np.testing.assert_allclose(seen["reward"], reward, atol=1e-6)
    np.testing.assert_array_equal([seen["terminated"], seen["truncated"], successes], flags)
    assert 0 < np.mean(successes) < 1 and 0 < seen["terminated"].mean() < 1


@pytest.mark.parametrize("name", CARTS)
def test_a_cart_starts_as_its_jax_twin_does(name):
    env, trainer, _ = at_random(name, CARTS[name] | {"agent.actors": 2000}, 4000)

    theirs = jax.jit(jax.vmap(lambda k: env.reset(None, k)[1]))(
        jax.random.split(stream(0, ""), 2000)
    )

    for ours, expected in zip(trainer._stepper.learner.obs.T, np.asarray(theirs).T, strict=True):
        assert stats.ks_2samp(ours.round(6), expected.round(6)).pvalue > 1e-3


def test_deep_sea_slips_and_adds_noise_as_its_rules_say():
    env, trainer, replay = at_random("deep-sea", {"env.size": 4, "env.stochastic": True}, 4000)
    trainer.play(0, 4000)

    (cell, after), seen = replay.observations[:, :, 0].astype(np.int32).T, replay.transitions
    right = seen["action"] == np.asarray(env.layout(stream(np.uint32(0), "layout")))[cell]
    plain, slipped = (env.move(cell, right, jnp.array(slip), 0.0) for slip in (False, True))
    assert ((after == plain.obs) | (after == slipped.obs)).all()
    np.testing.assert_array_equal(seen["terminated"], plain.terminated)
    noise, noisy = seen["reward"] - np.asarray(plain.reward), np.isin(cell, (12, 15))
    # Four standard errors, of some 1,500 moves and 500 draws.
    assert (after != plain.obs)[plain.obs != slipped.obs].mean() == pytest.approx(0.25, abs=0.045)
    assert noise[noisy].std() == pytest.approx(1, abs=0.13) and not noise[~noisy].any()


def test_bayesian_dqn_fills_replay_under_a_drawn_head():
    settings = {
        "agent.prefill_replay": True,
        "agent.replay_capacity": 99,
        "agent.sample_period": 100,
    }
    setup = setup_for("bayesian-dqn", "cartpole", None, settings | {"agent.actors": 1})
    trainer = DenseTrainer([Run(setup, 0)])

    trainer.begin(None)

    assert trainer.agent_state(0)["actors"].std() == pytest.approx(1, abs=0.25)


def test_a_table_pays_for_the_right_label_of_the_row_that_it_showed():
    rows = pd.DataFrame({"x": np.arange(9.0), "label": np.arange(9) % 3})
    _, trainer, replay = at_random(rows, {"env.label": "label"}, 900)

    sums = trainer.play(0, 900)[0].sums

    shown, seen = replay.observations[:900, 0, 0], replay.transitions[:900]
    right = seen["action"] == shown % 3
    np.testing.assert_array_equal(seen["reward"], np.where(right, 1, -1))
    assert stats.chisquare(np.bincount(shown.astype(int), minlength=9)).pvalue > 1e-3
    assert (sums["accuracy"], sums["regret"]) == ((right.sum(), 900), (2 * (~right).sum(), 900))


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["scout-dqn", "dqn", "prior-dqn", "bayesian-dqn"])
def test_whole_runs_agree_with_the_jax_engines_over_seeds(agent):
    settings = {
        "agent.hidden_sizes": "16,16",
        "agent.batch_size": 16,
        "agent.replay_capacity": 2000,
    }
    settings |= {"agent.learning_starts": 100} | (
        {"agent.ensemble_size": 3} if "prior" in agent else {}
    )
    ours, theirs = (
        setup_for(agent, "cartpole", None, settings, steps=2000, engine=x) for x in ("dense", "jax")
    )

    dense, plain = [outcomes(ours, [seed])[0] for seed in range(24)], outcomes(theirs, range(24))

    assert dense[0].curves.keys() == plain[0].curves.keys()
    for name in ("mean_exploration", "mean_q_chosen", "mean_loss", "score"):
        samples = (
            [(x.metrics | {"score": x.score})[name] for x in runs] for runs in (dense, plain)
        )
        assert stats.mannwhitneyu(*samples).pvalue > 1e-3, name


@pytest.mark.parametrize(
    ("agent", "env", "settings", "reason"),
    [
        ("hyper-agent", "cartpole", {}, "implements only"),
        ("prior-dqn", "cartpole", {"agent.shared_trunk": True}, "shared_trunk"),
        ("dqn", "cartpole", {"agent.activation": "glu"}, "relu or gelu"),
    ],
)
def test_what_it_cannot_do_goes_to_jax_and_says_why(agent, env, settings, reason):
    setup = setup_for(agent, env, None, settings)

    assert setup.config.engine == "jax" and reason in setup.declined
    with pytest.raises(InputError, match=reason):
        setup_for(agent, env, None, settings, engine="kernel")


def test_remembering_a_priors_values_changes_nothing(monkeypatch):
    settings = {"agent.ensemble_size": 3, "agent.replay_capacity": 90, "agent.n_step": 2}
    settings |= {"agent.learning_starts": 70, "agent.target_period": 100}
    setup = setup_for("prior-dqn", "cartpole", None, settings, steps=400, engine="dense")
    (remembered,) = outcomes(setup)
    monkeypatch.setattr(allocation, "_MOST_PRIOR_VALUES", 0)
    assert_same_outcome(remembered, *outcomes(setup))


@pytest.mark.parametrize(
    ("env", "budget"),
    [
        ("CartPole-v1", {"episodes": 30}),
        ("Taxi-v4", {"steps": 900}),
        ("FrozenLake-v1", {"steps": 5000, "until_discovery": True}),
    ],
)
def test_the_loop_for_one_actor_gives_the_general_loops_run(env, budget, monkeypatch):
    settings = {"agent.learning_starts": 100, "env.success_return": 1}
    setup = setup_for("dqn", f"gymnasium:{env}", None, settings, engine="dense", **budget)
    (alone,) = outcomes(setup)
    monkeypatch.delattr(DenseHostTrainer, "_play_rounds")
    assert_same_outcome(alone, *outcomes(setup))
