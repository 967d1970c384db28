import gc
import importlib
import pickle
import weakref

import jax
import numpy as np
import pytest
from support import setup_for

from leadline.core.task import Rows, Task
from leadline.engines.job import Run
from leadline.execution.packing import work_here
from leadline.identity.shipping import Parcel


def dumps(value):
    return Parcel(value).dumps()


def test_a_workers_copy_of_the_data_is_freed_with_its_job():
    task = pickle.loads(dumps(Task(Rows(np.eye(3)), actions=2)))
    table = weakref.ref(task.observations.table)
    assert (task.actions, table().trace()) == (2, 3)

    del task
    gc.collect()

    assert table() is None


@pytest.mark.slow
def test_a_run_in_this_process_as_on_a_gpu_is_compiled_for_the_present_globals(project, wage):
    done = []
    for pay in (1.0, 2.0):
        importlib.import_module("wage").C.pay = pay
        runs = [Run(setup_for("toys:Drifter", "wage:Wage", steps=4), 0)]
        done.append(work_here(runs, 1e9, lambda _: False))

    assert [job.updates[0].outcome.score for job in done] == [1, 2] and "import helper" in done[
        1
    ].marks


TREES = """
import jax
@jax.tree_util.register_pytree_node_class
class Box:
    def __init__(self, x): self.x = x
    def tree_flatten(self): return (self.x,), None
    @classmethod
    def tree_unflatten(cls, _, leaves): return cls(*leaves)
class Crate:
    def __init__(self, x): self.x = x
jax.tree_util.register_pytree_node(Crate, lambda c: ((c.x,), None), lambda _, x: Crate(*x))
"""


@pytest.mark.parametrize("name", ["Box", "Crate"])
def test_a_tree_of_the_users_is_still_a_tree_when_it_arrives(project, name):
    project.write({"trees.py": TREES})
    pickled = dumps(getattr(importlib.import_module("trees"), name)(3))
    project.restart()

    assert jax.tree.leaves(pickle.loads(pickled)) == [3]


KINDS = """
import abc, contextlib, dataclasses, enum, functools, typing, scipy.stats
class Planet(enum.Enum):
    EARTH = 3, 4
    def __init__(self, a, b): self.both = a + b
class Pair(typing.NamedTuple):
    x: int
    y: int = 2
@dataclasses.dataclass(frozen=True, slots=True)
class Price:
    each: float = 5.0
class Row(typing.TypedDict):
    n: int
class Base(typing.Generic[typing.TypeVar("T")], abc.ABC):
    def one(self): return 1
class Child(Base[int]):
    @functools.cached_property
    def two(self): return super().one() + 1
@contextlib.contextmanager
def managed(): yield Row(n=6)["n"]
def counter():
    def count(n): return n and 1 + count(n - 1)
    return count
COUNT, KEYED = counter(), {Planet.EARTH: 8, Price(): 9}
def answers():
    with managed() as six:
        found = Planet.EARTH.both, Pair(1).y, Price().each, Child().two, six, COUNT(3)
    return *found, KEYED[Planet.EARTH], KEYED[Price()], scipy.stats.norm.cdf(0)
"""
ONLY_IN_A_FILE = """
import pydantic, sqlite3
class Model(pydantic.BaseModel):
    x: int = 1
class Store:
    db = sqlite3.connect("")
"""


@pytest.mark.parametrize("more", ["", ONLY_IN_A_FILE], ids=["by value", "from its file"])
def test_code_of_many_kinds_arrives_as_a_copy_that_does_the_same(project, more):
    project.write({"kinds.py": KINDS + more})
    kinds = importlib.import_module("kinds")

    copy = pickle.loads(dumps(kinds.answers))

    assert copy() == kinds.answers() == (7, 2, 5, 2, 6, 3, 8, 9, 0.5)
    assert copy.__globals__["Planet"] is not kinds.Planet
