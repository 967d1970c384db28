"""Which runs are kept apart although their code is the same."""

import gymnasium
import pytest
from support import TINY, setup_for
from typer.testing import CliRunner

import leadline
from leadline.cli.app import app
from leadline.store.folder import Store
from leadline.store.schema import to_row
from leadline.studies.revisions import Revisions


class Hall(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, config):
        self._end, self._pay = config["size"] - 1, config["prize"]
        self.walls = [0] * self._end


def ask(store, setup, fresh=False):
    """Places a setup as a study of its own would, and leaves its run in the store as asked for."""
    placed = Revisions(Store(store), fresh).place(setup)
    Store(store).expect([to_row(placed.config, 0)])
    return placed


def hall(size, prize):
    env = Hall({"size": size, "prize": prize})
    return setup_for("dqn", env, settings={"env.hardness": size})


def test_labelled_instances_are_one_task_only_if_their_hardness_alone_differs(tmp_path):
    cells = [(3, 1), (3, 2), (5, 2), (5, 1), (7, 1), (7, 2)]

    placed = {cell: ask(tmp_path, hall(*cell)) for cell in cells}

    tasks = [{placed[n, prize].config.env_checksum for n in (3, 5, 7)} for prize in (1, 2)]
    assert list(map(len, tasks)) == [1, 1] and tasks[0] != tasks[1]
    assert len({setup.config.id for setup in placed.values()}) == 6
    assert all(ask(tmp_path, hall(*cell)).config == placed[cell].config for cell in cells)


def test_what_is_assumed_to_follow_from_the_hardness_is_named(tmp_path):
    ask(tmp_path, hall(3, 1))

    assert ask(tmp_path, hall(5, 2)).notes[0].endswith("env.hardness: _end, _pay, walls.")


def test_fresh_replaces_only_what_it_asks_for_and_new_cells_join_it(tmp_path):
    def sea(size, agent="dqn"):
        return setup_for(agent, "deep-sea", settings={"env.size": size})

    old = [ask(tmp_path, sea(size)).config for size in (3, 4)]
    new = ask(tmp_path, sea(3), fresh=True).config

    assert [config.checksum for config in old] == ["", ""]
    assert new.id != old[0].id and (new.env_checksum, new.agent_checksum) == ("", "r1")
    assert [ask(tmp_path, sea(size)).config for size in (3, 4)] == [new, old[1]]
    assert ask(tmp_path, sea(5)).config.agent_checksum == "r1"
    assert ask(tmp_path, sea(3, "prior-dqn")).config.checksum == ""


@pytest.mark.slow
def test_an_interrupted_fresh_search_goes_on_without_its_old_runs(tmp_path):
    study = {"agent": "prior-dqn", "env": "deep-sea", "preset": "scaling-study", "episodes": 200}
    study["set"] = {"agent.replay_capacity": TINY["agent.replay_capacity"]}
    short, whole = (
        study | {"frontier": {"ensemble_sizes": [3], "hardness": n}} for n in ([2], [2, 3])
    )
    leadline.sweep(whole, out=tmp_path)
    leadline.sweep(short, out=tmp_path, fresh=True)

    results = leadline.sweep(whole, out=tmp_path)

    assert (results.runs, results.reused, len(leadline.load(tmp_path))) == (2, 1, 4)
    assert set(results.table()["agent_checksum"]) == {"r1"}


@pytest.mark.parametrize("command", ["run", "sweep", "reproduce"])
def test_the_flag_reaches_the_function(command, monkeypatch):
    def spy(*arguments, fresh, **more):
        raise SystemExit(7 if fresh else 8)

    monkeypatch.setattr(leadline, command, spy, raising=False)
    words = [command, *["x"] * (2 if command == "run" else 1)]

    assert [CliRunner().invoke(app, words + flag).exit_code for flag in (["--fresh"], [])] == [7, 8]


def test_after_fresh_on_ones_own_environment_other_agents_follow_it(tmp_path):
    def own(agent):
        return setup_for(agent, Hall({"size": 3, "prize": 1}))

    old = ask(tmp_path, own("prior-dqn"))
    new = ask(tmp_path, own("dqn"), fresh=True)
    follower = ask(tmp_path, own("prior-dqn"))

    assert old.config.env_checksum != follower.config.env_checksum == new.config.env_checksum
    assert "not reused: others were trained again" in follower.notes[-1]
    assert not ask(tmp_path, own("prior-dqn")).notes
