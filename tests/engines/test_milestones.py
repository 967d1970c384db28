"""Episodes to learn and the bsuite score, against scripted play and bsuite's own scorer."""

import json

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from bsuite.environments.deep_sea import DeepSea as BsuiteDeepSea
from bsuite.experiments.deep_sea import analysis as plain_analysis
from bsuite.experiments.deep_sea_stochastic import analysis as stochastic_analysis
from bsuite.utils.wrappers import _logarithmic_logging
from support import TINY, assert_same_outcome, outcomes, setup_for
from typer.testing import CliRunner

import leadline
from leadline.analysis.runs.configurations import discovery_table
from leadline.analysis.runs.tasks import with_tasks
from leadline.cli.app import app
from leadline.engines.job import Run
from leadline.engines.kernel.engine import KernelTrainer
from leadline.engines.metrics import Chunk, RunMetrics
from leadline.engines.milestones import LOGGED_EPISODES
from leadline.envs.jax.deep_sea import DeepSea

ON_KERNEL = "prior-dqn", "deep-sea", "scaling-study"
QUICK = TINY | {"agent.replay_capacity": 4800, "agent.update_period": 6, "agent.target_period": 60}
LOGGED = [episode for episode in range(1, 10_001) if _logarithmic_logging(episode)]


class Convert(leadline.Agent):
    """On bsuite's 8×8 map, goes right after 30 episodes and values doing so after 250."""

    def _right(self, obs):
        return DeepSea(size=8, action_map="bsuite").layout(None)[obs]

    def init(self, key):
        return jnp.int32(0)

    def act(self, episodes, actor, obs, first, clock, key):
        return None, jnp.where(episodes >= 30, self._right(obs), 1 - self._right(obs)), {}

    def record(self, episodes, transitions, key):
        return episodes + transitions.terminated.sum()

    def learn(self, episodes, actors, clock, key):
        return episodes, {}

    def values(self, episodes, obs):
        # Until then it is wrong in the last cell alone.
        best = jnp.where((obs == 63) & (episodes < 250), 1 - self._right(obs), self._right(obs))
        return (jnp.arange(2) == best).astype(float), jnp.zeros(2)


def scripted(**rules):
    settings = {"env.size": 8, "env.action_map": "bsuite"}
    return setup_for(Convert, "deep-sea", None, settings, episodes=400, **rules)


