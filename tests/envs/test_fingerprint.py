import os
import subprocess
import sys

import numpy as np
import pytest

from leadline.envs.fingerprint import class_text, fingerprint

SCRIPT = """
import equinox as eqx, jax, leadline
from leadline.envs.fingerprint import class_text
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


def text_of(script):
    scope = {"__name__": "__main__"}
    exec(script, scope)
    return class_text(scope["Mine"])


@pytest.mark.parametrize(
    ("old", "new"), [*((str(n), "99") for n in range(11, 24)), ("relu", "elu")]
)
def test_an_agents_text_follows_everything_that_it_uses(old, new):
    assert text_of(SCRIPT) == text_of(SCRIPT) != text_of(SCRIPT.replace(old, new))


def test_an_agents_text_ignores_the_process_and_the_rest_of_its_script(tmp_path):
    def printed(script, seed):
        (tmp_path / "study.py").write_text(script + "print(class_text(Mine))")
        env = os.environ | {"PYTHONHASHSEED": seed}
        return subprocess.check_output([sys.executable, tmp_path / "study.py"], env=env)

    assert printed(SCRIPT, "1") == printed(f"width = 3\n\n{SCRIPT}seeds = 5\n", "2")


LOG = []


class Diary:
    shared = []  # noqa: RUF012

    def __init__(self, config):
        self._n, self._table = config["n"], np.full(2, config.get("pay", 0))
        self.history, self._visits, self.by_action = [], np.zeros(2), {0: []}
        self.deck, self._aliased, self._last = list(range(20)), set(), None

    def step(self, action):
        self.history.append(action)
        self._visits[action] += self._table[action] + 1
        self.by_action[action].append(self._n)
        np.random.default_rng(0).shuffle(self.deck)
        seen = self._aliased
        seen.add(action)
        self.shared.append(action)
        LOG.append(action)
        self._last = action


def test_private_parameters_count():
    configs = [{"n": 1}, {"n": 9}, {"n": 1, "pay": 2}]
    assert len({fingerprint(Diary(config)) for config in configs}) == 3


def test_containers_that_play_mutates_do_not_count():
    diary = Diary({"n": 1})
    before = fingerprint(diary)
    diary.step(0)
    assert fingerprint(diary) == before
