"""Training a saved agent further."""

import shutil

import gymnasium
import numpy as np
import pandas as pd
import pytest
from simulators import Quotes
from support import ROOT, TINY, assert_same_outcome, outcomes, setup_for, train

import leadline
from leadline.config.opening import open_file
from leadline.engines.job import Run
from leadline.store.folder import Store
from leadline.trained import saved_agents

EAGER = {"agent.learning_starts": 50, "agent.hidden_sizes": "16", "agent.replay_capacity": 500}
SEA = EAGER | {"env.size": 5}
ASLEEP = {"agent.learning_starts": 10_000}
AGENTS = ["scout-dqn", "dqn", "bootstrapped-dqn", "prior-dqn", "bayesian-dqn"]


def kept(setup, folder, seed=0):
    run = Run(setup, seed)
    saved_agents.keep(Store(folder), run, *train(setup, [seed], keep_agent=True))
    return Store(folder).agent_path(run.id)


def named(arrays, *starts):
    return {name: x for name, x in arrays.items() if name.startswith(starts)}


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    """It has learnt the action map of seed 3."""
    setup = setup_for("scout-dqn", "deep-sea", None, SEA, steps=4000)
    return kept(setup, tmp_path_factory.mktemp("parent"), seed=3)


def child(parent, settings=None, env="deep-sea", agent="scout-dqn", **more):
    if isinstance(env, str) and env == "deep-sea":
        settings = {"env.size": 5} | (settings or {})
    return setup_for(agent, env, None, settings, start_from=parent, **{"steps": 100} | more)


def test_every_seed_and_every_generation_goes_on_from_the_parent_on_its_map(parent, tmp_path):
    asked = {"settings": {"env.size": 5} | ASLEEP, "steps": 100, "seeds": 2, "eval_every": 100}
    asked |= {"keep_agents": True, "out": tmp_path}

    children = leadline.run("scout-dqn", "deep-sea", **asked, start_from=parent)
    later = leadline.run("scout-dqn", "deep-sea", **asked, start_from=children.agents[1])

    assert children.final_greedy_return == later.final_greedy_return == pytest.approx(0.99)
    assert all(parent.stem in note for note in children.table()["notes"])
    assert f"{children.agents[1].stem}, which had trained for 4,100 steps" in later.notes[0]
    assert "with 500 transitions of its replay" in children.notes[0]


def test_a_parent_is_known_by_what_it_holds_and_not_by_its_path(parent, tmp_path):
    moved = shutil.copy(parent, tmp_path / "best.npz")
    first, same = (child(path).config for path in (parent, moved))
    shutil.copy(kept(setup_for("scout-dqn", "deep-sea", None, SEA, steps=200), tmp_path), moved)

    anew = setup_for("scout-dqn", "deep-sea", None, SEA, steps=100).config

    assert first.id == same.id and len({first.id, child(moved).config.id, anew.id}) == 3
    assert first.settings.keys() - anew.settings.keys() == {"agent.start_from"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    (
        [
            *(f"{agent} deep-sea" for agent in AGENTS),
            *(f"{agent} gymnasium:CartPole-v1" for agent in AGENTS),
            *("bayesian-dqn cartpole", "hyper-agent deep-sea"),
        ]
    ),
)
def test_weights_optimiser_and_replay_arrive_whole_and_resuming_changes_nothing(case, tmp_path):
    agent, env = case.split()
    settings = (SEA if env == "deep-sea" else EAGER) | {"agent.batch_size": 32}
    file = kept(setup_for(agent, env, None, settings, steps=300, engine="jax"), tmp_path)
    asleep, awake = (child(file, x | {"agent.actors": 2}, env, agent) for x in (ASLEEP, {}))

    (update,), saved = train(asleep, keep_agent=True), open_file(file).arrays

    learnt = "learner/online", "learner/opt_state", "learner/target", "learner/prior"
    for name, array in named(update.agent, *learnt).items():
        if not name.endswith(("shift", "scale")):  # These follow the observations.
            np.testing.assert_array_equal(array, saved[name], name)
    for name, array in named(update.agent, "learner/replay/items/obs").items():
        np.testing.assert_array_equal(array[:300], saved[name][:300])
        # The same seed must not bring the parent's first episode again.
        assert env == "deep-sea" or not np.array_equal(array[300], saved[name][0])
    assert update.agent["learner/replay/added"] == 400
    (whole,), (resumed,) = outcomes(awake), outcomes(awake, seconds=0)
    assert_same_outcome(whole, resumed)
    assert whole.member_updates > 0


