import pickle

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from leadline.core.task import OneHot
from leadline.envs.gymnasium.spaces import Codec
from leadline.errors import InputError

FLAT = [
    Discrete(5, start=-2),
    Box(-np.inf, np.inf, (3,), np.float64),
    Box(np.array([0, -5]), np.array([9, 5]), dtype=np.int64),
    Box(0, 1, ()),
    Box(-1, 1, (2, 3)),
    Box(0, 1, (4,), bool),
    MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-1, 5]]),
    MultiBinary((2, 2)),
    Tuple([Discrete(32), Discrete(11), Discrete(2)]),
    Dict([("z", Box(0, 1, (2,))), ("a", Tuple([MultiBinary(3), Discrete(2, start=7)]))]),
]


def codec_of(space):
    return Codec.from_spaces(space, Discrete(3, start=-1))


def features(codec, obs):
    seen, encoded = codec.task.observations, codec.encode(obs)
    assert (encoded.shape, encoded.dtype) == (seen.blank().shape, seen.blank().dtype)
    return np.asarray(seen.features(encoded))


@pytest.mark.parametrize("space", FLAT, ids=range(len(FLAT)))
def test_features_are_gymnasiums_flattening_even_after_saving(space):
    codec = codec_of(space)
    space.seed(0)
    for copy in (codec, Codec.from_json(codec.to_json()), pickle.loads(pickle.dumps(codec))):
        assert len({copy, codec}) == 1
        for obs in (space.sample() for _ in range(5)):
            np.testing.assert_allclose(features(copy, obs), spaces.flatten(space, obs), 1e-6)


def test_discrete_observations_are_stored_as_indices():
    assert codec_of(Discrete(16)).task.observations == OneHot(16)


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        (Box(0, 255, (9, 8, 3), np.uint8), lambda x: x / 255),
        (Box(0, 255, (3, 9, 8), np.uint8), lambda x: np.moveaxis(x, 0, -1) / 255),
        (Box(0, 255, (9, 8), np.uint8), lambda x: x[..., None] / 255),
        (Box(0, 255, (2, 9, 8, 3), np.uint8), lambda x: np.concatenate(x, axis=-1) / 255),
        (Box(0, 255, (9, 8, 1), np.float32), lambda x: x / 255),
        (Box(0, 1, (10, 10, 4), bool), lambda x: x),
        (Box(0, 5, (7, 7, 12), np.uint8), lambda x: x / 5),
        (Dict(eye=Box(0, 255, (8, 8, 3), np.uint8)), lambda x: x["eye"].ravel() / 255),
    ],
    ids=range(8),
)
def test_images_are_height_width_channel_from_zero_to_one(space, expected):
    space.seed(0)
    obs = space.sample()
    np.testing.assert_allclose(features(codec_of(space), obs), expected(obs), atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_an_observation_is_copied_from_a_buffer_that_may_be_reused(dtype):
    obs = np.ones(2, dtype)
    assert not np.shares_memory(codec_of(Box(0, 255, (2,), dtype)).encode(obs), obs)


@pytest.mark.parametrize(
    ("space", "obs", "reason"),
    [
        (Discrete(3), 3, "out of range"),
        (Discrete(3), -1, "out of range"),
        (Discrete(3), 1.5, "integer"),
        (Box(0, 1, (2,)), [1, 1, 1], r"shape is \(3,\)"),
        (Box(0, 1, (2,)), [0, np.nan], "not finite"),
        (Box(0, 1, (99,)), [np.inf] * 99, "not finite"),
        (Box(0, 1, (2,)), "ab", "convert"),
        (Box(0, 255, (2,), np.uint8), [0, 256], "out of range"),
        (Box(0, 255, (2,), np.uint8), [0.2, 0.4], "not whole"),
        (MultiDiscrete([2, 2]), [2, 0], "out of range"),
        (Tuple([Discrete(2), Discrete(2)]), (0, -1), "out of range"),
        (Tuple([Discrete(2), Discrete(2)]), (0,), "1 parts"),
        (Dict(a=Discrete(2)), {"b": 0}, "lacks 'a'"),
    ],
    ids=range(13),
)
def test_an_observation_that_does_not_fit_is_refused(space, obs, reason):
    with pytest.raises(InputError, match=reason):
        codec_of(space).encode(obs)


def test_actions_may_start_anywhere():
    codec = codec_of(Discrete(2))
    assert [codec.action(index) for index in range(3)] == [-1, 0, 1]
    assert [codec.index(np.int64(action)) for action in (-1, 0, 1)] == [0, 1, 2]
    for action in (2, 0.5, "left", None):
        with pytest.raises(InputError, match=r"not one of Discrete\(3, start=-1\)"):
            codec.index(action)


def test_unusable_spaces_are_refused_by_name():
    with pytest.raises(InputError, match=r"Box.*no bounds"):
        Codec.from_spaces(Discrete(2), Box(-1, np.inf, (1,)))
    with pytest.raises(InputError, match=r"MultiBinary.*cannot be used"):
        Codec.from_spaces(Discrete(2), MultiBinary(2))
    with pytest.raises(InputError, match="Text"):
        codec_of(Dict(mission=spaces.Text(5)))
    with pytest.raises(InputError, match="features"):
        codec_of(Discrete(2**40))
    with pytest.raises(InputError, match="damaged"):
        Codec.from_json('{"description": "[]", "actions": 2, "first_action": 0}')
