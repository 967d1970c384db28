"""Steps per second of `dqn`'s loop on Atari's Pong, as four grey frames of 84×84. Needs ale-py."""

import time

import gymnasium
import numpy as np
from gymnasium import wrappers
from speed import REPEATS, spread

from leadline.config.requests import Request
from leadline.config.setups import Builder
from leadline.engines.jax.simulated import SimulatorTrainer
from leadline.engines.job import Run

STEPS = 200
_ROWS, _COLUMNS = np.arange(84) * 210 // 84, np.arange(84) * 160 // 84


def make() -> gymnasium.Env:
    env = gymnasium.make("ale_py:ALE/Pong-v5", obs_type="grayscale")
    space = gymnasium.spaces.Box(0, 255, (84, 84), np.uint8)
    shrunk = wrappers.TransformObservation(env, lambda screen: screen[_ROWS][:, _COLUMNS], space)
    return wrappers.FrameStackObservation(shrunk, 4)


if __name__ == "__main__":
    request = Request("dqn", make, None, {"agent.learning_starts": 0}, steps=REPEATS * STEPS)
    trainer, speeds = SimulatorTrainer([Run(Builder().build(request), 0)]), []
    trainer.begin(None)
    for start in range(0, REPEATS * STEPS, STEPS):
        began = time.perf_counter()
        trainer.play(start, start + STEPS)
        speeds.append(STEPS / (time.perf_counter() - began))
    print(spread(speeds, 0))
