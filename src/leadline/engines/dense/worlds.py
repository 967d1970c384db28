"""A built-in environment as the dense kernel's tables or equations."""

from typing import Any

import equinox as eqx
import jax
import numpy as np

from leadline.core.environment import FiniteModel
from leadline.core.keys import host_stream, stream
from leadline.engines.dense.support import world_of
from leadline.engines.job import Setup
from leadline.kernel.dense import worlds
from leadline.kernel.dense.worlds import World

_NO_TABLES = FiniteModel(0, np.zeros((0, 0)), np.zeros((0, 0)), np.zeros((0, 0)), {})


def _world(model: FiniteModel, actors: int, **fields: Any) -> World:
    chance, shape = model.chance, np.shape(model.reward)
    metrics = np.array([*model.metrics.values()], np.float32).reshape(len(model.metrics), *shape)
    return World(
        start=int(model.start),
        slip=float(np.asarray(chance.probability)) if chance else 0.0,
        successor=np.array(model.successor, np.int32),
        slipped=np.array(chance.slipped if chance else [[]], np.int32),
        reward=np.array(model.reward, np.float32),
        noise=np.array(chance.noise if chance else [[]], np.float32),
        success=np.array(model.success, bool),
        metrics=np.ascontiguousarray(np.moveaxis(metrics, 0, 2)),
        carts=np.zeros(actors, worlds.CART),
        earned=np.zeros(actors),
        visits=np.zeros(shape[0], np.int64),
        episodes=0,
        discovery=np.zeros(2, np.int64),
        totals=np.zeros(2 + len(model.metrics)),
        **fields,
    )


def empty_world() -> World:
    """For a caller that steps the environment itself."""
    budget = {"budget_rounds": 0, "budget_episodes": 0, "until_discovery": False}
    return _world(_NO_TABLES, 0, kind=0, hardness=0, rng=np.zeros(1, np.uint64), **budget)


@eqx.filter_jit
def _finite_model(env: Any, seed: np.ndarray) -> FiniteModel:
    return env.model(env.layout(stream(seed, "layout")))


def _bandit_model(env: Any) -> FiniteModel:
    if env.labels is None:
        reward, metrics = np.asarray(env.payoffs), {}
    else:
        right = np.asarray(env.labels)[:, None] == np.arange(env.task.actions)
        reward, metrics = 2.0 * right - 1, {"accuracy": right}
    metrics["regret"] = reward.max(axis=1, keepdims=True) - reward
    return FiniteModel(0, np.zeros((0, 0)), reward, np.zeros(reward.shape, bool), metrics)


def new_world(setup: Setup, seed: int) -> tuple[World, list[str]]:
    """The world, and the names of its metrics."""
    env: Any = setup.env
    kind, budget = getattr(worlds, world_of(env) or ""), setup.config.budget
    model = _NO_TABLES
    if kind == worlds.FINITE:
        model = jax.device_get(_finite_model(env, np.asarray(setup.layout_seed(seed), np.uint32)))
    elif kind == worlds.BANDIT:
        model = _bandit_model(env)
    world = _world(
        model,
        setup.agent.actors,
        kind=kind,
        hardness=getattr(env, "hardness", 0),
        rng=host_stream(seed, "world").generate_state(1, np.uint64),
        budget_rounds=setup.rounds or 0,
        budget_episodes=budget.episodes or 0,
        until_discovery=budget.until_discovery,
    )
    return world, list(model.metrics)
