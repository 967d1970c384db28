"""An agent's settings as the dense kernel's empty arrays."""

import math
from typing import Any

import numpy as np

from leadline.agents.bayesian_dqn import BayesianDQN
from leadline.agents.ensembles import BootstrappedDQN, PriorDQN
from leadline.agents.scout_dqn import ScoutDQN
from leadline.core.task import Codes, OneHot, Rows
from leadline.kernel import activations
from leadline.kernel.dense import state
from leadline.kernel.dense.network import BLOCK, GRADIENT, LAYER, Networks
from leadline.kernel.linalg import TILE_ROWS
from leadline.kernel.matrix import Matrix
from leadline.kernel.state import aligned_zeros
from leadline.parts import novelty

_MOST_PRIOR_VALUES = 2**25  # 128 MB.


def _floats(*shape: int) -> np.ndarray:
    return np.zeros(shape, np.float32)


def _integers(*shape: int) -> np.ndarray:
    return np.zeros(shape, np.int32)


def _matrix(rows: int) -> Matrix:
    return Matrix(aligned_zeros(rows, BLOCK))


def _pieces(count: int, size: int = BLOCK) -> int:
    return -(-count // size)


def as_features(values: np.ndarray) -> np.ndarray:
    """Bytes are pixels, and run from 0 to 1."""
    return values.astype(np.float32) / np.float32(255 if values.dtype == np.uint8 else 1)


def kind_of(agent: Any) -> int:
    kinds = {BootstrappedDQN: state.ENSEMBLE, BayesianDQN: state.BAYESIAN, ScoutDQN: state.SCOUT}
    return next((kind for cls, kind in kinds.items() if isinstance(agent, cls)), state.DQN)


def _new_networks(agent: Any) -> Networks:
    observations, actions = agent.task.observations, agent.task.actions
    features = math.prod(observations.shape)
    layers, start, place = np.zeros(len(agent.hidden_sizes), LAYER), 0, 0
    for index, units in enumerate(agent.hidden_sizes):
        inputs = agent.hidden_sizes[index - 1] if index else features
        # A transpose reads whole blocks of the later layers.
        stride = (BLOCK * _pieces(inputs) if index else TILE_ROWS * _pieces(inputs, TILE_ROWS)) + 3
        layers[index] = start, stride, inputs, units, place
        start, place = start + _pieces(units) * stride, place + _pieces(units)
    head_rows = _pieces(agent.hidden_sizes[-1]) * actions + _pieces(actions)
    size, copies = start + head_rows, agent.members * (1 + isinstance(agent, PriorDQN))
    sampled_rows = agent.actors * head_rows * isinstance(agent, BayesianDQN)
    lanes = _matrix(place)
    for layer in layers:
        lanes.array[layer["place"] :].reshape(-1)[: layer["units"]] = 1
    offsets = (
        observations.offsets
        if isinstance(observations, Codes)
        else _integers(isinstance(observations, OneHot) * 1)
    )
    dense, rows = (
        0 if len(offsets) else features,
        TILE_ROWS * _pieces(max(agent.batch_size, agent.actors), TILE_ROWS),
    )
    return Networks(
        weights=Matrix(aligned_zeros(copies * size + sampled_rows, GRADIENT + BLOCK), BLOCK),
        size=size,
        layers=layers,
        head=start,
        actions=actions,
        activation=activations.CODES[agent.activation],
        layer_norm=agent.layer_norm,
        table=as_features(np.ascontiguousarray(observations.table))
        if isinstance(observations, Rows)
        else _floats(0, 0),
        offsets=offsets,
        standardised=agent.scales_observations,
        shift=_floats(dense),
        scale=np.ones(dense, np.float32),
        rows=rows,
        inputs=_matrix(2 * _pieces(dense) * rows),
        active=_integers(2, rows, len(offsets)),
        lanes=lanes,
        **{
            name: _matrix(place * rows)
            for name in ("linear", "normalised", "slope", "output", "delta")
        },
        inverse_std=_floats(len(layers), rows),
        spare=_matrix(rows),
        flipped=_matrix(BLOCK),
    )


def _new_novelty(agent: Any) -> state.Novelty:
    observations, actions, scout = (
        agent.task.observations,
        agent.task.actions,
        isinstance(agent, ScoutDQN),
    )
    hashed, features = scout and not isinstance(observations, OneHot), math.prod(observations.shape)
    cells = scout and agent.members > 1
    states = novelty.BUCKETS * novelty.WAYS + 1 if hashed else scout * (features + 2)
    return state.Novelty(
        tags=np.zeros((novelty.BUCKETS * hashed, novelty.WAYS), np.uint32),
        tries=_integers(states, actions),
        explored=_floats(states, actions),
        states=_integers(agent.replay_capacity * scout, 2),
        directions=_floats(features * cells, BLOCK),
        phases=_floats(BLOCK),
        projection=_matrix(features * cells),
        centre=_floats(features * cells),
        offset=_floats(BLOCK),
        counts=_integers(novelty.TABLES, novelty.CELLS * cells),
        cells=_integers(agent.replay_capacity * cells, novelty.TABLES),
        next_rebuild=min(agent.first_learning_step, agent.replay_capacity),
        moments=np.zeros((2, BLOCK)),
        earned=_floats(agent.actors),
        free=False,
        paid=False,
        **{
            name: getattr(agent, name, 1)
            for name in ("appetite", "search_boost", "exploration_fraction", "novelty_table")
        },
    )


def _new_regression(agent: Any) -> state.Regression:
    bayesian, actions = isinstance(agent, BayesianDQN), agent.task.actions
    n = agent.hidden_sizes[-1] * bayesian
    names: tuple[str, ...] = ("prior_std", "noise_std", "forgetting", "settling")
    names += ("posterior_period", "posterior_batch", "sample_period")
    return state.Regression(
        **{name: getattr(agent, name, 1) for name in names},
        evidence=np.zeros((actions, n + 1, n + 1)),
        roots=np.tile(np.eye(n, dtype=np.float32), (actions, 1)),
        mean=_floats(actions, n),
        sampled=_floats(agent.actors * actions, n),
        slots=np.zeros(getattr(agent, "posterior_batch", 0), np.int64),
        normals=_floats(agent.actors, actions, n),
        features=np.zeros(n),
        elimination=np.zeros((n, 2 * n + 1)),
    )


def _new_priors(agent: Any) -> state.Priors:
    shape = agent.members, agent.replay_capacity, 2, agent.task.actions
    # Standardising changes what a prior is shown.
    kept = isinstance(agent, PriorDQN) and not agent.scales_observations
    kept = kept and math.prod(shape) <= _MOST_PRIOR_VALUES
    return state.Priors(values=_floats(shape[0] * kept, *shape[1:]), known=0, synced=False)


def _trained_rows(agent: Any, nets: Networks, lazy_rows: int) -> np.ndarray:
    """Those of one network that every gradient step trains."""
    rows = np.arange(nets.head if isinstance(agent, BayesianDQN) else nets.size)
    first = nets.layers[0]
    in_first = rows < _pieces(first["units"]) * first["stride"]
    return rows[~in_first | (rows % first["stride"] >= lazy_rows)]


def new_learner(agent: Any) -> state.Learner:
    nets, kind, observations = _new_networks(agent), kind_of(agent), agent.task.observations
    actors, actions, capacity, batch = (
        agent.actors,
        agent.task.actions,
        agent.replay_capacity,
        agent.batch_size,
    )
    entries = 1 if isinstance(observations, Rows) else len(nets.offsets) or len(nets.shift)
    scout = kind == state.SCOUT
    lazy_rows = observations.size if scout and isinstance(observations, OneHot) else 0
    trained = _trained_rows(agent, nets, lazy_rows)
    epsilon = getattr(agent, "epsilon", 0.0) if scout else 0.0
    copied: tuple[str, ...] = (
        "members",
        "discount",
        "n_step",
        "final_rate_share",
        "weight_decay",
        "max_gradient_norm",
    )
    copied += ("target_rate", "first_learning_step", "update_period", "target_period")
    return state.Learner(
        kind=kind,
        nets=nets,
        replay=state.Replay(
            added=0,
            transitions=np.zeros(capacity, state.TRANSITION),
            observations=_floats(capacity, 2, entries),
            next_allowed=np.zeros((capacity, actions), bool)
            if agent.task.masked
            else np.ones((1, actions), bool),
        ),
        scales=state.Scales(
            count=0,
            **{name: _floats(len(nets.shift)) for name in ("mean", "squares", "low", "high")},
            of_rewards=agent.normalise_rewards,
            running=_floats(actors),
            largest=0.0,
            unit=1.0,
        ),
        batch=state.Batch(
            slots=np.zeros((agent.members, batch), np.int64),
            last=np.zeros(batch, np.int64),
            actions=_integers(batch),
            **{name: _floats(batch) for name in ("rewards", "discounts", "targets", "errors")},
            **{name: _floats(nets.rows, actions) for name in ("values", "selector")},
        ),
        novelty=_new_novelty(agent),
        regression=_new_regression(agent),
        **{name: getattr(agent, name) for name in copied},
        priors=isinstance(agent, PriorDQN),
        frozen=_new_priors(agent),
        shared_batch=getattr(agent, "shared_batch", True),
        double_q=getattr(agent, "double_q", True),
        learning_rate=getattr(agent, "step_size", agent.learning_rate),
        epsilon_start=getattr(agent, "epsilon_start", epsilon),
        epsilon_end=getattr(agent, "epsilon_end", epsilon),
        epsilon_fraction=getattr(agent, "epsilon_fraction", 1.0),
        trained=np.append(trained, np.zeros(batch * _pieces(agent.hidden_sizes[0]), int)),
        always_trained=len(trained),
        listed=np.zeros(lazy_rows, np.int64),
        row_rate=getattr(agent, "row_learning_rate", 0.0),
        updates=0,
        rng=np.zeros(1, np.uint64),
        probes=_floats(getattr(agent, "diversity_probes", 0), entries),
        sums=np.zeros(1, state.SUMS),
        hypotheses=_floats(actors),
        obs=_floats(actors, entries),
        first=np.ones(actors, bool),
        allowed=np.ones((actors, actions), bool),
        actions=_integers(actors),
        seen=np.zeros(actors, state.TRANSITION),
        seen_observations=_floats(actors, 2, entries),
        seen_allowed=np.ones((actors, actions), bool),
        asked=_floats(nets.rows, entries),
        values=_floats(agent.members, nets.rows, actions),
        uncertainties=_floats(nets.rows, actions),
    )
