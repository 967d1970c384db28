"""Running a Gymnasium vector environment, whichever way it resets itself."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Dict
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import iterate

from leadline.core.environment import Advance, Step
from leadline.envs.gymnasium.layers import autoreset_mode, layers_of
from leadline.envs.gymnasium.masks import KEY as MASK_KEY
from leadline.envs.gymnasium.simulator import (
    SUCCESS_KEYS,
    GymnasiumSimulator,
    finite_reward,
    reports_success,
)

_READ_FROM_INFO = (*SUCCESS_KEYS, MASK_KEY, "episode", "r", "final_obs", "final_info")


class _Guard(gymnasium.Wrapper):
    """Truncates one copy from within, and keeps its last observation from the reset that follows.

    Wrappers around the vector then see nothing but its usual resets.
    """

    def __init__(self, env: gymnasium.Env, limit: float) -> None:
        super().__init__(env)
        self._limit, self._steps = limit, 0

    def reset(self, **arguments: Any) -> Any:
        self._steps = 0
        return self.env.reset(**arguments)

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._steps += 1
        truncated = truncated or self._steps >= self._limit
        obs = copy.deepcopy(obs) if terminated or truncated else obs
        return obs, reward, terminated, truncated, info


def _entry(info: Any, actor: int) -> Mapping[str, Any]:
    """What Leadline reads of one copy's info, from a list of them or a dictionary of arrays."""
    if isinstance(info, list):
        return info[actor]
    return {
        key: _entry(value, actor) if isinstance(value, Mapping) else value[actor]
        for key, value in info.items()
        if key in _READ_FROM_INFO and (f"_{key}" not in info or info[f"_{key}"][actor])
    }


class Vector(GymnasiumSimulator):
    def _first_observations(self, seeds: list[int]) -> np.ndarray:
        env = self._env = self._envs[0]
        self._mode, core = autoreset_mode(env), env.unwrapped
        self._guarded = isinstance(core, SyncVectorEnv)
        if self._guarded:
            bare = [inner.env if isinstance(inner, _Guard) else inner for inner in core.envs]
            core.envs = [_Guard(inner, self._rules.limit) for inner in bare]
        # A wrapper may refuse to reset only some copies, and a native vector would reset all.
        self._resets_singly = self._mode is AutoresetMode.DISABLED or isinstance(
            env, AsyncVectorEnv
        )
        self._steps, self._totals = np.zeros(env.num_envs, int), np.zeros(env.num_envs)
        self._succeeded, self._resetting = np.zeros((2, env.num_envs), bool)
        self._ends_differ: bool | None = None
        # Gymnasium counts up from this seed, so neighbouring runs must get distant ones.
        raw, info = env.reset(seed=seeds[0])
        everyone = np.ones(env.num_envs, bool)
        self._allowed = np.ones((env.num_envs, self._codec.actions), bool)
        obs = self._encode(raw)
        self._read_masks(raw, info, everyone, over=~everyone)
        return obs

    def allowed(self) -> np.ndarray | None:
        return self._allowed.copy() if self._masked else None

    def _read_masks(self, batch: Any, info: Any, actors: np.ndarray, over: np.ndarray) -> None:
        """Reads what these actors may do next."""
        if not self._masked and (self._met_masks or not (info or isinstance(batch, Mapping))):
            return
        for actor, obs in enumerate(self._split(batch)):
            if actors[actor]:
                mask = self._read_mask(obs, _entry(info, actor), over[actor])
                self._allowed[actor] = True if mask is None else mask

    def step(self, actions: np.ndarray) -> Advance:
        raw, rewards, terminated, truncated, info = self._env.step(self._codec.choices[actions])
        real = ~self._resetting
        rewards = np.array([finite_reward(reward) for reward in rewards]) * real
        terminated, truncated = np.logical_and(terminated, real), np.logical_and(truncated, real)
        ended, obs = terminated | truncated, self._encode(raw)
        successors, reported = obs.copy(), np.zeros(len(real), bool)
        if self._to_record:
            self._record(actions.tolist(), obs, rewards, terminated, truncated)
        self._steps += real
        at_limit = self._steps >= self._rules.limit
        over = np.where(ended, self._mode is not AutoresetMode.SAME_STEP, at_limit)
        self._read_masks(raw, info, np.ones_like(real), over)
        masks = self.allowed()
        for actor in np.flatnonzero(real).tolist() if info else ():
            entry = outer = _entry(info, actor)
            if ended[actor] and self._mode is AutoresetMode.SAME_STEP:
                successors[actor] = self._codec.encode(outer["final_obs"])
                self._ends_differ = self._ends_differ or (successors[actor] != obs[actor]).any()
                entry = outer.get("final_info", {})
                if masks is not None:
                    masks[actor] = self._read_mask(outer["final_obs"], entry, over=True)
            reported[actor] = reports_success(entry)
            self._read_statistics(entry.get("episode", outer.get("episode")))

        if self._rules.paid_ending:
            reported |= terminated & (rewards > 0)

        if (at_limit & ~terminated).any():
            self._note_cut()
            if any(hasattr(layer, "episode_returns") for layer in layers_of(self._env)):
                self._note("raw_return may leave out the episodes that were cut short.")
        cut = at_limit & ~ended
        reset = cut | (ended & (self._mode is AutoresetMode.DISABLED))
        if reset.any():
            if not self._resets_singly:
                reset, cut = np.ones_like(reset), real & ~ended
                self._note("This vector resets only as a whole, so each cut ended every episode.")
            options = {"reset_mask": reset.copy()} if self._resets_singly else None
            raw, info = self._env.reset(options=options)
            obs[reset] = self._encode(raw)[reset]
            self._read_masks(raw, info, reset, over=~reset)
        success = self._successes(rewards, reported, over=ended | cut)

        self._resetting = ended & ~reset & (self._mode is AutoresetMode.NEXT_STEP)
        first = (ended | reset | ~real) & ~self._resetting
        step = Step(
            successors, rewards.astype(np.float32), terminated, truncated | cut, success, {}, masks
        )
        return Advance(step, real, obs, first)

    def _successes(self, rewards: np.ndarray, reported: np.ndarray, over: np.ndarray) -> np.ndarray:
        """Which actors succeed in this step. Starts the sums again for episodes that are over."""
        self._totals += rewards
        if self._rules.success_return is None:
            success = reported & ~self._succeeded
        else:
            success = over & (self._totals >= self._rules.success_return)
        self._succeeded = (self._succeeded | success) & ~over
        self._steps[over], self._totals[over] = 0, 0
        return success

    def _encode(self, batch: Any) -> np.ndarray:
        return np.array([self._codec.encode(obs) for obs in self._split(batch)])

    def _split(self, batch: Any) -> Iterator[Any]:
        space = self._env.observation_space
        if self._codec.is_minigrid:  # Gymnasium cannot iterate over missions.
            space = Dict({key: part for key, part in space.items() if key != "mission"})
        return iterate(space, batch)

    def notes(self) -> list[str]:
        if self._guarded or self._ends_differ is None or self._ends_differ:
            return super().notes()
        return [
            *super().notes(),
            "Every episode's last observation equalled the next one's first. If the environment "
            "changes one array in place, its reset overwrote the last: return a copy from step.",
        ]
