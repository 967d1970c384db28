"""Agents that users drive, keep, take away and write themselves."""

import shutil
import sys
import zipfile

import gymnasium
import numpy as np
import pandas as pd
import pytest
from support import TINY, setup_for

import leadline
from leadline.envs.jax.deep_sea import DeepSea
from leadline.store import files

SPACES = gymnasium.spaces.Box(-5, 5, (2,)), gymnasium.spaces.Discrete(3, start=-1)
EAGER = {"agent.learning_starts": 10, "agent.hidden_sizes": "8", "agent.posterior_period": 50}


def drive(explorer, steps):
    actions = []
    for step in steps:
        obs = np.random.default_rng(step).normal(size=2)
        actions.append(explorer.act(obs))
        explorer.observe(obs, actions[-1], obs[0] * actions[-1], -obs, terminated=step % 7 == 0)
    return actions


@pytest.mark.slow
def test_a_saved_agent_continues_exactly_and_holds_no_pickle(tmp_path):
    whole, halted = (leadline.Explorer("bayesian-dqn", *SPACES, settings=EAGER) for _ in range(2))
    expected, first = drive(whole, range(1000)), drive(halted, range(401))
    halted.save(tmp_path / "agent.npz")

    loaded = leadline.Explorer.load(tmp_path / "agent.npz")

    assert first + drive(loaded, range(401, 1000)) == expected
    np.testing.assert_array_equal(loaded.q_values([1, 0]), whole.q_values([1, 0]))
    assert (loaded.act([2, 0], explore=False), loaded.act([-2, 0], explore=False)) == (1, -1)
    assert loaded.steps == 1000 and loaded.q_values([1, 0]).std.min() > 0
    with np.load(tmp_path / "agent.npz", allow_pickle=False) as arrays:
        assert all(arrays[name].dtype.kind in "biufU" for name in arrays)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda agent: agent.act([1, 2, 3]), "does not fit"),
        (lambda agent: agent.act([np.nan, 0]), "does not fit"),
        (lambda agent: agent.observe([0, 0], 2, 0.0, [0, 0], False), "not one of Discrete"),
        (lambda agent: agent.observe([0, 0], 0, np.nan, [0, 0], False), "not a finite"),
        (lambda agent: agent.observe([0, 0], 0, 0.0, None, False), "only when"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(call, message):
    explorer = leadline.Explorer("bayesian-dqn", *SPACES, settings=EAGER)

    with pytest.raises(leadline.InputError, match=message):
        call(explorer)
    assert explorer.steps == 0


def test_a_file_that_is_no_agent_is_refused(tmp_path):
    (tmp_path / "text.npz").write_text("hello")
    np.savez(tmp_path / "pickle.npz", facts=np.array([{}], object))
    zipfile.ZipFile(tmp_path / "empty.npz", "w").close()
    files.write_arrays(tmp_path / "facts.npz", {}, {"agent": "dqn"})

    for name in ("text", "pickle", "empty", "facts", "absent"):
        with pytest.raises(leadline.InputError, match=name):
            leadline.Explorer.load(tmp_path / f"{name}.npz")


@pytest.mark.slow
def test_an_agent_from_a_table_answers_new_rows_and_is_scored_on_another_file(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"spend": rng.normal(size=600) * 1e6, "plan": rng.choice(["basic", "plus"], 600)}
    )
    rows["offer"] = np.where(
        rows["plan"] == "plus", "call", np.where(rows["spend"] > 0, "mail", "none")
    )
    rows[:500].to_csv(tmp_path / "train.csv", index=False)
    rows[500:].to_csv(tmp_path / "test.csv", index=False, sep=";", decimal=",")

    results = leadline.run(
        "dqn",
        f"table:{tmp_path}/train.csv",
        settings={"env.label": "offer"},
        steps=8000,
        keep_agents=True,
        out=tmp_path,
    )
    (tmp_path / "train.csv").unlink()

    agent = leadline.Explorer.load(results.agents[0])
    assert agent.act({"spend": 2e6, "plan": "basic"}, explore=False) == "mail"
    row = {"spend": None, "plan": "plus"}
    agent.observe(row, agent.act(row), 1.0, None, terminated=True)
    assert agent.steps == 8001
    assert leadline.evaluate(results.agents[0], f"table:{tmp_path}/test.csv").score > 0.8
    assert 0 < results.table()["total_regret"][0] < 4000
    with pytest.raises(leadline.InputError, match="trained with"):
        leadline.evaluate(results.agents[0], "cartpole")


