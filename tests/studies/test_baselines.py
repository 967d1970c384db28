"""Rules, `random` and explorers beside the agents, against plain loops and exact answers."""

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from support import assert_same_outcome, outcomes, setup_for
from toys import EasyBandit

import leadline
from leadline import InputError
from leadline.analysis.runs.tasks import with_tasks


class Aim(gymnasium.Env):
    """Shows a target for three steps, and charges the distance from it. No level is on target."""

    observation_space = Dict(target=Box(-1, 1, (1,)), left=Discrete(4, start=10))
    action_space = Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 3
        return self._shown(), {}

    def _shown(self):
        self.target = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return {"target": self.target, "left": 10 + self.left}

    def step(self, action):
        assert self.action_space.contains(action)
        reward, self.left = 1 - abs(float(action[0] - self.target[0])), self.left - 1
        return self._shown(), reward, self.left == 0, False, {}


class Doors(gymnasium.Env):
    """Pays the number of the door. The last is shut."""

    observation_space, action_space = Discrete(1), Discrete(4)

    def reset(self, *, seed=None, options=None):
        return 0, {"action_mask": np.array([1, 1, 1, 0])}

    def step(self, action):
        return 0, float(action), True, False, {}


class Dials(gymnasium.Env):
    """Only the first dial at 1 and the second at 0 are allowed, and only that pays."""

    observation_space, action_space = Discrete(1), MultiDiscrete([2, 2])

    def reset(self, *, seed=None, options=None):
        return 0, {"action_mask": np.array([0, 1, 1, 0])}

    def step(self, action):
        return 0, float(action.tolist() == [1, 0]), True, False, {}


def on_target(obs):
    return obs["target"]


class Counting:
    """Is on target only if it is reset with each episode, and shares its count with no one."""

    def reset(self):
        self.left = 14

    def __call__(self, obs):
        self.left -= 1
        return obs["target"] if obs["left"] == self.left else 0.0


def played(agent, env, settings=None, **budget):
    return outcomes(setup_for(agent, env, None, settings, **budget))[0]


def score(policy, env, **options):
    return leadline.evaluate(policy, env, progress=False, **{"episodes": 20} | options).score


def test_a_rule_gets_the_own_observation_and_its_action_is_not_rounded():
    outcome = played(on_target, Aim, steps=60, eval_every=30)

    assert outcome.score == outcome.metrics["final_greedy_return"] == score(on_target, Aim) == 3


@pytest.mark.parametrize(
    "mode",
    [
        AutoresetMode.NEXT_STEP,
        *(
            pytest.param(AutoresetMode[x], marks=pytest.mark.slow)
            for x in ("SAME_STEP", "DISABLED")
        ),
    ],
)
def test_each_copy_in_a_vector_has_a_rule_of_its_own(mode):
    vector = SyncVectorEnv([Aim] * 2, autoreset_mode=mode)

    assert played(Counting(), vector, steps=60).score == 3


def test_a_rule_that_is_paused_gives_the_same_run():
    setup = setup_for(lambda obs: np.random.uniform(-2, 2), Aim, steps=9)

    assert_same_outcome(outcomes(setup)[0], outcomes(setup, seconds=0)[0])


def test_random_is_uniform_over_the_allowed_actions_and_differs_between_episodes():
    # Doors 0 to 2 have a deviation of 0.82, so 0.15 is over three standard errors.
    assert score("random", Doors, episodes=300) == pytest.approx(1, abs=0.15)
    assert played("random", Doors, steps=300).score == pytest.approx(1, abs=0.15)
    assert score(lambda obs, allowed: np.flatnonzero(allowed)[-1], Doors) == 2


def test_a_mask_of_several_parts_has_an_axis_for_each():
    assert score(lambda obs, allowed: np.argwhere(allowed)[0], Dials) == 1