def milestones_of(setup, bad):
    """The metrics of a run in which these episodes, counted from its start, are bad."""
    metrics, length = RunMetrics(setup), setup.env.size
    # Each wrong turn comes in its episode's first round.
    turns = np.flatnonzero(bad) * length - setup.agent.warmup_rounds
    while metrics.status is None:
        start, stop = metrics.round, metrics.next_check
        before, after = ((now + setup.agent.warmup_rounds) // length for now in (start, stop))
        sums = {"wrong_turn": (((start <= turns) & (turns < stop)).sum(), stop - start)}
        metrics.add(Chunk(stop - start, after - before, 0, sums, None))
    return metrics.outcome(None).metrics


def test_the_logged_episodes_are_bsuites():
    assert LOGGED_EPISODES == LOGGED


def test_an_episode_has_one_wrong_turn_if_bsuite_calls_it_bad():
    rng, env = np.random.default_rng(0), DeepSea(size=4, stochastic=True)
    oracle = BsuiteDeepSea(4, deterministic=False, seed=0, randomize_actions=True, mapping_seed=42)
    cells, rights = [], []
    for _ in range(300):
        step = oracle.reset()
        while not step.last():
            cells.append(step.observation.argmax())
            rights.append(rng.random() < 0.7)
            right = oracle._action_mapping.ravel()[cells[-1]]
            step = oracle.step(right if rights[-1] else 1 - right)

    turns = env.move(np.array(cells), np.array(rights), False, 0.0).metrics["wrong_turn"]

    assert turns.sum() == oracle.bsuite_info()["total_bad_episodes"]
    assert np.reshape(turns, (300, 4)).sum(axis=1).max() == 1


@pytest.mark.filterwarnings("ignore:The inplace keyword")
@pytest.mark.parametrize("stochastic", [False, True])
def test_solving_agrees_with_bsuites_scorer(stochastic, monkeypatch):
    # The scorer was written for pandas 1.
    monkeypatch.setattr(pd.Series, "append", lambda *both: pd.concat(both), raising=False)
    analysis = stochastic_analysis if stochastic else plain_analysis
    rng, episodes = np.random.default_rng(1), np.arange(1, 10_001)
    # The episode at which play improves. Size 10's is too late, and size 20's never counts.
    turning_points = {10: 1500, 12: 0, 14: 55, 16: 700, 18: 6000, 20: 9500}
    logs, ours = [], []
    for size, turning_point in turning_points.items():
        bad = (episodes <= turning_point) | (rng.random(10_000) < 0.3)
        log = pd.DataFrame({"size": size, "episode": episodes, "total_bad_episodes": bad.cumsum()})
        logs.append(log[log["episode"].isin(LOGGED)])
        settings = {"env.size": size, "env.stochastic": stochastic}
        setup = setup_for("dqn", "deep-sea", None, settings, episodes=12_000, milestones=True)
        ours.append(milestones_of(setup, bad))
    ours, logs = pd.DataFrame(ours, turning_points), pd.concat(logs, ignore_index=True)

    theirs = analysis.find_solution(logs).set_index("size")["episode"]
    assert ours["solved"].mean() == analysis.score(logs) == 4 / 6
    assert ours["episodes_to_solve"].dropna().to_dict() == theirs[[12, 14, 16, 18]].to_dict()


def test_an_episode_that_began_in_the_warm_up_cannot_solve_a_task():
    settings = {"agent.prefill_replay": True, "agent.replay_capacity": 103}
    setup = setup_for("dqn", "deep-sea", None, settings, episodes=50, milestones=True)

    assert milestones_of(setup, np.ones(100, bool))["solved"] == 0


def test_a_scripted_run_reaches_each_milestone_when_it_should():
    (whole,) = outcomes(scripted(milestones=True))
    (learnt,) = outcomes(scripted(until="learnt"))
    (solved,) = outcomes(scripted(until="solved"))

    # 30 bad episodes are under 90% from the 34th, and the next that bsuite logs is the 40th.
    expected = {"episodes_to_learn": 250, "episodes_to_solve": 40, "bad_episodes": 30}
    assert whole.metrics.items() >= expected.items() <= learnt.metrics.items()
    assert [(run.status, run.episodes_done) for run in (whole, learnt, solved)] == [
        ("finished", 400),
        ("stopped", 250),
        ("stopped", 40),
    ]
    assert "learnt" not in solved.metrics
    assert_same_outcome(learnt, outcomes(scripted(until="learnt"), seconds=0)[0])


def test_the_kernel_has_learnt_when_its_greedy_policy_first_earns_the_optimal_return():
    def greedy_return(trainer):
        greedy, env = trainer.values().mean(axis=0).argmax(axis=1), trainer.env
        state, earned = env.start, 0
        for _ in range(TINY["env.size"]):
            earned += env.reward[state, greedy[state]]
            state = env.successor[state, greedy[state]]
        return earned

    setup = setup_for(*ON_KERNEL, QUICK, episodes=1500, milestones=True)
    trainer = KernelTrainer([Run(setup, 3)])
    metrics, returns = trainer.metrics[0], {}

    def watch(progress):
        if metrics.round % TINY["env.size"] == 0 and metrics.round > 0:
            returns[metrics.episodes] = greedy_return(trainer)
        return False

    outcome = trainer.work(1e9, watch).updates[0].outcome

    first = min(episode for episode, earned in returns.items() if earned > 0.9899)
    assert outcome.metrics["episodes_to_learn"] == first > min(returns)


@pytest.mark.slow
def test_the_commands_show_and_export_milestones(tmp_path):
    def invoke(*words):
        return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout

    run = ["run", *ON_KERNEL[:2], "--preset", ON_KERNEL[2], "--episodes", 3000, "--seeds", 4]
    settings = QUICK | {"env.size": 2}
    run += ["--out", tmp_path, *(f"--set={name}={value}" for name, value in settings.items())]
    plain = json.loads(invoke(*run, "--json"))
    measured = json.loads(invoke(*run, "--milestones", "--json"))
    invoke("export", tmp_path, tmp_path / "runs.csv")
    runs = pd.read_csv(tmp_path / "runs.csv").dropna(subset="milestones")

    assert plain["learnt"] is plain["episodes_to_learn"] is plain["bsuite_score"] is None
    assert measured["reused"] == 0 and measured["score"] == pytest.approx(plain["score"], abs=0.01)
    assert measured["learnt"] == runs["episodes_to_learn"].count() > 0
    assert measured["episodes_to_learn"] == pytest.approx(runs["episodes_to_learn"].mean())
    assert measured["bsuite_score"] == runs["episodes_to_solve"].count() / 4 > 0
    assert f"bsuite score {measured['bsuite_score']:.3f}" in invoke(*run, "--milestones")
    table = discovery_table(with_tasks(leadline.load(tmp_path)))
    assert table["learnt"].tolist() == [measured["learnt"]]


@pytest.mark.parametrize(
    ("env", "rules", "message"),
    [
        ("cartpole", {"milestones": True}, "need a known optimal path"),
        ("deep-sea", {"until": "learnt", "until_discovery": True}, "Ask for only one"),
        ("deep-sea", {"until": "done"}, "'learnt' or 'solved'"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(env, rules, message, tmp_path):
    with pytest.raises(leadline.InputError, match=message):
        leadline.run("dqn", env, out=tmp_path, **rules)


def test_a_batch_reaches_the_milestones_that_its_runs_would_alone():
    for outcome in outcomes(scripted(until="learnt"), seeds=(0, 1)):
        assert (outcome.status, outcome.metrics["episodes_to_learn"]) == ("stopped", 250)


def test_a_run_that_diverged_says_nothing_of_its_milestones():
    metrics = RunMetrics(scripted(milestones=True))
    metrics.add(Chunk(8, 1, 1, {"wrong_turn": (1, 8), "loss": (np.nan, 1)}, None))

    assert metrics.status == "diverged"
    assert not {"learnt", "solved"} & metrics.outcome(None).metrics.keys()
