"""Running a Gymnasium vector environment, whichever way it resets itself."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import iterate

from leadline.core.environment import Advance, Simulator, Step
from leadline.envs.gymnasium.episodes import (
    SUCCESS_KEYS,
    Rules,
    episode_seed,
    finite_reward,
    reports_success,
)
from leadline.envs.gymnasium.spaces import Codec


def autoreset_mode(env: VectorEnv) -> AutoresetMode:
    # Gymnasium writes the mode into metadata that all instances of the inner class share, so a
    # vector environment made later can overwrite it. The attribute is this one's own.
    declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))


class Vector(Simulator):
    """Drives a user's own vector environment, and leaves it open."""

    def __init__(self, env: VectorEnv, codec: Codec, rules: Rules, seed: int) -> None:
        self._env, self._codec, self._rules, self._seed = env, codec, rules, seed
        self._mode = autoreset_mode(env)
        self._resets_singly = self._mode is AutoresetMode.DISABLED or isinstance(
            env.unwrapped, SyncVectorEnv | AsyncVectorEnv
        )
        self._steps, self._totals = np.zeros(env.num_envs, int), np.zeros(env.num_envs)
        self._succeeded = np.zeros(env.num_envs, bool)
        self._resetting = np.zeros(env.num_envs, bool)

    def start(self) -> np.ndarray:
        # Gymnasium counts up from this seed, so neighbouring runs must get distant ones.
        return self._encode(self._env.reset(seed=episode_seed(self._seed))[0])

    def step(self, actions: np.ndarray) -> Advance:
        raw, rewards, terminated, truncated, info = self._env.step(
            actions.astype(np.int64) + self._codec.first_action
        )
        real = ~self._resetting
        rewards = np.array([finite_reward(reward) for reward in rewards]) * real
        terminated, truncated = np.logical_and(terminated, real), np.logical_and(truncated, real)
        ended = terminated | truncated
        obs = self._encode(raw)
        successors, reported = obs.copy(), self._reported(info)
        if self._mode is AutoresetMode.SAME_STEP and ended.any():
            for actor in np.flatnonzero(ended):
                successors[actor] = self._codec.encode(info["final_obs"][actor])
            reported = np.where(ended, self._reported(info.get("final_info", {})), reported)

        self._steps += real
        cut = (self._steps >= self._rules.limit) & ~ended
        reset = cut | (ended & (self._mode is AutoresetMode.DISABLED))
        if reset.any():
            if not self._resets_singly:
                reset, cut = np.ones_like(reset), real & ~ended
            options = {"reset_mask": reset.copy()} if self._resets_singly else None
            obs[reset] = self._encode(self._env.reset(options=options)[0])[reset]
        success = self._judge(rewards, reported & real, over=ended | cut)

        self._resetting = ended & ~reset & (self._mode is AutoresetMode.NEXT_STEP)
        first = (ended | reset | ~real) & ~self._resetting
        step = Step(
            successors, rewards.astype(np.float32), terminated, truncated | cut, success, {}
        )
        return Advance(step, real, obs, first)

    def _judge(self, rewards: np.ndarray, reported: np.ndarray, over: np.ndarray) -> np.ndarray:
        """Which actors succeed in this step. Closes the accounts of episodes that are over."""
        self._totals += rewards
        if self._rules.success_return is None:
            success = reported & ~self._succeeded
        else:
            success = over & (self._totals >= self._rules.success_return)
        self._succeeded = (self._succeeded | success) & ~over
        self._steps[over], self._totals[over] = 0, 0
        return success

    def _encode(self, batch: Any) -> np.ndarray:
        return np.array(
            [self._codec.encode(o) for o in iterate(self._env.observation_space, batch)]
        )

    def _reported(self, info: Mapping[str, Any] | list[Mapping[str, Any]]) -> np.ndarray:
        if isinstance(info, list):
            return np.array([reports_success(entry) for entry in info])
        reported = np.zeros(self._env.num_envs, bool)
        for key in SUCCESS_KEYS:
            reported |= np.asarray(info.get(key, False), bool) & info.get(f"_{key}", True)
        return reported

    def close(self) -> None:
        """The environment is the user's to close."""
