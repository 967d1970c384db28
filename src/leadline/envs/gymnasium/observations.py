"""How each kind of Gymnasium observation becomes the array that an agent sees."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from leadline.core.task import Codes, Dense, OneHot
from leadline.envs.gymnasium.minigrid import CELL_CODES, Grid, is_symbolic

_MIN_GREY_SIDE = 8
_MIN_SIDE = 3
_SHORT_VECTOR = 64


class Translation(NamedTuple):
    """`encode` returns a new array, or raises one of `MISFITS`."""

    observations: Dense | OneHot | Codes
    encode: Callable[[Any], np.ndarray]


MISFITS = (ValueError, TypeError, LookupError, OverflowError)


def translate(space: spaces.Space) -> Translation:
    if isinstance(space, spaces.Discrete):
        return _discrete(int(space.n), int(space.start))
    if isinstance(space, spaces.Box):
        return _box(space)
    if isinstance(space, Grid):
        return _grid(space)
    size = spaces.flatdim(space)
    return Translation(Dense((size,)), _flattener(space))


def _discrete(size: int, start: int) -> Translation:
    def encode(obs: Any) -> np.ndarray:
        index = operator.index(obs) - start
        if not 0 <= index < size:
            raise ValueError("it is out of range")
        return np.array(index, np.int32)

    return Translation(OneHot(size), encode)


def _grid(space: Grid) -> Translation:
    image: Any = space["image"]
    mission: Any = space.spaces.get("mission")
    symbolic, directed = is_symbolic(image), "direction" in space.spaces
    cell = (CELL_CODES[0] + 1,) if symbolic else CELL_CODES
    low, high = (image.low, image.high) if symbolic else (0, np.array(CELL_CODES) - 1)
    words = () if mission is None else tuple(mission.nvec.tolist())
    sizes = cell * math.prod(image.shape[:2]) + (4,) * directed + words

    def encode(obs: Any) -> np.ndarray:
        cells = _whole(obs["image"], image.shape, low, high)
        rest = [int(_whole(obs["direction"], (), 0, 3))] if directed else []
        rest += mission.encode(obs["mission"]) if words else []
        return np.append(cells[..., 2] + 1 if symbolic else cells, rest).astype(np.uint8)

    return Translation(Codes(sizes), encode)


def _box(space: spaces.Box) -> Translation:
    arrange = _arrangement(space)
    shape = arrange(np.empty(space.shape, bool)).shape
    if _is_bytes(space):
        top = len(stretch := _stretch(space)) - 1

        def encode(obs: Any) -> np.ndarray:
            values = arrange(_whole(obs, space.shape, 0, top))
            return values.astype(np.uint8, order="C") if top == 255 else stretch[values.astype(int)]

        return Translation(Dense(shape, "uint8"), encode)
    if _is_picture(space):
        return Translation(Dense(shape), lambda obs: arrange(_floats(space.shape, obs)) / 255)
    return Translation(Dense(shape), lambda obs: arrange(_floats(space.shape, obs)))


def traced(space: Any, obs: Any, part: bool = False) -> Any:
    """What `encode` gives, in JAX and without its checks. A `part` of a space is flattened."""
    if isinstance(space, Grid):
        cells = obs["image"][..., 2] + 1 if is_symbolic(space["image"]) else obs["image"]
        rest = [obs["direction"][None]] if "direction" in obs else []
        return jnp.concatenate([x.ravel().astype(np.uint8) for x in (cells, *rest)])
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return jnp.concatenate([traced(x, obs[key], part=True) for key, x in _parts(space)])
    if isinstance(space, spaces.Box):
        values: Any = _arrangement(space)(obs)
        if not _is_bytes(space):
            values = values.astype(float) / (255 if _is_picture(space) else 1)
        elif len(stretch := _stretch(space)) < 256:
            values = jnp.asarray(stretch)[values.astype(int)]
        return Dense(values.shape).features(values).ravel() if part else values
    if isinstance(space, spaces.MultiBinary):
        return obs.ravel().astype(float)
    if isinstance(space, spaces.Discrete) and not part:
        return obs.astype(int) - int(space.start)
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    return Codes(sizes).features((obs.astype(int) - space.start).ravel())


def rows_of(space: Any, obs: Any) -> list[Any] | None:
    """The observations in a list, or in a vector environment's batch. None if `obs` is neither."""
    if isinstance(space, spaces.Dict | spaces.Tuple) and isinstance(obs, list):
        whole = Mapping if isinstance(space, spaces.Dict) else tuple
        return obs if all(isinstance(row, whole) for row in obs) else None
    first, given = space, obs
    while isinstance(first, spaces.Dict | spaces.Tuple) and isinstance(given, Mapping | tuple):
        key, first = next(iter(_parts(first)))
        given = given[key]
    shape = np.shape(given)
    return _rows(space, obs) if shape and shape[1:] == first.shape else None


