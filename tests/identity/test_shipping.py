import gc
import pickle
import weakref

import numpy as np

from leadline.core.task import Rows, Task
from leadline.identity.shipping import dumps


def test_a_workers_copy_of_the_data_is_freed_with_its_job():
    task = pickle.loads(dumps(Task(Rows(np.eye(3)), actions=2)))
    table = weakref.ref(task.observations.table)
    assert (task.actions, table().trace()) == (2, 3)

    del task
    gc.collect()

    assert table() is None
