"""An exported policy acts as the agent does, and so does an explorer that is given a batch."""

import dataclasses
import sys
import zlib

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from support import leadline_command, slow_except

import leadline
from leadline.config import registry
from leadline.config.agent_file import Origin
from leadline.config.building import build_agent
from leadline.core.settings import settings_of
from leadline.engines import rounds
from leadline.envs.bandits.encoder import Encoder, NumberColumn
from leadline.envs.gymnasium import minigrid
from leadline.envs.gymnasium.spaces import Codec
from leadline.trained import saved_agents

onnxruntime = pytest.importorskip("onnxruntime")
onnx_graph = pytest.importorskip("leadline.trained.onnx_graph")

VECTOR, FOUR = Box(-3, 3, (5,)), Discrete(4)
OBSERVATIONS = {
    "vector": VECTOR,
    "discrete": Discrete(40, start=-3),
    "image": Box(0, 255, (2, 17, 17), np.uint8),
    "dict": spaces.Dict(
        at=Box(-9, 9, (2, 2), np.float64),
        dials=MultiDiscrete([3, 4], start=[1, -2]),
        more=spaces.Tuple([Discrete(3, start=1), spaces.MultiBinary(3), Box(0, 7, (2,), np.uint8)]),
    ),
    "planes": Box(0, 1, (5, 5, 2), bool),
    "grey floats": Box(0, 255, (8, 8)),
    "counts": MultiDiscrete([5, 6, 7]),
    "minigrid": minigrid.Grid({"direction": FOUR, "image": Box(0, 3, (3, 3, 3), np.uint8)}),
    "with mask": spaces.Dict(action_mask=spaces.MultiBinary(4), observation=VECTOR),
}
ACTIONS = {
    "discrete": Discrete(4, start=-1),
    "continuous": Box(-0.3, 2.1, (1,), np.float64),
    "numbered": MultiDiscrete([2, 3], start=[5, 0]),
    "dimensions": Box(-1, 2, (2, 2)),
    "uneven": MultiDiscrete([30, 7, 9]),
}
# Every agent meets each kind of network and of single choice. The two that take more meet the rest.
CASES = [
    *(
        f"{agent}/{seen}/{list(ACTIONS)[(i + j) % 3]}/{'masked' * (j == 0)}"
        for i, agent in enumerate(registry.AGENTS)
        for j, seen in enumerate(list(OBSERVATIONS)[:3])
    ),
    "dqn/dict/continuous/",
    "dqn/planes/dimensions/masked",
    "dqn/grey floats/uneven/",
    "dqn/counts/discrete/memory",
    "dqn/with mask/discrete/masked",
    "dqn/vector/discrete/scaled glu",
    "scout-dqn/vector/dimensions/memory",
    "scout-dqn/vector/discrete/loops",
    "scout-dqn/discrete/discrete/loops masked",
    "scout-dqn/minigrid/discrete/loops",
    "scout-dqn/counts/uneven/masked",
    "bootstrapped-dqn/vector/discrete/shared gelu",
]
OPTIONS = {
    "memory": {"memory": True},
    "glu": {"activation": "glu"},
    "gelu": {"activation": "gelu"},
    "shared": {"shared_trunk": True},
}


def saved(folder, name="dqn", seen=VECTOR, actions=FOUR, options="", settings=None, **origin):
    """An agent whose numbers are all drawn at random, so that no part of it does nothing."""
    rng, codec = np.random.default_rng(zlib.crc32(name.encode())), Codec.from_spaces(seen, actions)
    cls = registry.find_class(name, "agent", leadline.Agent, registry.AGENTS)
    values = {k: x for word in options.split() for k, x in OPTIONS.get(word, {}).items()}
    values |= {"replay_capacity": 512} if "replay_capacity" in settings_of(cls) else {}
    task = dataclasses.replace(codec.task, masked="masked" in options)
    agent, arrays = (
        build_agent(cls, values | (settings or {}), task),
        {"counters": np.zeros(2, int)},
    )
    for key, like in rounds.state_layout(agent).items():
        drawn = np.zeros(like.shape)
        if like.dtype == np.float32 and like.size < 10**6:
            drawn = rng.normal(size=like.shape) * (0.02 if key.endswith("bias") else 0.2)
            drawn = 1 + abs(drawn) if key.endswith(("scale", "gain", "unit")) else drawn
        if key.endswith("weight") and len(task.observations.shape) == 3:
            drawn -= drawn.mean(axis=-2, keepdims=True)  # Or mean brightness decides every action.
        arrays[key] = np.array("loops" in options if "futile" in key else drawn, like.dtype)
    if "scaled" in options:
        origin["normalisers"] = {"obs_rms": {"mean": [1, -2, 0, 1, 2], "var": [4, 1, 9, 0.1, 1]}}
    origin = Origin(0, 1000, **{"spaces": codec.to_json()} | origin)
    saved_agents.write(folder / "agent.npz", agent, arrays, origin)
    return folder / "agent.npz"


