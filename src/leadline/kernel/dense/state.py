"""What the dense kernel knows of one run's agent."""

import numpy as np

from leadline.kernel.dense.network import Networks
from leadline.kernel.matrix import Mat
from leadline.kernel.struct import Struct

DQN, ENSEMBLE, BAYESIAN, SCOUT = range(4)

# A transition is `joined` if its actor's next one is written, and carries on from it.
TRANSITION = np.dtype(
    [("action", np.int32), ("reward", np.float32)]
    + [(name, np.bool_) for name in ("terminated", "truncated", "joined")],
    align=True,
)
SUMS = np.dtype(
    [
        (name, np.float64)
        for name in (
            *("updates", "loss", "q_replay", "decisions", "exploration", "q_chosen"),
            *("q_difference", "uncertainty", "random_action", "novelty"),
        )
    ]
)


class Replay(Struct):
    added: int
    transitions: np.ndarray
    observations: np.ndarray  # [slot, side, entry]
    next_allowed: np.ndarray  # [slot, action], or one slot that allows all.


class Scales(Struct):
    """See `parts.scales`."""

    count: int
    mean: np.ndarray
    squares: np.ndarray
    low: np.ndarray
    high: np.ndarray
    of_rewards: bool
    running: np.ndarray  # [actor]
    largest: float
    unit: float


class Batch(Struct):
    """Each sample's first and last slots in replay, and what its n steps add up to."""

    slots: np.ndarray  # [member, sample]
    last: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    discounts: np.ndarray
    targets: np.ndarray
    errors: np.ndarray
    values: np.ndarray  # [sample, action], like the next.
    selector: np.ndarray


class Novelty(Struct):
    """See `parts.novelty`."""

    tags: np.ndarray  # [bucket, way], or empty if observations are their own numbers.
    tries: np.ndarray  # [state, action], like the next.
    explored: np.ndarray
    states: np.ndarray  # [slot, side]
    directions: np.ndarray  # [feature, projection]
    phases: np.ndarray
    projection: Mat
    centre: np.ndarray
    offset: np.ndarray
    counts: np.ndarray  # [table, cell]
    cells: np.ndarray  # [slot, table]
    next_rebuild: int
    moments: np.ndarray  # [mean or squares, projection]
    earned: np.ndarray  # [actor]
    free: bool
    paid: bool
    appetite: float
    search_boost: float
    exploration_fraction: float
    novelty_table: bool


class Regression(Struct):
    """As `posterior.Regression`, with arrays. Sampled heads follow the network in its matrix."""

    prior_std: float
    noise_std: float
    forgetting: float
    settling: float
    posterior_period: int
    posterior_batch: int
    sample_period: int
    evidence: np.ndarray
    roots: np.ndarray
    mean: np.ndarray
    sampled: np.ndarray
    slots: np.ndarray
    normals: np.ndarray
    features: np.ndarray
    elimination: np.ndarray


class Priors(Struct):
    """See `priors`."""

    values: np.ndarray  # [member, slot, side, action], or empty if they are not kept.
    known: int  # Of the transitions ever added, so many have been valued.
    synced: bool  # Whether the target networks have the same priors.


class Learner(Struct):
    """Networks 0 to `members` − 1 are trained. With `priors`, as many frozen ones follow."""

    kind: int
    nets: Networks
    replay: Replay
    scales: Scales
    batch: Batch
    novelty: Novelty
    regression: Regression
    members: int
    priors: bool
    frozen: Priors
    shared_batch: bool
    double_q: bool
    discount: float
    n_step: int
    learning_rate: float
    final_rate_share: float
    weight_decay: float
    max_gradient_norm: float
    target_rate: float
    first_learning_step: int
    update_period: int
    target_period: int
    epsilon_start: float
    epsilon_end: float
    epsilon_fraction: float
    # The rows of a network that every step trains, then room for one-hot rows that a batch meets.
    trained: np.ndarray
    always_trained: int
    listed: np.ndarray  # [one-hot state], or empty if every row is always trained.
    row_rate: float
    updates: int
    rng: np.ndarray
    probes: np.ndarray
    sums: np.ndarray
    # What goes in and out. All but `values` have a first axis over actors.
    hypotheses: np.ndarray  # A member, or an appetite for novelty.
    obs: np.ndarray
    first: np.ndarray
    allowed: np.ndarray
    actions: np.ndarray
    seen: np.ndarray  # Transitions.
    seen_observations: np.ndarray
    seen_allowed: np.ndarray
    asked: np.ndarray  # [sample, entry]: observations to value.
    values: np.ndarray  # [member, sample, action]
    uncertainties: np.ndarray  # [sample, action]: a posterior variance, or a novelty.
