import importlib
import sys

import gymnasium
import pytest


class Project:
    """A user's folder, which is the working folder and can be imported from."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        importlib.invalidate_caches()

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        self.write({name: text.replace(old, new)})

    def restart(self):
        """Forgets its modules and their IDs, as a new process would have."""
        for name, module in list(sys.modules.items()):
            if str(self.folder) in str(getattr(module, "__dict__", {}).get("__spec__")):
                del sys.modules[name]
        for name in [name for name in gymnasium.registry if name.startswith("Own")]:
            del gymnasium.registry[name]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield (project := Project(tmp_path))
    project.restart()


WAGE = """
import toys, types
from leadline import Step
C = types.SimpleNamespace(pay=1.0)
class Wage(toys.Pension):
    def step(self, layout, state, action, key):
        import helper
        return state, Step(0, C.pay * helper.PAY, terminated=True)
"""


@pytest.fixture
def wage(project):
    """`wage:Wage` pays a global of its own times one of a helper that it imports in its step."""
    project.write({"wage.py": WAGE, "helper.py": "PAY = 1"})
