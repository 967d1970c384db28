"""The arrays that the kernel works on.

States are numbered from 0, and the last one is the all-zero observation that ends an episode.
Layers are padded with zeros to whole registers. Padding gets no gradient, so it stays zero.
"""

import math
from typing import NamedTuple

import numpy as np

from leadline.kernel.activations import GLU, Layer
from leadline.kernel.adam import new_gaps
from leadline.kernel.network import Network, Pass
from leadline.kernel.vector import LANES

# Unsigned indices spare Numba its check for negative ones.
INDEX = np.uint32
TRANSITION = np.dtype(
    [("state", INDEX), ("action", INDEX), ("reward", np.float32), ("successor", INDEX)]
)
SAMPLE = np.dtype([("state", INDEX), ("action", INDEX), ("target", np.float32)])
ACTOR = np.dtype([("state", INDEX), ("member", INDEX), ("action", INDEX), ("earned", np.float32)])
COUNTERS = np.dtype(
    [(name, np.int64) for name in ("added", "updates", "settled", "episodes", "discovery")]
    + [("discovery_episode", np.int64)]
)
SUMS = ("return", "loss", "q_replay", "sampled_steps")
DECISION_SUMS = ("exploration", "q_chosen", "q_difference", "uncertainty")
TALLY = np.dtype([(name, np.float64) for name in SUMS + DECISION_SUMS])


class Settings(NamedTuple):
    activation: int
    batch_size: int
    discount: float
    learning_rate: float
    weight_decay: float
    first_learning_step: int
    update_period: int
    target_period: int
    until_discovery: bool
    phase: int  # Shifts the rounds in which actions are judged.


class Learner(NamedTuple):
    online: Network
    touched: np.ndarray  # [member, state]: the update up to which a first-layer row is current.
    gaps: np.ndarray
    prior: np.ndarray  # [member, state, action]
    target: np.ndarray  # [member, state]: the best target value, and 0 for the last state.
    replay: np.ndarray
    counters: np.ndarray


class World(NamedTuple):
    """The simulator's side. The learner sees only the transitions that come out of it."""

    start: int
    successor: np.ndarray  # [state, action], like the next three.
    reward: np.ndarray
    success: np.ndarray
    visits: np.ndarray
    actors: np.ndarray
    tally: np.ndarray


class Scratch(NamedTuple):
    """Buffers that carry nothing from one round to the next."""

    batch: np.ndarray
    work: Pass
    row_of: np.ndarray  # [state]: its row in `work`, plus one; or zero.
    rows: np.ndarray  # [sample]: its row in `work`.
    all_states: np.ndarray
    stale: np.ndarray
    errors: np.ndarray
    gradient: Network
    flipped: np.ndarray
    opinions: np.ndarray  # [member, actor, action]


def padded(width: int) -> int:
    return -(-width // LANES) * LANES


def aligned_zeros(*shape: int) -> np.ndarray:
    """Float32 zeros that start on a cache line, so that no register straddles two."""
    memory = np.zeros(math.prod(shape) + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4
    return memory[start : start + math.prod(shape)].reshape(shape)


def new_ensemble(
    members: int, states: int, actions: int, widths: tuple[int, ...], activation: int
) -> Network:
    gates = 2 if activation == GLU else 1
    first, second = padded(widths[0]), padded(max(widths[1], actions))
    return Network(
        aligned_zeros(members, states + 1, 3 * gates * first),
        aligned_zeros(members, first + 1, 3 * gates * second),
        aligned_zeros(members, actions + 1, 3 * second),
    )


def new_learner(online: Network, replay_capacity: int) -> Learner:
    members, states, actions = (
        len(online.first),
        online.first.shape[1] - 1,
        online.head.shape[1] - 1,
    )
    counters = np.zeros(1, COUNTERS)
    counters["discovery"] = -1
    return Learner(
        online=online,
        touched=np.zeros((members, states), np.int32),
        gaps=new_gaps(),
        prior=aligned_zeros(members, states, actions),
        target=aligned_zeros(members, states),
        replay=np.zeros(replay_capacity, TRANSITION),
        counters=counters,
    )


def new_scratch(learner: Learner, batch_size: int, actors: int) -> Scratch:
    members, states, actions = learner.prior.shape
    first, second, head = (layer.shape[2] // 3 for layer in learner.online)
    inputs = learner.online.second.shape[1] - 1
    rows = padded(max(batch_size, actors))

    def layer(linear: int, output: int) -> Layer:
        return Layer(*(aligned_zeros(rows, width) for width in (linear, linear, output, output)))

    return Scratch(
        batch=np.zeros(batch_size, SAMPLE),
        work=Pass(
            np.zeros(rows + 1, INDEX),
            layer(first, inputs),
            layer(second, head),
            aligned_zeros(rows, actions),
        ),
        row_of=np.zeros(states, INDEX),
        rows=np.zeros(rows, INDEX),
        all_states=np.arange(states, dtype=INDEX),
        stale=np.zeros(states + 1, INDEX),
        errors=aligned_zeros(rows, padded(actions)),
        gradient=Network(
            aligned_zeros(1, first),
            aligned_zeros(inputs + 1, second),
            aligned_zeros(padded(actions + 1), head),
        ),
        flipped=aligned_zeros(second, inputs),
        opinions=aligned_zeros(members, actors, actions),
    )
