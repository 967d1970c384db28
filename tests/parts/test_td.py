import jax.numpy as jnp
import numpy as np
import pytest

from leadline.core.agent import Transition
from leadline.core.task import Rows, Task
from leadline.parts.td import batch_targets


@pytest.mark.parametrize("ended", [[True, True], [True, False]])
def test_a_bandits_shortcut_gives_the_same_targets(ended):
    rows = jnp.arange(2)
    batch = Transition(rows, rows, jnp.array([1.0, -1.0]), rows, jnp.array(ended))

    def targets(batch):
        return batch.reward + jnp.where(batch.terminated, 0, 5.0)

    found = batch_targets(Task(Rows(jnp.zeros((2, 3))), 2), batch, targets)

    np.testing.assert_array_equal(found, [1, -1 if ended[1] else 4])
