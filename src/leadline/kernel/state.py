"""The arrays that the kernel works on.

States are numbered from 0, and the last one is the all-zero observation that ends an episode.
Layers are padded with zeros to whole registers. Padding gets no gradient, so it stays zero.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from leadline.kernel.activations import GLU, Layer
from leadline.kernel.adam import new_gaps
from leadline.kernel.images import new_images
from leadline.kernel.matrix import Matrix
from leadline.kernel.network import Network, Pass
from leadline.kernel.vector import LANES

Record = Any  # An element of an array of records. Compiled code reads its fields as attributes.

_CACHE_LINE, _LARGE, _HUGE_PAGE = 64, 2**17, 2**21  # In bytes.

# Unsigned indices spare Numba its check for negative ones.
INDEX = np.uint32
TRANSITION = np.dtype(
    [("state", INDEX), ("action", INDEX), ("reward", np.float32), ("successor", INDEX)]
)
ACTOR = np.dtype([("state", INDEX), ("member", INDEX), ("action", INDEX), ("earned", np.float32)])
COUNTERS = np.dtype(
    [(name, np.int64) for name in ("added", "updates", "settled", "episodes", "discovery")]
    + [("discovery_episode", np.int64)]
)
SUMS = ("return", "loss", "q_replay", "sampled_steps")
DECISION_SUMS = ("exploration", "q_chosen", "q_difference", "uncertainty")
SUMS_DTYPE = np.dtype([(name, np.float64) for name in SUMS + DECISION_SUMS])
# `reached` is the round at which it did stop. `episodes` and `updates` are the run's, by then.
CHUNK = np.dtype(
    [(name, np.int64) for name in ("stop", "diagnosed", "reached", "episodes", "updates")]
    + [("diversity", np.float64)]
)


class Settings(NamedTuple):
    activation: int
    shared_batch: bool
    fixed_head: bool
    discount: float
    learning_rate: float
    weight_decay: float
    first_learning_step: int
    update_period: int
    target_period: int
    until_discovery: bool
    phase: int  # Shifts the rounds in which actions are measured.


class Learner(NamedTuple):
    online: Network
    # [member, state]: the update up to which a first-layer row is current. Empty for images.
    touched: np.ndarray
    gaps: np.ndarray
    prior: Any  # [member, state, action]
    target: np.ndarray  # [member, state]: the best target value, and 0 for the last state.
    replay: np.ndarray
    masks: np.ndarray  # [member, slot], or empty if every member learns from everything.
    counters: np.ndarray


class EnvState(NamedTuple):
    """The simulator's side. The learner sees only the transitions that come out of it."""

    start: int
    successor: np.ndarray  # [state, action], like the next five.
    slipped: np.ndarray  # The successor when the move slips.
    reward: np.ndarray
    noise: np.ndarray  # The reward's standard deviation.
    success: np.ndarray
    visits: np.ndarray
    actors: np.ndarray
    policies: np.ndarray  # [actor, state]: the episode's actions, or empty for the live weights'.


class Chunks(NamedTuple):
    """Consecutive chunks of rounds: where each is to stop, and what happened in it."""

    rows: np.ndarray  # [chunk], of `CHUNK`.
    sums: np.ndarray  # [chunk], of `SUMS_DTYPE`.
    counts: np.ndarray  # [chunk, event]
    events: np.ndarray  # [event, state, action]
    visits: np.ndarray  # [state, action], over all chunks so far.
    probes: np.ndarray  # The distinct states at which diversity is measured.
    shares: np.ndarray  # [probe]
    values: np.ndarray  # [member, probe, action]: a buffer.


class RandomDraws(NamedTuple):
    """The outcomes of chance in some rounds. Those that a run has no use for are empty."""

    members: np.ndarray  # [round, actor]: 32 bits that pick the member for a new episode.
    batches: np.ndarray  # [update, member × sample]: 32 bits that pick a slot of replay.
    generator: np.ndarray  # See `pcg`. If there is one, it refills the only row of `batches`.
    random_actions: np.ndarray  # [round, actor]: one to take in place of the greedy one, or −1.
    slips: np.ndarray  # [round, actor]
    noise: np.ndarray  # [round, actor]: standard normal.
    masks: np.ndarray  # [round, actor, member]
    starts: np.ndarray  # [round, actor]: the state that a bandit shows.
    normals: np.ndarray  # [draw, actor, action, feature]: for weights drawn from a posterior.
    fits: np.ndarray  # [posterior update, sample]: 32 bits that pick a slot of replay.


