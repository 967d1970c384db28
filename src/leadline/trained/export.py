"""A greedy policy as an ONNX file, from raw observations to the environment's own actions."""

import math
import os
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
from gymnasium import spaces

from leadline.core.task import Dense
from leadline.engines import rounds
from leadline.engines.trees import unflatten
from leadline.envs.gymnasium import masks, observations
from leadline.errors import InputError
from leadline.store.files import write_atomically
from leadline.trained.explorer import Explorer, scaled
from leadline.trained.onnx_graph import Graph, widened

_EPISODES, _STEPS = 64, 8  # Of the check.
_MOST_TIES = 0.01  # Rounding may choose differently between actions of nearly equal value.
_UNEXPRESSED = "ONNX cannot read {} as Leadline does. Serve this agent with leadline.Explorer."


class _Policy:
    """An explorer's greedy policy as a graph, which has each of `outputs`, and its `values`."""

    def __init__(self, explorer: Explorer) -> None:
        self._agent, arrays, origin = explorer._as_saved()
        self._codec, self._scales, task = explorer._codec, explorer.scales, self._agent.task
        like = jax.eval_shape(lambda: rounds.new_agent_state(self._agent, np.uint32(0)))
        self._learner = jax.device_put(unflatten(like, arrays).learner)
        self.space: Any = self._codec.observation_space
        self._as_it_is = origin.spaces is None and isinstance(task.observations, Dense)
        if self._as_it_is and (dtype := np.dtype(task.observations.blank().dtype)).kind != "f":
            self.space = spaces.Box(
                0, 1 if dtype.kind == "b" else 127, self.space.shape, dtype.type
            )
        if origin.encoder:
            raise InputError(_UNEXPRESSED.format("a table's cells"))
        if self._codec.is_minigrid and "mission" in self.space.spaces:
            raise InputError(_UNEXPRESSED.format("the text of a mission"))
        choices = self._codec.choices
        self._reads_mask = self._codec.observes_masks and not choices
        self.mask_shape: tuple[int, ...] | None = None
        if (task.masked or self._codec.observes_masks) and not self._reads_mask:
            self.mask_shape = (
                tuple(choices.sizes) if choices and not choices.shape else task.mask_shape
            )
        self.graph, self.names = Graph(), _names(self.space)
        self._build()

    def _decide(self, obs: Any, allowed: Any, memory: list[Any]) -> tuple[Any, Any, Any]:
        """For one row: where its action lies in the table of all, its values, and its state."""
        agent, learner = self._agent, self._learner
        if self._reads_mask:
            ones = {key: np.ones(part.shape) for key, part in obs.items() if key in masks.KEYS}
            found = masks.mask_in(ones, None, self._codec.offered)
            allowed = next(obs[key] for key, x in ones.items() if x is found) != 0
        if "obs_rms" in self._scales:
            obs = scaled(obs, *self._scales["obs_rms"])
        shown = obs if self._as_it_is else observations.traced(self.space, obs)
        allowed = None if allowed is None else allowed.reshape(agent.task.mask_shape)
        state, chosen = rounds.greedy_step(agent, learner, memory, shown, allowed)
        width = math.prod(shape := self._codec.action_space.shape)
        places = (chosen.ravel() * width + jnp.arange(width)).reshape(shape)
        return places, rounds.action_values(agent, learner, shown)[0], state

    def _build(self) -> None:
        graph, codec, values = self.graph, self._codec, {}

        def traced(value: str, dtype: Any, shape: Any) -> Any:
            dtype = jax.dtypes.canonicalize_dtype(dtype)
            example = jax.ShapeDtypeStruct((graph.rows, *shape), dtype)
            values[id(example)] = graph.cast(value, widened(dtype))
            return example

        def given(name: str, part: Any) -> Any:
            return traced(graph.input(name, part.dtype, part.shape), part.dtype, part.shape)

        obs = jax.tree.map(given, self.names, _parts(self.space))
        allowed = self.mask_shape and given("allowed", np.zeros(self.mask_shape, bool))
        # The state is one row of float64, which holds any of JAX's numbers. Zeros begin an episode.
        fresh = jax.eval_shape(lambda: [self._agent.init_policy(self._learner), jnp.array(True)])
        leaves, structure = jax.tree.flatten(fresh)
        ends = np.cumsum([leaf.size for leaf in leaves])
        graph.input("state", float, ends[-1:])
        memory = []
        for leaf, end in zip(leaves, ends, strict=True):
            columns = graph.op("Slice", "state", [end - leaf.size], [end], [1])
            memory.append(
                traced(graph.reshape(columns, (graph.rows, *leaf.shape)), leaf.dtype, leaf.shape)
            )
        arguments = obs, allowed, jax.tree.unflatten(structure, memory)
        closed = jax.make_jaxpr(jax.vmap(self._decide))(*arguments)
        places, self.values, *state = graph.call(
            closed, *(values[id(x)] for x in jax.tree.leaves(arguments))
        )

        table = (
            codec.batch_of_actions(np.arange(codec.actions))
            if not codec.choices
            else codec.choices.table
        )
        action = graph.op("Gather", graph.constant(table.ravel()), places)
        self.outputs: dict[str, Any] = {"action": (action, table.dtype, codec.action_space.shape)}
        if "state" in graph.needed(action):
            state.append(graph.op("Expand", 1, graph.sizes([graph.rows])))
            flat = (
                graph.reshape(x, (graph.rows, leaf.size))
                for x, leaf in zip(state, leaves, strict=True)
            )
            joined = graph.op("Concat", *(graph.cast(x, float) for x in flat), axis=1)
            self.outputs["next_state"] = joined, float, ends[-1:]