def exported(path, **opening):
    return onnxruntime.InferenceSession(leadline.export(path, path.with_suffix(".onnx"), **opening))


def named(obs, name="obs"):
    if not isinstance(obs, dict | tuple):
        return {name: obs}
    parts = obs.items() if isinstance(obs, dict) else enumerate(obs)
    return {k: x for key, part in parts for k, x in named(part, f"{name}.{key}").items()}


def stacked(rows):
    return jax.tree.map(lambda *column: np.array(column), *rows)


@pytest.mark.parametrize("case", slow_except(CASES, "scout-dqn/vector/discrete/loops"))
def test_the_file_and_a_batch_both_match_single_calls_on_2000_observations(case, tmp_path):
    name, kind, action_kind, options = case.split("/")
    seen, actions, rng = OBSERVATIONS[kind], ACTIONS[action_kind], np.random.default_rng(1)
    session = exported(path := saved(tmp_path, name, seen, actions, options))
    agent, inputs = leadline.Explorer.load(path), {x.name: x for x in session.get_inputs()}
    assert ("state" in inputs) == ("memory" in options or "loops" in options)
    assert ("allowed" in inputs) == ("masked" in options and kind != "with mask")

    # 200 episodes of 10 steps, in which observations recur.
    seen.seed(2)
    draws = (seen.sample() for _ in range(10**6))
    draws = (x for x in draws if kind != "with mask" or x["action_mask"].any())
    pools = [[next(draws) for _ in range(5)] for _ in range(200)]
    episodes = [[pool[i] for i in rng.integers(5, size=10)] for pool in pools]
    masks = np.full((200, 10), None)
    if "allowed" in inputs:
        chance = rng.random((200, 10, *inputs["allowed"].shape[1:]))
        masks = chance >= np.median(chance, axis=-1, keepdims=True)
    expected = []
    for episode, flags in zip(episodes, masks, strict=True):
        agent.reset()
        steps = zip(episode, flags, strict=True)
        expected.append([agent.act(obs, explore=False, allowed=mask) for obs, mask in steps])

    feed = {"state": np.zeros((200, inputs["state"].shape[1]))} if "state" in inputs else {}
    from_file, from_batch = [], []
    for step, batch in enumerate(map(stacked, zip(*episodes, strict=True))):
        feed |= named(batch) | ({"allowed": masks[:, step]} if "allowed" in inputs else {})
        action, *state = session.run(None, feed)
        feed.update(zip(["state"], state, strict=False))
        from_file.append(action)
        from_batch.append(agent.act(batch, explore=False, allowed=feed.get("allowed")))
    assert len(np.unique(np.reshape(expected, (2000, -1)), axis=0)) > 1
    assert action.dtype == actions.dtype and action[0] in actions
    np.testing.assert_array_equal(np.swapaxes(from_file, 0, 1), expected, strict=True)
    np.testing.assert_array_equal(np.swapaxes(from_batch, 0, 1), expected, strict=True)


@pytest.mark.slow
def test_a_default_policy_from_the_command_is_small_and_takes_only_observations(tmp_path):
    path = saved(tmp_path, "scout-dqn", spaces=None)  # As from an environment written in JAX.

    done = leadline_command("export", path, file := tmp_path / "policy.onnx")

    assert done.returncode == 0 and file.stat().st_size < 200_000
    obs = np.random.default_rng(0).normal(size=(7, 5)).astype(np.float32)
    (action,) = onnxruntime.InferenceSession(file).run(["action"], {"obs": obs})
    np.testing.assert_array_equal(action, leadline.Explorer.load(path).act(obs, explore=False))


class Tangent(eqx.Module):
    def __init__(self, shape, key): ...

    def __call__(self, x):
        return jnp.tan(x)