def test_a_rule_plays_an_environment_written_in_jax():
    def best(obs):
        return obs.tolist().index(max(obs))  # JAX could not trace this.

    outcome = played(best, EasyBandit, steps=50, eval_every=50, eval_episodes=10)

    assert outcome.score == outcome.metrics["final_greedy_return"] == 1
    with pytest.raises(ZeroDivisionError):
        score(lambda obs: 1 // 0, EasyBandit)


def test_a_rule_on_a_table_gets_a_row_and_names_an_action():
    table = pd.DataFrame({"age": [20, 70, 30, 80], "plan": ["gym", "golf"] * 2})
    rule = lambda row: "golf" if row["age"] > 50 else "gym"  # noqa: E731

    assert score(rule, table, settings={"env.label": "plan"}) == 1


@pytest.mark.slow
def test_a_rule_on_gymnax_gets_its_own_shapes():
    def follow(board):
        return 1 + np.sign(board[:-1].sum(axis=0).argmax() - board[-1].argmax())

    assert score(follow, "gymnax:Catch-bsuite") == 1


@pytest.mark.slow
def test_a_rule_plays_bsuite_in_training_and_evaluation():
    runs = [played(lambda _, a=a: a, "bsuite:bandit/0", steps=9, eval_every=9) for a in (0, 1)]

    assert runs[0].score != runs[1].score
    assert all(run.metrics["final_greedy_return"] == pytest.approx(run.score) for run in runs)


@pytest.mark.parametrize("action", [None, 4, 0.5, "1", [0, 1], float("nan")])
def test_what_is_not_an_action_is_refused(action):
    with pytest.raises(InputError, match=r"not one of Discrete\(4\)"):
        score(lambda obs: action, Doors)


def test_what_cannot_be_a_baseline_is_refused():
    with pytest.raises(InputError, match="must take one observation"):
        setup_for(lambda: 0, Doors)
    with pytest.raises(InputError, match="learns nothing"):
        setup_for("random", "deep-sea", milestones=True)
    with pytest.raises(InputError, match="names no environment"):
        leadline.evaluate("random")


def test_a_rule_is_known_by_its_code_and_never_takes_an_agents_name():
    def dqn(obs, door=1):
        return door

    first, again = (setup_for(dqn, Doors).config for _ in range(2))
    dqn.__defaults__ = (2,)

    assert first.id == again.id != setup_for(dqn, Doors).config.id
    assert first.agent.endswith(":dqn")
    assert setup_for(dqn, Doors, None, {"agent.name": "mine"}).config.agent == "mine"


@pytest.mark.slow
@pytest.mark.parametrize("env", ["gymnasium:CartPole-v1", "cartpole"])
def test_a_live_explorer_scores_as_its_file_does_and_stands_in_a_study(env, tmp_path):
    spaces = Box(-np.inf, np.inf, (4,)), Discrete(2)
    explorer = leadline.Explorer("dqn", *spaces, settings={"agent.replay_capacity": 1000})
    explorer.save(tmp_path / "agent.npz")

    live = score(explorer, env)
    assert live == score(tmp_path / "agent.npz", env)
    assert live == score(lambda obs: explorer.act(obs, explore=False), env)
    run = played(explorer, env, steps=50, eval_every=50, eval_episodes=20)
    assert run.metrics["final_greedy_return"] == pytest.approx(live)
    assert setup_for(explorer, env).config.id == setup_for(explorer, env).config.id


@pytest.mark.slow
def test_a_study_reuses_its_baselines_beside_an_agent_in_one_task(tmp_path):
    study = {"agent": ["dqn", "random", on_target], "env": Aim, "steps": 90, "seeds": 1}
    options = {"out": tmp_path, "workers": 1, "keep_agents": True, "progress": False}

    first = leadline.sweep(study | {"eval_every": 45}, **options)
    again = leadline.sweep(study | {"eval_every": 45}, **options)

    assert (first.failed, len(first.agents), again.reused) == (0, 1, 3)
    runs = with_tasks(leadline.load(tmp_path))
    assert set(runs["task"]) == {"gymnasium:Aim"}
    assert runs.groupby("agent")["final_greedy_return"].mean().idxmax() == "on_target"