NO_DRAWS = RandomDraws(
    members=np.zeros((0, 0), np.uint32),
    batches=np.zeros((0, 0), np.uint32),
    generator=np.zeros(0, np.uint64),
    random_actions=np.zeros((0, 0), np.int32),
    slips=np.zeros((0, 0), bool),
    noise=np.zeros((0, 0), np.float32),
    masks=np.zeros((0, 0, 0), bool),
    starts=np.zeros((0, 0), INDEX),
    normals=np.zeros((0, 0, 0, 0), np.float32),
    fits=np.zeros((0, 0), np.uint32),
)


class Scratch(NamedTuple):
    """Buffers that carry nothing from one round to the next."""

    batch: np.ndarray
    work: Pass
    last_seen: np.ndarray  # [state]: the last sample or actor that was at it.
    askers: np.ndarray
    all_states: np.ndarray
    member_values: np.ndarray  # [member, actor, action]


class Run(NamedTuple):
    settings: Settings
    learner: Learner
    scratch: Scratch
    env: EnvState


def padded(width: int) -> int:
    return -(-width // LANES) * LANES


def aligned_zeros(*shape: int, dtype: Any = np.float32) -> np.ndarray:
    """Zeros that start on a cache line, so that no register straddles two.

    A large array starts on a huge page instead, which makes scattered reads cheaper. NumPy asks
    the system for such pages when it allocates 4 MB or more.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    boundary = _CACHE_LINE if size < _LARGE else _HUGE_PAGE
    memory = np.empty(size + 2 * boundary, np.uint8)
    start = -memory.ctypes.data % boundary
    memory[start : start + size] = 0
    return memory[start : start + size].view(dtype).reshape(shape)


def new_ensemble(
    members: int, inputs: int, actions: int, widths: tuple[int, ...], activation: int
) -> Network:
    gates = 2 if activation == GLU else 1
    first, second = padded(widths[0]), padded(max(widths[1], actions))
    return Network(
        aligned_zeros(members, inputs + 1, 3 * gates * first),
        aligned_zeros(members, first + 1, 3 * gates * second),
        aligned_zeros(members, actions + 1, 3 * second),
    )


def new_learner(
    online: Network, replay_capacity: int, masked: bool, pixels: np.ndarray | None
) -> Learner:
    members, actions = len(online.first), online.head.shape[1] - 1
    states = online.first.shape[1] - 1 if pixels is None else len(pixels) + 1
    counters = np.zeros(1, COUNTERS)
    counters["discovery"] = -1
    return Learner(
        online=online,
        touched=np.zeros((members, states if pixels is None else 0), np.int32),
        gaps=new_gaps(),
        prior=aligned_zeros(members, states, actions),
        target=aligned_zeros(members, states),
        replay=aligned_zeros(replay_capacity, dtype=TRANSITION),
        masks=np.zeros((members * masked, replay_capacity), bool),
        counters=counters,
    )


def new_scratch(
    learner: Learner, batch_size: int, actors: int, pixels: np.ndarray | None
) -> Scratch:
    members, states, actions = learner.prior.shape
    first, second, head = (layer.shape[2] // 3 for layer in learner.online)
    inputs = learner.online.second.shape[1] - 1
    rows = padded(max(batch_size, actors))

    def buffer(height: int, width: int) -> Matrix:
        """Rows of a layer start on cache lines."""
        stride = width if width < LANES else -(-width // (2 * LANES)) * 2 * LANES
        return Matrix(aligned_zeros(height, stride), width)

    return Scratch(
        batch=np.zeros(batch_size, TRANSITION),
        work=Pass(
            states=np.zeros(rows + 1, INDEX),
            first=Layer(*(buffer(rows, width) for width in (first, first, inputs))),
            second=Layer(*(buffer(rows, width) for width in (second, second, head))),
            values=buffer(states, actions),
            errors=buffer(states, actions),
            upstream=buffer(rows, inputs),
            gradient=buffer(inputs, second),
            flipped=buffer(second, inputs),
            images=None if pixels is None else new_images(pixels, rows),
        ),
        last_seen=np.zeros(states, INDEX),
        askers=np.zeros(actors + 1, INDEX),
        all_states=np.arange(states, dtype=INDEX),
        member_values=aligned_zeros(members, actors, actions),
    )


def new_chunks(
    stops: list[tuple[int, bool]],
    events: np.ndarray,
    visits: np.ndarray,
    probes: np.ndarray,
    shares: np.ndarray,
    members: int,
) -> Chunks:
    """Each stop is a round, and whether diversity is measured there."""
    rows = np.array([(*stop, 0, 0, 0, 0) for stop in stops], CHUNK)
    sums, counts = np.zeros(len(rows), SUMS_DTYPE), np.zeros((len(rows), len(events)))
    values = np.zeros((members, len(probes), visits.shape[1]), np.float32)
    return Chunks(rows, sums, counts, events, visits, probes, shares, values)
