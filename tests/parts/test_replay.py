import collections

import jax.numpy as jnp
import jax.random as jr
import numpy as np
import pytest

from leadline.engines.trees import flatten, unflatten
from leadline.parts.replay import Replay


@pytest.mark.parametrize(("count", "size"), [(4, 4), (5, 5), (6, 5)])
def test_wrapping_around_samples_only_the_newest_items(count, size):
    replay = Replay.empty(jnp.int32(0), capacity=5)
    for item in range(1, count + 1):
        replay = replay.add(jnp.array([item]))
    loaded = unflatten(replay, flatten(replay))
    replay = Replay(jnp.asarray(loaded.items), jnp.asarray(loaded.added))

    assert replay.size == size
    assert set(replay.sample(jr.key(0), 500).tolist()) == set(range(count - size + 1, count + 1))


@pytest.mark.parametrize("seed", range(3))
def test_batches_behave_like_a_bounded_queue(seed):
    rng = np.random.default_rng(seed)
    replay, queue = Replay.empty(jnp.zeros(()), capacity=7), collections.deque(maxlen=7)
    for _ in range(12):
        batch = rng.random(rng.choice([1, 3, 7])).astype("f4")
        replay = replay.add(jnp.asarray(batch))
        queue.extend(batch)
        assert sorted(replay.items[: replay.size].tolist()) == sorted(queue)
