"""Other people's environments, disguised: the variants on which `any_task.py` tries scout-dqn."""

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

import leadline.envs.gymnasium_deep_sea as deep_sea


def _unbounded(features: int) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (features,), np.float32)


def _paying(factor: float) -> gymnasium.Env:
    return wrappers.TransformReward(gymnasium.make("MountainCar-v0"), lambda r: factor * r)


def large_rewards() -> gymnasium.Env:
    return _paying(1000)


def small_rewards() -> gymnasium.Env:
    return _paying(0.001)


def rescaled() -> gymnasium.Env:
    scale, shift = np.float32([1000, 0.01]), np.float32([-5000, 0.3])
    env = gymnasium.make("MountainCar-v0")
    return wrappers.TransformObservation(env, lambda obs: scale * obs + shift, _unbounded(2))


class _Noisy(gymnasium.ObservationWrapper):
    def observation(self, obs: np.ndarray) -> np.ndarray:
        return np.append(obs, self.np_random.standard_normal(4, np.float32))


def noisy() -> gymnasium.Env:
    env = _Noisy(gymnasium.make("MountainCar-v0"))
    env.observation_space = _unbounded(6)
    return env


def dense_sea() -> gymnasium.Env:
    """DeepSea 50, with each cell seen as 32 standard normals of its own."""
    env = deep_sea.GymnasiumDeepSea(size=50)
    vectors = np.random.default_rng(0).standard_normal((50 * 50 + 1, 32), np.float32)
    return wrappers.TransformObservation(env, lambda cell: vectors[cell], _unbounded(32))