@pytest.mark.parametrize(("capacity", "count"), [(100, 100), (1000, 500)])
def test_another_capacity_keeps_the_newest_transitions_in_order(parent, capacity, count):
    setup = child(parent, {"agent.replay_capacity": capacity})

    replay, saved = setup.parent.learner, open_file(parent).arrays

    assert replay["learner/replay/added"] == count
    for name, array in named(replay, "learner/replay/items").items():
        np.testing.assert_array_equal(array[:count], saved[name][-count:])  # 4,000 fill it evenly.
    assert f"with {count} transitions" in setup.parent.lineage


def test_replay_from_another_task_is_left_behind_and_the_run_says_so(parent):
    setup = child(parent, {"env.stochastic": True})

    (update,) = train(setup, keep_agent=True)

    assert update.agent["learner/replay/added"] == 100
    assert "none of its replay" in update.outcome.notes[0]


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"settings": {"env.size": 6}}, "25 one-hot states.* has 36.*env.size=5"),
        ({"env": "cartpole"}, r"cartpole has float32 observations of shape \(4,\)"),
        ({"agent": "dqn"}, "holds scout-dqn"),
        ({"settings": {"agent.hidden_sizes": "8,8"}}, "hidden_sizes=8,8.* made with 16"),
        ({"settings": {"agent.activation": "gelu"}}, "activation=gelu.* made with relu"),
        ({"settings": {"agent.novelty_table": False}}, "Undo one of: agent.novelty_table"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(parent, asked, message):
    with pytest.raises(leadline.InputError, match=message):
        child(parent, **asked)


def test_a_file_that_is_no_agent_is_refused(tmp_path):
    (tmp_path / "text.npz").write_text("weights")
    for name, message in [("absent.npz", "Cannot read"), ("text.npz", "is damaged")]:
        with pytest.raises(leadline.InputError, match=message):
            child(tmp_path / name)


@pytest.mark.slow
def test_an_agent_from_the_scaling_kernel_goes_on_in_jax_with_its_actors(tmp_path):
    file = kept(setup_for("prior-dqn", "deep-sea", "scaling-study", TINY, episodes=300), tmp_path)
    setup = child(file, {"env.action_map": "scaling-study"}, agent="prior-dqn", steps=480)

    assert (setup.config.engine, setup.agent.actors) == ("jax", 24)
    assert outcomes(setup)[0].member_updates == 3 * 20
    with pytest.raises(leadline.InputError, match="Use --engine jax"):
        child(file, agent="prior-dqn", engine="kernel")


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["dqn", "neural-linear"])
def test_a_tables_rows_keep_their_encoding_and_their_place_in_replay(agent, tmp_path):
    spend = np.random.default_rng(0).normal(size=60)
    table = pd.DataFrame({"spend": spend, "offer": np.where(spend > 0, "call", "mail")})
    label = {"env.label": "offer"}
    first = setup_for(agent, table, None, label, steps=200)
    file, (update,) = kept(first, tmp_path), train(first, keep_agent=True)

    same = child(file, label, table, agent)

    for name, array in named(same.parent.learner, "learner/replay").items():
        np.testing.assert_array_equal(array, update.agent[name])
    assert outcomes(same)[0].status == "finished"
    if agent == "dqn":
        np.testing.assert_array_equal(
            child(file, label, table[:30], agent).env.features, first.env.features[:30]
        )
    else:
        with pytest.raises(leadline.InputError, match="rows that it saw"):
            child(file, label, table[:30], agent)


@pytest.mark.slow
def test_a_normalising_wrapper_keeps_the_parents_statistics(tmp_path):
    bare = gymnasium.wrappers.FlattenObservation(Quotes(level=50.0))
    env = gymnasium.wrappers.NormalizeObservation(bare)
    file = kept(setup_for("dqn", env, None, EAGER, steps=200), tmp_path)

    further = kept(child(file, env=env, agent="dqn"), tmp_path)

    assert open_file(further).origin.normalisers == open_file(file).origin.normalisers
    assert "other scales" in outcomes(child(file, env=bare, agent="dqn"))[0].notes[-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "file", sorted((ROOT / "tests/fixtures").glob("format-*/agents/*.npz")), ids=lambda x: x.stem
)
def test_agents_that_earlier_releases_saved_can_be_trained_further(file):
    saved = open_file(file)
    settings = {f"env.{name}": x for name, x in saved.origin.env_settings.items()}

    setup = setup_for(saved.agent, saved.origin.env, None, settings, start_from=file, steps=200)

    assert outcomes(setup)[0].status == "finished"
