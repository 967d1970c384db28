import gymnasium
import jax
import numpy as np
import pytest
from support import TINY, assert_same_outcome, outcomes, setup_for, slow_except, train
from toys import Drifter, Treadmill

from leadline.core.keys import stream
from leadline.engines import compiling
from leadline.engines.dispatch import work
from leadline.engines.job import Run
from leadline.engines.trees import size_in_bytes
from leadline.records.outcome import Status

EAGER = {"agent.learning_starts": 50, "agent.hidden_sizes": "16", "agent.replay_capacity": 500}


def tiny(engine, settings=None, **budget):
    budget = {"episodes": 1500} | budget
    return setup_for(
        "prior-dqn", "deep-sea", "scaling-study", TINY | (settings or {}), engine=engine, **budget
    )


def simulated(env="gymnasium:CartPole-v1", settings=None, **budget):
    return setup_for("dqn", env, None, EAGER | (settings or {}), **{"engine": "jax"} | budget)


@pytest.mark.parametrize(
    "make",
    [
        lambda: tiny("kernel"),
        lambda: tiny("jax"),
        pytest.param(
            lambda: setup_for("bayesian-dqn", "cartpole", None, EAGER, episodes=40, engine="jax"),
            marks=pytest.mark.slow,
        ),
        lambda: simulated(steps=1000),
        lambda: setup_for("scout-dqn", "cartpole", None, EAGER | {"agent.actors": 3}, episodes=40),
    ],
    ids=["kernel", "jax", "jax by episodes", "simulator", "several actors"],
)
def test_resuming_after_every_chunk_changes_nothing(make):
    (whole,), (resumed,) = outcomes(make()), outcomes(make(), seconds=0)

    assert_same_outcome(whole, resumed)
    assert whole.member_updates > 0 and len(whole.curves["step"]) <= 100
    assert whole.curves["step"][-1] == whole.env_steps


