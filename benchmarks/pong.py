"""Atari's Pong as four grey frames of 84×84. Needs ale-py."""

import gymnasium
import numpy as np
from gymnasium import wrappers

_ROWS, _COLUMNS = np.arange(84) * 210 // 84, np.arange(84) * 160 // 84


def make() -> gymnasium.Env:
    env = gymnasium.make("ale_py:ALE/Pong-v5", obs_type="grayscale")
    space = gymnasium.spaces.Box(0, 255, (84, 84), np.uint8)
    shrunk = wrappers.TransformObservation(env, lambda screen: screen[_ROWS][:, _COLUMNS], space)
    return wrappers.FrameStackObservation(shrunk, 4)