def _rows(space: Any, batch: Any) -> list[Any]:
    if isinstance(space, spaces.Dict):
        columns = (_rows(space.spaces.get(key), column) for key, column in batch.items())
        return [dict(zip(batch, row, strict=True)) for row in zip(*columns, strict=True)]
    if isinstance(space, spaces.Tuple):
        return list(zip(*map(_rows, space, batch), strict=True))
    return list(np.asarray(batch))


def _parts(space: spaces.Dict | spaces.Tuple) -> Iterable[tuple[Any, Any]]:
    return space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)


def _stretch(space: spaces.Box) -> np.ndarray:
    """Agents read a byte of 255 as 1, so a smaller range is stretched to reach it."""
    top = max(1, int(space.high.max()))
    return np.round(np.arange(top + 1) * 255 / top).astype(np.uint8)


def _is_picture(space: spaces.Box) -> bool:
    image = _arrangement(space)(np.empty(space.shape, bool)).ndim == 3
    return image and bool((space.low == 0).all() and (space.high == 255).all())


def _is_bytes(space: spaces.Box) -> bool:
    return space.dtype in (np.uint8, np.bool_)


def _arrangement(space: spaces.Box) -> Callable[[np.ndarray], np.ndarray]:
    """Puts an image's axes in the order height, width, channel, and flattens anything else."""
    shades = (space.low >= 0).all() and (space.high <= 255).all()
    match space.shape:
        case (height, width) if shades and min(height, width) >= _MIN_GREY_SIDE:
            return lambda grey: grey[:, :, None]
        case (channels, height, width) if (
            channels < min(height, width)
            and (channels <= 4 < width or height == width)
            and min(height, width) >= _MIN_SIDE
        ):
            return lambda planes: planes.transpose(1, 2, 0)
        case (height, width, _) if min(height, width) >= _MIN_SIDE:
            return lambda image: image
        case (_, height, width, _) if shades and min(height, width) >= _MIN_GREY_SIDE:
            return lambda frames: frames.transpose(1, 2, 0, 3).reshape(height, width, -1)
    return operator.methodcaller("ravel")


def _flattener(space: spaces.Space) -> Callable[[Any], np.ndarray]:
    """Gymnasium's flattening, but checked, in float32, and with pixels from 0 to 1."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = {key: _flattener(part) for key, part in _parts(space)}

        def join(obs: Any) -> np.ndarray:
            if len(obs) != len(parts):
                raise ValueError(f"it has {len(obs)} parts")
            return np.concatenate([flatten(obs[key]) for key, flatten in parts.items()])

        return join
    if isinstance(space, spaces.Box):
        encode, scale = _box(space).encode, np.float32(255 if _is_bytes(space) else 1)
        return lambda obs: encode(obs).ravel() / scale
    # What is left counts: Discrete, MultiDiscrete, or MultiBinary from 0 to 1.
    counts: Any = space.n if isinstance(space, spaces.Discrete) else getattr(space, "nvec", 2)
    low = getattr(space, "start", 0)
    high = low + counts - 1

    def flatten(obs: Any) -> np.ndarray:
        values = _whole(obs, space.shape, low, high).astype(np.int64)
        return np.asarray(spaces.flatten(space, values), np.float32)

    return flatten


def _floats(shape: tuple[int, ...], obs: Any) -> np.ndarray:
    """Bounds are not enforced: Gymnasium only warns, so working environments overstep them."""
    values = np.array(obs, np.float32)
    if values.shape != shape:
        raise ValueError(f"its shape is {values.shape}")
    # For a few values, Python's sum is several times faster than anything of NumPy's.
    short = values.size <= _SHORT_VECTOR
    if not (math.isfinite(sum(values.ravel().tolist())) if short else np.isfinite(values).all()):
        raise ValueError("it is not finite in float32")
    return values


def _whole(obs: Any, shape: tuple[int, ...] | None, low: Any, high: Any) -> np.ndarray:
    values = np.asarray(obs)
    if values.shape != shape:
        raise ValueError(f"its shape is {values.shape}")
    if values.dtype.kind not in "biu" and (values != np.floor(values)).any():
        raise ValueError("it is not whole")
    if ((values < low) | (values > high)).any():
        raise ValueError("it is out of range")
    return values