@pytest.mark.parametrize("engine", ["kernel", "jax"])
def test_the_budget_is_counted_as_in_the_scaling_study(engine):
    (outcome,) = outcomes(tiny(engine))

    assert outcome.member_updates == 3 * (1500 * 5 // 24)
    assert outcome.env_steps == 24 * (1500 * 5 // 24) == outcome.curves["coverage"].sum()
    assert outcome.metrics["last_cell_visits"] == outcome.curves["coverage"][-1]


@pytest.mark.parametrize("engine", slow_except(["kernel", "jax"], "kernel"))
def test_stopping_at_discovery_finds_it_at_the_same_step_and_gives_no_score(engine):
    pairs = [
        [outcomes(tiny(engine, until_discovery=until), [seed])[0] for until in (False, True)]
        for seed in range(12 if engine == "jax" else 40)
    ]

    assert {full.discovered for full, _ in pairs} == {False, True}
    for full, stopped in pairs:
        assert stopped.discovery_step == full.discovery_step
        if full.discovered:
            assert (stopped.status, stopped.score, stopped.final_return) == (
                Status.STOPPED,
                None,
                None,
            )
            assert 0 <= stopped.env_steps - stopped.discovery_step < 24
        else:
            assert_same_outcome(full, stopped)


@pytest.mark.slow
def test_a_batch_drops_runs_as_they_discover_and_company_changes_no_draw():
    setup = tiny("jax", until_discovery=True)
    lone = {seed: outcomes(setup, [seed])[0] for seed in range(16)}
    by_length = sorted(lone, key=lambda seed: lone[seed].env_steps)
    seeds = by_length[:2] + by_length[-2:]

    together = outcomes(setup, seeds)

    assert [run.discovered for run in together] == [True, True, False, False]
    for batched, alone in zip(together, map(lone.get, seeds), strict=True):
        assert batched.discovery_step == alone.discovery_step
        np.testing.assert_array_equal(batched.curves["coverage"], alone.curves["coverage"])


@pytest.mark.slow
def test_seeds_are_independent():
    setup = tiny("kernel")
    draw = jax.jit(
        lambda seed: setup.agent.first_networks(
            stream(seed, "learner"), np.arange(setup.agent.members)
        )
    )
    drawn = [ensemble.head.weight for seed in range(8) for pair in draw(seed) for ensemble in pair]
    trajectories = [outcomes(setup, [seed])[0].curves["coverage"] for seed in range(8)]

    assert len(np.unique(np.concatenate(drawn), axis=0)) == 8 * 4 * 3
    assert len(np.unique(trajectories, axis=0)) == 8


def test_a_sweep_over_numbers_compiles_once():
    outcomes(tiny("jax", episodes=10))
    before = compiling._cached.cache_info().misses
    losses = set()
    for rate in np.logspace(-4, -2, 8):
        for scale in (0, 1, 3, 10):
            setup = tiny(
                "jax", {"agent.learning_rate": rate, "agent.prior_scale": scale}, episodes=20
            )
            losses.add(outcomes(setup)[0].metrics["mean_loss"])

    assert compiling._cached.cache_info().misses == before
    assert len(losses) == 32


@pytest.mark.parametrize("engine", ["kernel", "jax"])
def test_memory_does_not_grow_with_the_budget(engine):
    def state_bytes(steps):
        setup = tiny(engine, episodes=None, steps=steps)
        run = Run(setup, 0)
        for _ in range(3):
            run = Run(setup, 0, saved=work([run], 0).updates[0].saved)
        return size_in_bytes(run.saved)

    assert state_bytes(10**7) <= state_bytes(10**4)


@pytest.mark.parametrize(("also_terminates", "value"), [(False, 10), (True, 1 / (1 - 0.9 * 0.8))])
@pytest.mark.slow
def test_only_termination_stops_the_bootstrap(also_terminates, value):
    settings = EAGER | {
        "agent.discount": 0.9,
        "agent.learning_rate": 0.01,
        "agent.update_period": 1,
    }
    setup = setup_for(
        "dqn", Treadmill, None, settings | {"env.also_terminates": also_terminates}, steps=20_000
    )

    (outcome,) = outcomes(setup)

    assert outcome.metrics["final_q_chosen"] == pytest.approx(value, rel=0.03)
    assert (outcome.score, outcome.episodes_done) == (5, 4000)


@pytest.mark.parametrize("engine", ["kernel", "jax"])
def test_a_run_that_blows_up_is_marked_diverged(engine):
    (outcome,) = outcomes(tiny(engine, {"agent.learning_rate": 1e30}))

    assert (outcome.status, outcome.score) == (Status.DIVERGED, None)


@pytest.mark.slow
def test_a_diverging_run_leaves_its_batch_mates_alone():
    sound, broken = tiny("jax"), tiny("jax", {"agent.learning_rate": 1e30})

    first, second = work([Run(sound, 0), Run(broken, 1)], 1e9).updates
    (resumed,) = work([Run(sound, 0, saved=first.saved)], 1e9).updates

    assert second.outcome.status == Status.DIVERGED
    assert resumed.outcome.score == pytest.approx(outcomes(sound)[0].score, abs=1e-6)


def test_an_episode_budget_is_exact_when_lengths_vary():
    (outcome,) = outcomes(setup_for(Drifter, "cartpole", episodes=500))

    assert outcome.episodes_done == 500
    assert outcome.score == pytest.approx(outcome.env_steps / 500)
    assert 20 < outcome.score < 25  # Random play lasts about 22 steps.


class Counter(gymnasium.Env):
    observation_space, action_space = (
        gymnasium.spaces.Discrete(4),
        gymnasium.spaces.Discrete(2, start=5),
    )

    def reset(self, seed=None, options=None):
        self.count = 0
        return 0, {}

    def step(self, action):
        assert action in (5, 6)
        self.count += 1
        return self.count, 1.0, action == 6 and self.count == 2, self.count == 3, {}


@pytest.mark.parametrize("mode", list(gymnasium.vector.AutoresetMode))
def test_replay_holds_only_true_successors_under_each_autoreset_mode(mode):
    envs = gymnasium.vector.SyncVectorEnv([Counter] * 3, autoreset_mode=mode)

    (update,) = train(simulated(envs, steps=300), keep_agent=True)

    obs, after, ended = (
        update.agent[f"learner/replay/items/{x}"][:300] for x in ("obs", "next_obs", "terminated")
    )
    assert set(zip(obs, after, strict=True)) == {(0, 1), (1, 2), (2, 3)}
    assert set(after[ended]) == {2}
    assert update.agent["learner/replay/added"] == update.outcome.env_steps == 300
    assert 2 < update.outcome.score < 3


@pytest.mark.parametrize("name", ["FrozenLake-v1", "Blackjack-v1", "CliffWalking-v1"])
@pytest.mark.slow
def test_unusual_spaces_and_endless_episodes_finish(name, monkeypatch):
    monkeypatch.setattr("leadline.envs.gymnasium.environment.FALLBACK_LIMIT", 1000)
    (outcome,) = outcomes(setup_for(Drifter, f"gymnasium:{name}", episodes=3))

    assert (outcome.status, outcome.episodes_done) == (Status.FINISHED, 3)


@pytest.mark.slow
def test_images_go_through_a_convolutional_network():
    settings = EAGER | {"agent.ensemble_size": 2}
    setup = setup_for("prior-dqn", "gymnax:Breakout-MinAtar", None, settings, steps=300)

    (update,) = train(setup, keep_agent=True)

    assert update.agent["learner/online/torso/filters/0/weight"].shape == (2, 9 * 4, 16)
    assert update.outcome.status == Status.FINISHED and update.outcome.episodes_done > 0
