"""What is particular to scout-dqn, and the steadying settings that it shares."""

import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest
from support import outcomes, setup_for

import leadline
from leadline.config.registry import AGENTS
from leadline.core.transition import Transition
from leadline.errors import InputError
from leadline.parts.appetite import Brake, Search

SMALL = {"agent.replay_capacity": 5000, "agent.learning_starts": 100}


def test_it_finds_a_reward_that_dithering_would_take_a_billion_episodes_to_and_then_learns_it():
    (outcome,) = outcomes(setup_for("scout-dqn", "deep-sea", None, {"env.size": 30}, episodes=1500))

    assert outcome.discovery_episode < 400 and outcome.final_return > 0.9


def test_its_values_hold_no_optimism_however_great_its_appetite():
    spaces = gymnasium.spaces.Box(-1, 1, (2,)), gymnasium.spaces.Discrete(2)
    rng, learnt = np.random.default_rng(0), []
    walk, rewards = rng.uniform(-1, 1, (601, 2)), rng.normal(size=600)
    for appetite in (0, 1000):
        explorer = leadline.Explorer(
            "scout-dqn", *spaces, settings=SMALL | {"agent.appetite": appetite}
        )
        for now in range(600):
            explorer.observe(walk[now], now % 2, rewards[now], walk[now + 1], now % 50 == 49)
        learnt.append(explorer.q_values(walk[0]).mean)

    np.testing.assert_array_equal(*learnt)


def test_rewards_and_observations_in_other_units_give_the_same_run():
    def cartpole(paid, shown):
        env = gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda r: paid * r)
        space = gymnasium.spaces.Box(-np.inf, np.inf, (4,))
        return gymnasium.wrappers.TransformObservation(env, lambda obs: shown * obs, space)

    def actions(paid, shown):
        env, taken = cartpole(paid, shown), []
        explorer = leadline.Explorer(
            "scout-dqn", env.observation_space, env.action_space, settings=SMALL
        )
        obs, _ = env.reset(seed=0)
        for _ in range(1000):
            taken.append(explorer.act(obs))
            after, reward, terminated, truncated, _ = env.step(taken[-1])
            explorer.observe(obs, taken[-1], reward, after, terminated, truncated)
            obs = env.reset()[0] if terminated or truncated else after
        return taken, explorer.q_values(obs).mean / paid

    # Powers of two, so that not even the rounding differs.
    np.testing.assert_equal(actions(2.0**10, 2.0**-7), actions(1.0, 1.0))


def test_a_step_is_a_revisit_if_its_own_episode_has_reached_that_observation_before(tmp_path):
    spaces = gymnasium.spaces.Box(0, 9, (1,)), gymnasium.spaces.Discrete(2)
    explorer = leadline.Explorer("scout-dqn", *spaces, settings=SMALL)
    rng, reached, expected, obs = np.random.default_rng(0), set(), [], 0
    for now in range(60):
        after, ends = rng.integers(10), now % 12 == 11
        explorer.observe([obs], 0, 0.0, [after], False, ends)
        expected.append(after in reached)
        reached, obs = set() if ends else reached | {after}, after
    explorer.save(file := tmp_path / "agent.npz")

    assert np.load(file)["learner/replay/items/extras/revisit"][:60].tolist() == expected


def test_the_brake_answers_a_ruinous_stretch_but_not_one_penalty():
    chance = np.random.default_rng(0).normal(-5, 2, 500)
    ruinous, one_penalty = np.full(128, -20.0), np.append(np.full(127, -5.0), -10_000)

    braked = Brake.begin().after(chance, ruinous)

    assert braked.share == 0.25 and Brake.begin().after(chance, one_penalty).share == 1
    assert braked.after(ruinous, ruinous).share == 0.25**2  # It keeps its first baseline.
    improved = braked.after(chance, np.full(128, -1.0))
    assert 0.25 < improved.share < 0.3 and improved.mean == -1


@pytest.mark.slow
def test_it_learns_and_keeps_a_long_way_that_replay_would_have_lost():
    settings = {"env.size": 60, "agent.replay_capacity": 10_000}

    (outcome,) = outcomes(
        setup_for("scout-dqn", "deep-sea", None, settings, episodes=3000, milestones=True)
    )

    assert outcome.metrics["episodes_to_learn"] < 2 * outcome.discovery_episode
    assert outcome.final_return > 0.8  # With its ε, the best is 0.93.


@pytest.mark.slow
@pytest.mark.parametrize(("slips", "shuns"), [(False, True), (True, False)])
def test_its_greedy_policy_leaves_a_loop_only_where_steps_are_repeatable(slips, shuns):
    spaces, rng = (
        (gymnasium.spaces.Discrete(4), gymnasium.spaces.Discrete(2)),
        np.random.default_rng(0),
    )
    explorer = leadline.Explorer("scout-dqn", *spaces, settings=SMALL)
    for state, action, slip in rng.integers([3, 2, 2], size=(2000, 3)):
        after = state + (slip if slips else action)
        explorer.observe(state, action, float(after == 3), after, terminated=after == 3)

    stuck = [explorer.act(0, explore=False) for _ in range(60)]
    explorer.reset()

    assert (len(set(stuck)) == 2) == shuns
    assert explorer.act(0, explore=False) == stuck[0] == explorer.q_values(0).mean.argmax()


@pytest.mark.parametrize(
    ("rewards", "terminates", "paid"),
    [
        ([0, -0.1, 0], True, False),  # Doing nothing would have been better.
        ([0, -0.1, 1], False, True),
        ([-1, -1, -1], False, False),
        ([-1, -1, 0], True, True),  # Where every step costs, the end is the prize.
    ],
)
def test_when_an_episode_has_paid(rewards, terminates, paid):
    search = Search.begin(1)
    for now, reward in enumerate(rewards):
        ending = jnp.array([[terminates], [not terminates]]) & (now == 2)
        search = search.add(Transition(None, None, jnp.array([reward], float), None, *ending))

    assert search.paid == paid


def test_the_way_is_the_first_episode_that_paid():
    search, nobody = Search.begin(2), jnp.zeros(2, bool)
    for reward, ends in [(0, [0, 1]), (0, [0, 0]), (1, [0, 0]), (0, [0, 1]), (1, [1, 1])]:
        rewards = jnp.array([0.0, reward])
        search = search.add(Transition(None, None, rewards, None, nobody, jnp.array(ends, bool)))

    assert search.way.tolist() == [3, 1] and search.steps == 8


@pytest.mark.parametrize("setting", ["agent.discount=1", "agent.target_rate=0"])
def test_settings_that_would_silently_stop_it_are_refused(setting):
    with pytest.raises(InputError, match=setting):
        setup_for("scout-dqn", "cartpole", None, dict([setting.split("=")]))


@pytest.mark.slow
@pytest.mark.parametrize("agent", [name for name in AGENTS if name != "neural-linear"])
def test_every_replay_agent_keeps_the_contract_when_tuned(agent):
    tuned = leadline.describe("tuned")["values"]["elsewhere"]
    own = {setting["name"] for setting in leadline.describe(agent)["settings"]}

    # Random play is off the policy, so returns of several steps would teach other lessons.
    settings = {name: x for name, x in tuned.items() if name in own} | {"agent.n_step": 1}
    leadline.testing.check_agent(agent, settings | {"agent.replay_capacity": 5000})
