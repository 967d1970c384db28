"""The environments of `any_task.py` that no library has: disguised ones, and small traps."""

from typing import Any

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


class Inventory(gymnasium.Env):
    """Lost sales with a lead time of 2 (Zipkin, 2008). It never ends, and its best cost is 4.40."""

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, np.inf, (2,), np.float32)
        self.action_space = spaces.Discrete(11)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._stock, self._ordered = 5, 5
        return np.float32([self._stock, self._ordered]), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        left = self._stock - int(self.np_random.poisson(5))
        self._stock, self._ordered = max(left, 0) + self._ordered, action
        cost = left if left > 0 else -4 * left
        return np.float32([self._stock, self._ordered]), -float(cost), False, False, {}


def blind_cartpole() -> gymnasium.Env:
    env = gymnasium.make("CartPole-v1")
    return wrappers.TransformObservation(env, lambda obs: obs[::2], _unbounded(2))


class Arms(gymnasium.Env):
    """Arms behind a constant observation. At this `risk`, the last loses 1,000."""

    def __init__(self, pays: tuple[float, ...] = (0.7, 0.6, 0.8, 1.0), risk: float = 0.0) -> None:
        self.observation_space, self.action_space = _unbounded(1), spaces.Discrete(len(pays))
        self._pays, self._risk = pays, risk

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        lost = action == len(self._pays) - 1 and self.np_random.random() < self._risk
        return np.ones(1, np.float32), -1000.0 if lost else self._pays[action], True, False, {}


class Signs(gymnasium.Env):
    """Pays for naming the sign of its first feature. Step 600 may hold a bad reading of -9999."""

    def __init__(self, prize: float = 1.0, bad: str = "") -> None:
        self.observation_space, self.action_space = _unbounded(2), spaces.Discrete(2)
        self._prize, self._bad, self._steps = prize, bad, 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._obs = self.np_random.standard_normal(2, np.float32)
        if (self._steps, self._bad) == (600, "observation"):
            self._obs[0] = -9999
        return self._obs.copy(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self._steps += 1
        reward = self._prize * (action == (self._obs[0] > 0))
        bad = (self._steps, self._bad) == (600, "reward")
        return self._obs.copy(), -9999.0 if bad else float(reward), True, False, {}


class _Control(gymnasium.Env):
    """One of envpool's native copies of a dm_control task, with no action repeat."""

    def __init__(self, task: str) -> None:
        import envpool

        self._make = lambda seed: envpool.make_gymnasium(task, num_envs=1, seed=seed)
        self._pool = self._make(0)
        self.observation_space = _unbounded(len(self._flat(self._pool.reset()[0])))
        self.action_space = spaces.Box(-1, 1, self._pool.action_space.shape)

    @staticmethod
    def _flat(obs: dict) -> np.ndarray:
        return np.concatenate([obs[key].ravel() for key in sorted(obs)], dtype=np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        if seed is not None:
            self._pool = self._make(seed % 2**30)
        return self._flat(self._pool.reset()[0]), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        obs, reward, terminated, truncated, _ = self._pool.step(action[None].astype(float))
        return self._flat(obs), reward.item(), False, (terminated | truncated).item(), {}


def control(task: str) -> gymnasium.Env:
    return wrappers.TimeLimit(_Control(task), 1000)
