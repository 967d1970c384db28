import pickle

import jax
import numpy as np

from leadline import Transition


def test_it_unpacks_into_five_fields_and_keeps_the_others_through_every_copy():
    seen = Transition(1, 2, 3.0, 4, False, True, {"mask": 5})

    for copy in (
        seen._replace(obs=1),
        jax.tree.map(lambda leaf: leaf, seen),
        pickle.loads(pickle.dumps(seen)),
    ):
        assert list(copy) == [1, 2, 3.0, 4, False]
        assert (copy.truncated, copy.ended, copy.extras) == (True, True, {"mask": 5})


def test_one_made_from_five_fields_was_not_truncated():
    seen = Transition(*np.ones((4, 3)), np.array([True, False, True]))

    assert jax.vmap(lambda one: one.ended)(seen).tolist() == [True, False, True]
