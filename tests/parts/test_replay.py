import collections

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import pytest

from leadline.core.transition import Transition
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


@pytest.mark.parametrize(("actors", "length"), [(1, 40), (3, 40), (1, 1), (2, 3)])
def test_images_that_are_kept_once_come_back_in_their_transitions(actors, length):
    def images(shades):
        return np.broadcast_to(np.uint8(shades)[:, None, None, None], (len(shades), 32, 32, 4))

    rng, no = np.random.default_rng(0), np.zeros(actors, bool)
    blank = Transition(jnp.zeros((32, 32, 4), jnp.uint8), 0, 0.0, None, False, False)
    replay, truth, after = Replay.of_transitions(blank, 64, actors), [], None
    for step in range(150):
        obs = rng.integers(256, size=actors) if step % length == 0 else after
        after, numbers = rng.integers(256, size=actors), len(truth) + np.arange(actors)
        truth += zip(obs, after, strict=True)
        batch = Transition(images(obs), numbers, 1.0 * no, images(after), no, no)
        replay = jax.jit(Replay.add)(replay, batch)

    seen = replay[jnp.arange(64)]

    pairs = zip(seen.obs[:, 5, 5, 0].tolist(), seen.next_obs[:, 5, 5, 0].tolist(), strict=True)
    assert list(pairs) == [truth[number] for number in seen.action.tolist()]
    newest = set(range(len(truth) - (64 if length > 16 else 32), len(truth)))
    assert newest <= set(seen.action.tolist()) and replay.frames.capacity < 1.3 * 64