def test_what_onnx_cannot_express_is_refused_and_nothing_is_written(tmp_path, monkeypatch):
    def refused(message, path, **opening):
        with pytest.raises(leadline.InputError, match=message):
            exported(path, **opening)
        assert not list(tmp_path.glob("*.onnx"))

    refused("JAX's tan", saved(tmp_path, settings={"network": Tangent}), network=Tangent)
    table = Encoder((NumberColumn.of("x", np.arange(9.0)),), tuple("abcd")).to_json()
    refused("table's cells", saved(tmp_path, seen=Box(0, 1, (1,)), encoder=table))
    with pytest.raises(leadline.InputError, match=r"ends in \.onnx"):
        leadline.export(saved(tmp_path), tmp_path / "policy.csv")
    monkeypatch.setitem(onnx_graph._SAME, "max", "Min")
    refused("does not compute what the agent does", saved(tmp_path))
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    refused("onnx extra", saved(tmp_path))


FILTERS = np.random.default_rng(0).normal(size=(2, 3, 1, 4)).astype(np.float32)
FUNCTIONS = {
    "bits": lambda x: (x * np.float32([0, 1e-30, 1, 1e30] * 6)).view(jnp.uint32),
    "powers of two": lambda x: (
        (2 ** jnp.floor(9 * x)).view(jnp.uint32) * jnp.uint32(2**31 + 5) >> 3
    ),
    "convolution": lambda x: jax.lax.conv_general_dilated(
        x.reshape(1, 4, 6, 1), FILTERS, (2, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    ),
    "own entries": lambda x: jnp.take(x, (20 * x).astype(int), mode="fill", fill_value=7),
    "activations": lambda x: jnp.stack([jax.nn.elu(x), jax.nn.silu(x), jax.nn.softmax(x), x**3]),
    "logic": lambda x: jnp.where(x > 0, x > 1, x != x.min()).reshape(4, 6).all(axis=0),
}


@pytest.mark.parametrize("name", slow_except(list(FUNCTIONS), "bits"))
def test_primitives_compute_what_jax_does(name):
    function, graph = jax.vmap(FUNCTIONS[name]), onnx_graph.Graph()
    x = np.random.default_rng(1).normal(size=(50, 24)).astype(np.float32)
    expected = np.asarray(function(x + 0))
    expected = np.where(expected == 2**31, 0, expected)  # Minus zero is read as zero.

    closed = jax.make_jaxpr(function)(jax.ShapeDtypeStruct((graph.rows, 24), np.float32))
    (result,) = graph.call(closed, graph.input("x", np.float32, [24]))
    kind = onnx_graph.widened(closed.out_avals[0].dtype)
    model = graph.model({"y": (result, kind, expected.shape[1:])})
    (found,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})

    np.testing.assert_allclose(found * 1.0, expected * 1.0, rtol=0, atol=1e-5)


def test_each_row_of_a_batch_is_its_own_episode(tmp_path):
    agent = leadline.Explorer.load(saved(tmp_path, options="memory"))
    first, second = np.random.default_rng(0).normal(size=(2, 30, 5))
    afresh = agent.act(second, explore=False)
    agent.reset()
    agent.act(first, explore=False)
    recalling = agent.act(second, explore=False)

    agent.reset()
    agent.act(first, explore=False)
    agent.reset(ended := np.arange(30) % 2 == 0)
    assert (afresh != recalling)[ended].any() and (afresh != recalling)[~ended].any()
    assert (agent.act(list(second), explore=False) == np.where(ended, afresh, recalling)).all()
    assert (agent.act(second[:29], explore=False) == afresh[:29]).all()
    assert agent.act(second[:0], explore=False).shape == (0,)
    with pytest.raises(leadline.InputError, match="as many masks"):
        agent.act(second, explore=False, allowed=[[1, 1, 1, 1]])
    with pytest.raises(leadline.InputError, match="does not fit"):
        agent.act(second)


@pytest.mark.slow
def test_a_batch_may_be_a_list_of_observations_or_a_frame(tmp_path):
    seen = spaces.Tuple([Discrete(9), Discrete(9)])
    agent, rows = leadline.Explorer.load(saved(tmp_path, seen=seen)), [(1, 2), (8, 5)]
    assert list(agent.act(rows, explore=False)) == [agent.act(x, explore=False) for x in rows]

    table = Encoder((NumberColumn.of("x", np.arange(9.0)),), tuple("abcd")).to_json()
    agent = leadline.Explorer.load(saved(tmp_path, seen=Box(0, 1, (1,)), encoder=table))
    labels = agent.act(pd.DataFrame({"x": [0.0, 8.0]}), explore=False)
    assert list(labels) == [agent.act({"x": x}, explore=False) for x in (0, 8)]
