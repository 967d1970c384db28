"""What changes a checksum and what does not. Nothing here trains."""

import importlib
import os
import subprocess
import sys

import pytest
from support import setup_for

from leadline.identity import hashing
from leadline.identity.known import Known

SCRIPT = """
import equinox as eqx, jax, leadline
RATE = 0.11
KEY = jax.random.key(12)
ACTIVATION = jax.nn.relu
def innermost(x): return x + 13
def inner(x): return innermost(x) if x else inner(1)
@jax.jit
def helper(x, *, shift=14): return inner(x) + shift
class Net(eqx.Module):
    def __call__(self, x): return 15 * x
class Base(leadline.Agent):
    def record(self, learner, transitions, key): return 16
class Mine(Base):
    GOAL = 17
    _FLOOR = 18
    width: int = eqx.field(static=True, default=19)
    def __post_init__(self): self.width += 20
    @property
    def members(self): return 21
    @staticmethod
    def pay(): return 22
    def init(self, key): return Net(), KEY, self.width
    def act(self, *given): return ACTIVATION(RATE * helper(23))
"""


def checksum_of(script):
    scope = {"__name__": "__main__"}
    exec(script, scope)
    return Known.of(scope["Mine"]).checksum


@pytest.mark.parametrize(
    ("old", "new"), [*((str(n), "99") for n in range(11, 24)), ("relu", "elu")]
)
def test_code_with_no_file_is_known_by_everything_that_it_uses(old, new):
    assert checksum_of(SCRIPT) == checksum_of(SCRIPT) != checksum_of(SCRIPT.replace(old, new))


def test_code_with_no_file_ignores_the_rest_of_its_notebook():
    assert checksum_of(SCRIPT) == checksum_of(f"width = 3\n\n{SCRIPT}seeds = 5\n")


WORLD = """
import dataclasses, enum, functools, logging, pathlib, random, threading, types
from numpy.random import rand
import numpy as np, helper, toys
from deep.inner import bonus
class Mode(enum.Enum): A = 1; B = 2
@dataclasses.dataclass
class Config:
    pay: float = 1.0
    names: set = dataclasses.field(default_factory=lambda: {"a", "b", "c", Mode.A, Mode.B})
CONFIG, SPACE, TABLE = Config(), types.SimpleNamespace(pay=1), np.ones(3)
DATA, LOCK, LOG = pathlib.Path(__file__).with_name("pay.txt"), threading.Lock(), logging.getLogger()
@functools.cache
def cached(): return 1
class World(toys.Pension):
    version = 1
    rewards: str = ""
    def step(self, *given):
        return CONFIG, SPACE, TABLE, DATA, LOCK, LOG, cached(), helper.f(), bonus(), rand, random
class Learner(toys.Drifter):
    def learn(self, *given): return 1
"""
FILES = {
    "world.py": WORLD,
    "helper.py": "PAY = 1\ndef f(): return PAY",
    "deep/__init__.py": "",
    "deep/inner.py": "from .last import EXTRA\ndef bonus(): return EXTRA",
    "deep/last.py": "EXTRA = 1",
    "learner.py": "import toys\nclass Learner(toys.Drifter):\n    GREED = 1",
    "pay.txt": "1",
    "maps/a/first.txt": "1",
    "unrelated.py": "X = 1",
}


def config(agent="learner:Learner", **settings):
    settings = {"env.rewards": "maps"} | settings
    return setup_for(agent, "world:World", settings=settings, steps=10).config


@pytest.mark.parametrize(
    ("file", "old", "new", "changes"),
    [
        ("world.py", "Namespace(pay=1)", "Namespace(pay=2)", "env"),
        ("world.py", "class World", "# A comment\nclass World", ""),
        ("helper.py", "PAY = 1", "PAY = 2", "env"),
        ("deep/last.py", "1", "2", "env"),
        ("maps/a/first.txt", "1", "2", "env"),
        ("learner.py", "1", "2", "agent"),
        ("unrelated.py", "1", "2", ""),
    ],
)
def test_an_edit_changes_the_checksum_of_whatever_uses_it(project, file, old, new, changes):
    project.write(FILES)
    before = config()
    project.edit(file, old, new)
    project.restart()

    after = config()

    assert (after.id != before.id) == bool(changes)
    assert (after.env_checksum != before.env_checksum) == (changes == "env")
    assert (after.agent_checksum != before.agent_checksum) == (changes == "agent")


@pytest.mark.parametrize(
    "change",
    [
        *("CONFIG.pay = 2", "CONFIG.names.add('d')", "SPACE.pay = 2", "TABLE[1] = 2"),
        *("helper.PAY = 2", "World.version = 2", "bonus = lambda: 2"),
    ],
)
def test_a_change_in_memory_changes_the_checksum(project, change):
    project.write(FILES)
    before, world = config(), importlib.import_module("world")
    world.cached(), world.rand(), world.random.random()
    assert config() == before

    exec(change, vars(world))

    assert config().env_checksum != before.env_checksum


def test_settings_and_agents_leave_the_environments_checksum_alone(project):
    project.write(FILES)
    configs = [config(), config("dqn"), config(**{"env.wage": 2, "agent.bias": 0.1})]

    assert len({c.env_checksum for c in configs}) == 1
    assert configs[0].agent_checksum == configs[2].agent_checksum != configs[1].agent_checksum == ""


def test_an_edit_after_the_import_is_reported_and_leaves_the_checksum_alone(project):
    project.write(FILES)
    before = config("dqn")
    project.edit("helper.py", "PAY = 1", "PAY = 2")

    setup = setup_for("dqn", "world:World", settings={"env.rewards": "maps"}, steps=10)

    assert setup.config == before and "helper.py has changed" in setup.notes[0]
    importlib.reload(sys.modules["helper"])
    assert config("dqn") != before


def test_an_installed_class_is_known_by_its_distributions_version(monkeypatch):
    from gymnasium.envs.classic_control import CartPoleEnv

    before = Known.of(CartPoleEnv)
    monkeypatch.setattr(hashing, "library_version", lambda package: "99")

    assert not before.is_users and Known.of(CartPoleEnv).checksum != before.checksum


@pytest.mark.slow
def test_a_checksum_is_the_same_in_another_process_and_folder(project):
    project.write(FILES)
    program = "import support; print(support.setup_for('learner:Learner', 'world:World').config.id)"
    path = os.pathsep.join(sys.path)

    printed = {
        subprocess.check_output(
            [sys.executable, "-c", program],
            env=os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": path},
            cwd=folder,
            text=True,
        ).strip()
        for seed, folder in [("1", "."), ("2", "maps")]
    }

    assert printed == {setup_for("learner:Learner", "world:World").config.id}
