"""When a Python environment's episode must end, and what counts as success in it."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from leadline.core.keys import host_stream
from leadline.errors import InputError

SUCCESS_KEYS = ("is_success", "success")


class Rules(NamedTuple):
    """Success is a return of at least `success_return`, or without one whatever `info` says."""

    limit: int
    success_return: float | None


def episode_seed(seed: int, *position: int) -> int:
    # 31 bits, since some environments pass it on to generators that take no more.
    return int(host_stream(seed, "episodes", *position).generate_state(1)[0]) >> 1


def reports_success(info: Mapping[str, Any]) -> bool:
    return any(info.get(key) for key in SUCCESS_KEYS)


def finite_reward(reward: Any) -> float:
    try:
        value = float(reward.item() if isinstance(reward, np.ndarray) else reward)
    except (TypeError, ValueError):
        value = math.nan
    if not abs(value) < 3e38:
        raise InputError(
            f"The environment gave the reward {reward!r}. It must be one number, finite in float32."
        )
    return value