@pytest.mark.slow
def test_a_kept_agent_is_scored_on_the_map_that_it_learnt(tmp_path):
    settings = TINY | {"env.action_map": "per-seed", "env.size": 3}
    options = {
        "preset": "scaling-study",
        "settings": settings,
        "episodes": 3000,
        "seeds": 4,
        "out": tmp_path,
    }
    plain = leadline.run("prior-dqn", "deep-sea", engine="jax", **options)

    kept = leadline.run("prior-dqn", "deep-sea", engine="jax", keep_agents=True, **options)

    assert (kept.reused, len(kept.agents), len(leadline.load(tmp_path))) == (0, 4, 4)
    best = plain.table()["final_return"].idxmax()
    scored = leadline.evaluate(kept.agents[best], episodes=3)
    assert (scored.score, scored.success_rate) == (pytest.approx(0.99), 1)
    assert leadline.Explorer.load(kept.agents[best]).q_values(0).mean.max() > 0.9


def test_evaluation_finishes_where_episodes_never_end_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("leadline.envs.gymnasium.environment.FALLBACK_LIMIT", 1000)
    env = gymnasium.make("CliffWalking-v1")
    leadline.Explorer("toys:Drifter", env.observation_space, env.action_space).save(
        tmp_path / "a.npz"
    )

    # Its greedy action is always up, into the wall.
    scored = leadline.evaluate(tmp_path / "a.npz", "gymnasium:CliffWalking-v1", episodes=2)
    assert (scored.score, scored.episodes, scored.reward_per_step) == (-1000, 1, -1)
    assert "did not end by itself" in scored.notes[-1]


@pytest.mark.slow
def test_bsuite_logs_go_in_the_store(tmp_path):
    from bsuite.logging import csv_load

    leadline.run("toys:Drifter", "bsuite:deep_sea/0", episodes=20, out=tmp_path)

    (folder,) = tmp_path.glob("bsuite/*/seed-0")
    assert csv_load.load_bsuite(str(folder))[0]["episode"].max() == 20


def test_editing_ones_own_code_makes_new_runs(tmp_path):
    file, identities = tmp_path / "edited_agent.py", []
    for members in (1, 1, 1000):
        lines = ["from toys import Drifter", f"K = {members}", "class Mine(Drifter):"]
        file.write_text("\n".join([*lines, "    def init(self, key): return K"]))
        sys.modules.pop("edited_agent", None)
        identities.append(setup_for(f"{file}:Mine", "cartpole").config.id)

    assert identities[0] == identities[1] != identities[2]
    (tmp_path / "other").mkdir()
    shutil.copy(file, tmp_path / "other")
    with pytest.raises(leadline.InputError, match="same name"):
        setup_for(f"{tmp_path}/other/edited_agent.py:Mine", "cartpole")


class OldStyle(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 0.0, False, {}


def test_bad_input_found_during_a_run_is_still_one_error(tmp_path, caplog):
    with pytest.raises(leadline.InputError, match="returned 4 values"):
        leadline.run("toys:Drifter", OldStyle(), out=tmp_path)
    assert not caplog.records


def test_a_finished_run_is_stored_even_if_its_agent_cannot_be(tmp_path):
    (tmp_path / "agents").write_text("in the way")

    with pytest.raises(leadline.StoreError):
        leadline.run("toys:Drifter", "cartpole", steps=100, keep_agents=True, out=tmp_path)
    assert leadline.load(tmp_path)["status"].tolist() == ["finished"]


def test_a_sea_with_changed_rules_is_kept_from_the_kernel():
    class Shallow(DeepSea):
        size: int = 4

    class Generous(Shallow):
        def step(self, layout, state, action, key):
            state, step = super().step(layout, state, action, key)
            return state, step._replace(reward=step.reward + 5)

    assert [setup_for("dqn", sea).config.engine for sea in (Shallow, Generous)] == ["kernel", "jax"]


def test_an_agent_may_use_the_usual_names_for_other_things(tmp_path):
    class Idle(leadline.Agent):
        network: str = leadline.setting("none", "A label.")
        hidden_sizes: int = leadline.setting(3, "One width.")

        def init(self, key):
            return np.int32(0)

        def act(self, learner, actor, obs, first, clock, key):
            return None, learner, {}

        def record(self, learner, transitions, key):
            return learner

        def learn(self, learner, actors, clock, key):
            return learner, {}

        def values(self, learner, obs):
            return np.zeros(2), np.zeros(2)

    study = {"agent": Idle, "env": "deep-sea", "set": {"agent.network": "wide"}}
    assert leadline.estimate(study, out=tmp_path).to_do == 1


@pytest.mark.parametrize("preset", leadline.describe()["presets"])
def test_every_preset_can_be_described(preset):
    assert leadline.describe(preset)["values"]["elsewhere"]["agent.batch_size"] >= 32
