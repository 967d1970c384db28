"""A prior's values at each transition in replay, which are worked out once since it is frozen."""

import numpy as np

from leadline.kernel.dense.linking import compiled, inlined
from leadline.kernel.dense.network import NOW, ONLINE, add_head, clear, network, present, torso
from leadline.kernel.dense.replay import copy
from leadline.kernel.dense.state import Learner
from leadline.kernel.matrix import from_row


@compiled
def catch_up(learner: Learner) -> None:
    """Values both sides of the transitions that were added since the last call."""
    priors, replay, nets, values = (
        learner.frozen,
        learner.replay,
        learner.nets,
        learner.batch.values,
    )
    capacity, end = len(replay.transitions), 2 * replay.added
    for start in range(2 * max(priors.known, replay.added - capacity), end, nets.rows):
        count = min(nets.rows, end - start)
        for i in range(count):
            present(nets, replay.observations[(start + i) // 2 % capacity, i % 2], NOW, i)
        for member in range(learner.members):
            weights = network(nets, learner.members + member, ONLINE)
            clear(values, count)
            torso(nets, weights, NOW, count)
            add_head(nets, from_row(weights, nets.head), count, values)
            for i in range(count):
                copy(priors.values[member, (start + i) // 2 % capacity, i % 2], values[i])
    priors.known = replay.added


@inlined
def recall(learner: Learner, member: int, side: int, slots: np.ndarray, to: np.ndarray) -> None:
    known = learner.frozen.values[member]
    for i in range(len(slots)):
        for a in range(to.shape[1]):
            to[i, a] = known[slots[i], side, a]
