"""A run that is stopped at any time leaves an agent, which opens wherever a saved one does."""

import json
import re
import shutil
import signal
import subprocess
import threading
import time

import gymnasium
import numpy as np
import pandas as pd
import pytest
from support import COMMAND, TINY, setup_for, slow_except
from toys import Drifter

import leadline
from leadline.config.kept import checkpoint_facts
from leadline.config.opening import open_file
from leadline.engines.dispatch import _trainer_for
from leadline.engines.job import Run, Update
from leadline.records.outcome import Outcome
from leadline.store.folder import Store
from leadline.trained import saved_agents

SMALL = {"agent.hidden_sizes": "8", "agent.learning_starts": 20, "agent.replay_capacity": 200}
SCALED = SMALL | {"env.wrappers": "NormalizeObservation", "agent.actors": 2}
TABLE = pd.DataFrame({"x": np.arange(40.0), "y": ["low"] * 20 + ["high"] * 20})
CASES = {
    "simulator": ("dqn", "gymnasium:CartPole-v1", None, SCALED),
    "instance": ("dqn", gymnasium.make("FrozenLake-v1", map_name="8x8"), None, SMALL),
    "table": ("dqn", TABLE, None, SMALL | {"env.label": "y"}),
    "kernel": ("prior-dqn", "deep-sea", "scaling-study", TINY),
}


def interrupted(setup, folder):
    """A checkpoint that has left its store, and the agent that would be kept at that step."""
    run, store = Run(setup, 3), Store(folder)
    trainer = _trainer_for(setup)([run])
    trainer.close = lambda: None
    (update,) = trainer.work(1e9, lambda progress: progress >= 0.5).updates
    outcome = Outcome("finished", None, None, update.env_steps, 0, 0, None, None)
    saved_agents.keep(store, run, Update(1, 0, 0, {}, outcome, agent=trainer.agent_state(0)))
    type(trainer).close(trainer)
    facts = checkpoint_facts(Run(setup, 3, saved=update.saved))
    store.save_checkpoint(run.id, update.saved, as_agent=facts)
    return shutil.move(store.checkpoint_path(run.id), folder / "a.npz"), store.agent_path(run.id)


@pytest.mark.parametrize("case", slow_except(list(CASES), "simulator"))
def test_a_checkpoint_is_the_agent_of_that_step_wherever_it_lies(case, tmp_path):
    checkpoint, kept = interrupted(setup_for(*CASES[case], steps=4800), tmp_path)

    env = TABLE if case == "table" else None
    (_, ours, origin), (_, theirs, expected) = (
        saved_agents.read(path, env=env) for path in (checkpoint, kept)
    )
    np.testing.assert_equal(ours, theirs)
    assert json.dumps(vars(origin)) == json.dumps(vars(expected)) and origin.planned_steps >= 2400
    assert bool(origin.normalisers) == (case == "simulator")
    child, twin = (setup_for(*CASES[case], start_from=path) for path in (checkpoint, kept))
    assert child.config.id == twin.config.id and child.parent.lineage == twin.parent.lineage


@pytest.mark.slow
def test_a_checkpoint_from_a_frame_needs_that_frame(tmp_path):
    checkpoint, _ = interrupted(setup_for(*CASES["table"], steps=200), tmp_path)

    with pytest.raises(leadline.InputError, match="needs the environment"):
        leadline.Explorer.load(checkpoint)
    with pytest.raises(leadline.InputError, match="another table"):
        leadline.Explorer.load(checkpoint, env=TABLE.assign(x=-TABLE["x"]))


@pytest.mark.slow
@pytest.mark.usefixtures("interruptible")
def test_ctrl_c_leaves_an_agent_before_any_checkpoint_was_due_and_says_where(tmp_path):
    (tmp_path / "telling.py").write_text(
        "import pathlib, gymnasium\n"
        "class Telling(gymnasium.Wrapper):\n"
        "    def step(self, action):\n"
        "        pathlib.Path('stepped').touch()\n"
        "        return self.env.step(action)\n"
    )
    (tmp_path / "study.toml").write_text(
        'agent = "dqn"\nenv = "gymnasium:CartPole-v1"\nsteps = 100_000_000\n'
        'set.env.wrappers = "telling:Telling"\n'
    )
    process = subprocess.Popen(
        [*COMMAND, "sweep", "study.toml", "--checkpoint-seconds", "1000"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
    )
    stamps = set()
    while len(stamps) < 10 and process.poll() is None:  # Then it is training, and not probing.
        time.sleep(0.05)
        stamps |= {path.stat().st_mtime_ns for path in tmp_path.glob("stepped")}
    process.send_signal(signal.SIGINT)
    errors = process.communicate()[1]

    assert process.returncode == 1 and "Traceback" not in errors
    assert leadline.Explorer.load(tmp_path / re.search("Agent so far: (.*)", errors)[1]).steps > 0


class Robot(gymnasium.Wrapper):
    """There is only one, and its user presses Ctrl-C at its 50th step."""

    def __init__(self):
        super().__init__(gymnasium.make("CartPole-v1"))
        self.cable, self.steps = (volt for volt in ()), 0  # A generator cannot be copied.

    def step(self, action):
        self.steps += 1
        if self.steps == 50:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(1)
        return self.env.step(action)


@pytest.mark.slow
@pytest.mark.usefixtures("interruptible")
def test_a_run_that_cannot_resume_still_leaves_its_agent(tmp_path):
    with pytest.raises(KeyboardInterrupt) as interrupt:
        leadline.run(Drifter, robot := Robot(), steps=20_000, out=tmp_path)

    (path,) = tmp_path.glob("checkpoints/*")
    assert str(path) in interrupt.value.__notes__[0]
    assert 50 <= open_file(path).arrays["learner"] < 20_000
    assert leadline.run(Drifter, robot, steps=20_000, out=tmp_path).env_steps == 20_000
