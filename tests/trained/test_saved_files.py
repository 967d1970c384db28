"""What a saved agent's file holds, and what happens when it holds something else."""

import json
import multiprocessing
import os
import shutil
import stat

import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Discrete
from support import setup_for, train

import leadline
from leadline.engines.dispatch import work
from leadline.engines.job import Run
from leadline.store.folder import Store
from leadline.trained import saved_agents

SMALL = {"agent.hidden_sizes": "8,8", "agent.replay_capacity": 100, "agent.batch_size": 4}


def explorer(**more):
    settings = SMALL | {"agent.learning_starts": 4}
    return leadline.Explorer("dqn", Discrete(3), Discrete(2), settings=settings, **more)


def play(agent, steps):
    for step in range(steps):
        agent.observe(step % 3, agent.act(step % 3), step % 30, (step + 1) % 3, False)
    return agent


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    path = tmp_path_factory.mktemp("agent") / "agent.npz"
    play(explorer(), 120).save(path)
    return dict(np.load(path))


def edited(arrays, folder, changes):
    np.savez(folder / "edited.npz", **arrays | changes)
    return folder / "edited.npz"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("learner/replay/added", np.int32(-5)),
        ("learner/replay/added", np.int64(2**31 + 5)),
        ("learner/replay/added", np.float32(5)),
        ("learner/replay/items/action", np.full(100, 2, np.int32)),
        ("learner/replay/items/obs", np.full(100, 10**9, np.int32)),
        ("learner/replay/items/next_obs", np.full(100, -1, np.int32)),
        ("learner/replay/items/reward", np.full(100, "a")),
        ("counters", np.array([-7, 0])),
        ("counters", np.array([1, 2, 3])),
        ("facts", "[]"),
    ],
)
def test_an_edited_file_is_refused_before_it_is_used(name, value, sound, tmp_path):
    with pytest.raises(leadline.InputError):
        leadline.Explorer.load(edited(sound, tmp_path, {name: value}))


@pytest.mark.parametrize("origin", [{"seed": -1}, {"planned_steps": 0}, {"env": 3}, {"x": 1}])
def test_edited_facts_are_refused(origin, sound, tmp_path):
    facts = json.loads(str(sound["facts"]))
    facts["origin"] |= origin
    with pytest.raises(leadline.InputError, match="damaged"):
        leadline.Explorer.load(edited(sound, tmp_path, {"facts": json.dumps(facts)}))


class Mine(leadline.DQN):
    pass


def test_no_counter_wraps_past_two_to_the_31(sound, tmp_path):
    near = 2**31 - 10
    changes = {"counters": np.array([near, near]), "learner/replay/added": np.int32(near)}
    agent = leadline.Explorer.load(edited(sound, tmp_path, changes), Mine)
    before = agent.q_values(0).mean

    play(agent, 30).save(tmp_path / "later.npz")

    rewards = np.load(tmp_path / "later.npz")["learner/replay/items/reward"]
    assert rewards[(near + np.arange(30)) % 100].tolist() == list(range(30))
    assert leadline.Explorer.load(tmp_path / "later.npz", Mine).steps == near + 30
    assert (agent.q_values(0).mean != before).any()


@pytest.mark.parametrize(
    ("engine", "name"),
    [
        ("jax", "state/agent/learner/replay/items/obs"),
        pytest.param("kernel", "state/learner/touched", marks=pytest.mark.slow),
        pytest.param("kernel", "state/probes", marks=pytest.mark.slow),
    ],
)
def test_an_edited_checkpoint_is_refused(engine, name):
    setup = setup_for("dqn", "deep-sea", None, {"env.size": 4}, steps=4000, engine=engine)
    saved = work([Run(setup, 0)], 0).updates[0].saved
    with pytest.raises(leadline.InputError, match=r"Checkpoint .* is damaged"):
        work([Run(setup, 0, saved=saved | {name: saved[name] + 10**9})], 0)