def _parts(space: Any) -> Any:
    """A space as a tree, whose leaves are the spaces of single arrays."""
    if isinstance(space, spaces.Dict):
        return {key: _parts(part) for key, part in space.items()}
    return tuple(map(_parts, space)) if isinstance(space, spaces.Tuple) else space


def _names(space: spaces.Space) -> Any:
    def name(path: Any, _: Any) -> str:
        return ".".join(["obs", *(jax.tree_util.keystr((step,), simple=True) for step in path)])

    return jax.tree.map_with_path(name, _parts(space))


def _drawn(space: Any, rng: np.random.Generator) -> np.ndarray:
    """Two observations for each episode. Floats come in many sizes, since bounds may be vast."""
    if space.dtype.kind != "f":
        space.seed(int(rng.integers(2**31)))
        return np.array([space.sample() for _ in range(2 * _EPISODES)], space.dtype)
    drawn = [rng.normal(0, size, space.shape) for size in np.logspace(-2, 2.5, 2 * _EPISODES)]
    return np.clip(rng.permutation(drawn), space.low, space.high).astype(space.dtype)


def _check(policy: _Policy, explorer: Explorer) -> None:
    """Plays episodes on both. Observations recur, since a policy may remember that they do."""
    shape = explorer._agent.task.mask_shape
    model = policy.graph.model(policy.outputs | {"values": (policy.values, np.float32, shape)})
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    rng, differing = np.random.default_rng(0), 0.0
    pool = jax.tree.map(lambda part: _drawn(part, rng), _parts(policy.space))
    for key in pool.keys() & masks.KEYS if explorer._codec.observes_masks else ():
        pool[key] = _some_allowed(pool[key].shape, rng).astype(pool[key].dtype)
    feed = {
        x.name: np.zeros((_EPISODES, x.shape[1])) for x in session.get_inputs() if x.name == "state"
    }
    for step in range(_STEPS):
        rows = np.arange(_EPISODES) + _EPISODES * rng.integers(2, size=_EPISODES)
        obs = jax.tree.map(lambda x, rows=rows: x[rows], pool)
        feed |= dict(zip(*map(jax.tree.leaves, (policy.names, obs)), strict=True))
        if policy.mask_shape:
            feed["allowed"] = _some_allowed((_EPISODES, *policy.mask_shape), rng)
        action, *state, values = session.run(None, feed)
        feed.update(zip(["state"], state, strict=False))
        expected = explorer.act(obs, explore=False, allowed=feed.get("allowed"))
        differing += (action != expected).mean() / _STEPS
        if step == 0:
            wanted = [
                explorer.q_values(x).mean / explorer._reward_unit for x in explorer._rows(obs) or ()
            ]
            close = np.allclose(values, wanted, rtol=1e-3, atol=1e-3 * np.abs(wanted).mean() + 1e-6)
    if differing > _MOST_TIES or not close:
        raise InputError(
            f"The exported policy does not compute what the agent does: {differing:.0%} of its "
            "actions differ, or else its values. Nothing was written."
        )


def _some_allowed(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    draws = rng.random(shape)
    return (draws > 0.5) | (draws == draws.max(axis=-1, keepdims=True))


def write_policy(source: str | os.PathLike[str], path: Path, **opening: Any) -> None:
    policy = _Policy(explorer := Explorer.load(source, **opening))
    model = policy.graph.model(policy.outputs)
    _check(policy, explorer)
    write_atomically(path, model.SerializeToString())
