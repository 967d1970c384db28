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