@pytest.mark.parametrize("agent", ["dqn", pytest.param("neural-linear", marks=pytest.mark.slow)])
def test_a_tables_rows_are_kept_apart_and_only_learning_needs_them(agent, tmp_path):
    spend = np.random.default_rng(0).normal(size=40)
    table = pd.DataFrame({"spend": spend, "age": spend**2, "offer": np.where(spend > 0, "a", "b")})
    settings = {"env.label": "offer", "agent.replay_capacity": 137}
    setup = setup_for(agent, table, None, settings, steps=150)
    saved_agents.keep(Store(tmp_path), Run(setup, 0), *train(setup, keep_agent=True))
    (file,), row = tmp_path.glob("agents/*.npz"), {"spend": 1.0, "age": 1.0}
    shipped = shutil.copy(file, tmp_path / "shipped.npz")

    assert not [x for x in np.load(file).values() if 137 in x.shape]
    assert os.name == "nt" or stat.S_IMODE(os.stat(f"{file}.rows").st_mode) == 0o600  # noqa: PTH116
    whole, bare = leadline.Explorer.load(file), leadline.Explorer.load(shipped)
    np.testing.assert_array_equal(whole.q_values(row), bare.q_values(row))
    with pytest.raises(leadline.InputError, match=r"\.rows"):
        bare.observe(row, "a", 1.0, None, True)

    bare.save(file)  # This must not lose the rows that it lacks.
    for copy in (whole, again := leadline.Explorer.load(file)):
        copy.observe(row, "a", 1.0, None, True)
    again.save(file)
    np.testing.assert_array_equal(whole.q_values(row), leadline.Explorer.load(file).q_values(row))
    assert {path.name for path in file.parent.iterdir()} == {file.name, f"{file.name}.rows"}


@pytest.mark.skipif(os.name == "nt", reason="Windows has no fork.")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("use", ["load", "act", "save", "evaluate", "make"])
def test_a_forked_child_is_told_why_it_cannot_go_on(use, sound, tmp_path):
    agent = leadline.Explorer.load(path := edited(sound, tmp_path, {}))
    uses = {
        "load": lambda: leadline.Explorer.load(path).act(0),
        "act": lambda: play(agent, 9),
        "save": lambda: agent.save(path),
        "evaluate": lambda: leadline.evaluate(path, "cartpole"),
        "make": explorer,
    }

    def child():
        with pytest.raises(leadline.InputError, match="spawn"):
            uses[use]()

    (process := multiprocessing.get_context("fork").Process(target=child)).start()
    process.join(20)
    process.kill()
    assert process.exitcode == 0


@pytest.mark.parametrize("name", ["planned_steps", "seed"])
@pytest.mark.parametrize("value", [float("nan"), float("inf"), 2.5, "9", -1])
def test_a_number_that_is_not_whole_is_refused_by_name(name, value):
    with pytest.raises(leadline.InputError, match=f"{name}=.*whole number"):
        explorer(**{name: value})


def test_a_huge_reward_is_called_too_large():
    with pytest.raises(leadline.InputError, match="too large"):
        explorer(planned_steps=1e4).observe(0, 0, 1e31, 1, False)


def test_a_transition_that_waits_for_its_mask_is_saved_and_never_guessed(tmp_path):
    agent, mask = explorer(), np.array([True, False])
    agent.observe(0, agent.act(0, allowed=mask), 1.0, 1, False)
    agent.save(tmp_path / "a.npz")
    again = leadline.Explorer.load(tmp_path / "a.npz")
    again.act(1, allowed=~mask)
    again.save(tmp_path / "a.npz")

    stored = np.load(tmp_path / "a.npz")["learner/replay/items/next_allowed"]
    assert again.steps == 1 and stored[0].tolist() == [False, True]
    with pytest.raises(leadline.InputError, match="next_allowed"):
        again.observe(1, 1, 0.0, 2, False, truncated=True)
    with pytest.raises(leadline.InputError, match="next_allowed"):
        agent.act(2, allowed=mask)
