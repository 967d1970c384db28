"""Running a Gymnasium vector environment, whichever way it resets itself."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Dict
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import iterate
from gymnasium.wrappers.vector import RecordEpisodeStatistics

from leadline.core.environment import Advance, Step
from leadline.envs.gymnasium.guard import Guard
from leadline.envs.gymnasium.layers import autoreset_mode, layers_of
from leadline.envs.gymnasium.masks import KEYS as MASK_KEYS
from leadline.envs.gymnasium.simulator import (
    SUCCESS_KEYS,
    GymnasiumSimulator,
    Rules,
    finite_reward,
    reports_success,
)
from leadline.errors import InputError

_READ_FROM_INFO = (*SUCCESS_KEYS, *MASK_KEYS, "episode", "r", "final_obs", "final_info")
_SUSPICIOUS_ENDINGS = 5


class _Guard(Guard):
    """Truncates one copy from within, and keeps its last observation from the reset that follows.

    Wrappers around the vector then see nothing but its usual resets.
    """

    def __init__(self, env: gymnasium.Env, rules: Rules) -> None:
        super().__init__(env, rules.reset_options, bool(rules.masked))
        self._limit, self._steps = rules.limit, 0

    def reset(self, **arguments: Any) -> Any:
        self._steps = 0
        return super().reset(**arguments)

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = super().step(action)
        self._steps += 1
        if self._steps >= self._limit and not (terminated or truncated):
            truncated = True
            if self.has_wrapper_attr("episode_returns"):
                info = {**info, "episode": {"r": self.get_wrapper_attr("episode_returns")}}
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
            core.envs = [_Guard(inner, self._rules) for inner in bare]
        # A wrapper may refuse to reset only some copies, and a native vector would reset all.
        self._resets_singly = self._mode is AutoresetMode.DISABLED or isinstance(
            env, AsyncVectorEnv
        )
        self._steps, self._totals = np.zeros(env.num_envs, int), np.zeros(env.num_envs)
        self._succeeded, self._resetting = np.zeros((2, env.num_envs), bool)
        self._counters = [x for x in layers_of(env) if isinstance(x, RecordEpisodeStatistics)]
        self._overwritten: float = 0 if isinstance(core, AsyncVectorEnv) else -np.inf
        # Gymnasium counts up from this seed, so neighbouring runs must get distant ones.
        raw, info = env.reset(seed=seeds[0])
        everyone = np.ones(env.num_envs, bool)
        self._allowed = np.ones((env.num_envs, *self._codec.task.mask_shape), bool)
        obs = self._obs = self._encode(raw)
        self._raw = dict(enumerate(self._split(raw)))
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
        raw, rewards, terminated, truncated, info = self._env.step(
            self._piloted() if self.pilots else self._codec.batch_of_actions(actions)
        )
        self._raw = dict(enumerate(self._split(raw))) if self.pilots else {}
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
                if truncated[actor] and not np.isscalar(outer["final_obs"]):
                    self._check_kept(successors[actor], obs[actor], self._obs[actor])
                entry = outer.get("final_info", {})
                if masks is not None:
                    masks[actor] = self._read_mask(outer["final_obs"], entry, over=True)
            reported[actor] = reports_success(entry)
            self._read_statistics(entry.get("episode", outer.get("episode")))

        if self._rules.paid_ending:
            reported |= terminated & (rewards > 0)

        if (at_limit & ~terminated).any():
            self._note_cut()
        cut = at_limit & ~ended
        reset = cut | (ended & (self._mode is AutoresetMode.DISABLED))
        if reset.any():
            if not (self._resets_singly or (reset | ended | ~real).all()):
                raise InputError(
                    "This vector resets only as a whole, so a time limit would cut other episodes "
                    "short. Make it with its own limit, or give an ID and agent.actors."
                )
            reset = reset if self._resets_singly else np.ones_like(reset)
            for total in self._totals_so_far()[cut] if cut.any() else ():
                self._read_statistics(None if np.isnan(total) else {"r": total})
            options = {"reset_mask": reset.copy()} if self._resets_singly else None
            totals = [np.where(reset, 0, counter.episode_returns) for counter in self._counters]
            waiting = [counter.prev_dones & ~reset for counter in self._counters]
            raw, info = self._env.reset(options=options)
            # Gymnasium's counter never sees the mask, and would forget the other episodes too.
            for counter, *kept in zip(self._counters, totals, waiting, strict=True):
                counter.episode_returns, counter.prev_dones = kept
            obs[reset] = self._encode(raw)[reset]
            self._raw |= {actor: x for actor, x in enumerate(self._split(raw)) if reset[actor]}
            self._read_masks(raw, info, reset, over=~reset)
        for counter in self._counters if self._mode is AutoresetMode.SAME_STEP else ():
            # It would take the next step for a reset, and leave out its reward.
            counter.episode_returns[counter.prev_dones] = 0
            counter.prev_dones = np.zeros_like(counter.prev_dones)
        self._obs, success = obs, self._successes(rewards, reported, over=ended | cut)

        self._resetting = ended & ~reset & (self._mode is AutoresetMode.NEXT_STEP)
        first = (ended | reset | ~real) & ~self._resetting
        step = Step(
            successors, rewards.astype(np.float32), terminated, truncated | cut, success, {}, masks
        )
        return Advance(step, real, obs, first)

    def _piloted(self) -> np.ndarray:
        masks = self._allowed if self._masked else [None] * len(self.pilots)
        asked = zip(self.pilots, self._raw.values(), self._steps == 0, masks, strict=True)
        return np.array([rule(obs, first, mask) for rule, obs, first, mask in asked])

    def _totals_so_far(self) -> np.ndarray:
        """Each episode's, as `RecordEpisodeStatistics` has it. NaN without one."""
        core = self._env.unwrapped
        if self._counters:
            return self._counters[0].episode_returns
        if isinstance(core, AsyncVectorEnv) and all(
            core.call("has_wrapper_attr", "episode_returns")
        ):
            return np.array(core.get_attr("episode_returns"))
        return np.full(core.num_envs, np.nan)

    def _check_kept(self, last: np.ndarray, first: np.ndarray, before: np.ndarray) -> None:
        """In another process, a reset may overwrite the last observation before it is sent."""
        self._overwritten += (last != before).any() if (last == first).all() else -np.inf
        if self._overwritten >= _SUSPICIOUS_ENDINGS:
            raise InputError(
                "Each episode's last observation equals the next one's first, as when reset "
                "overwrites one array. Return a copy from step, or use another autoreset mode."
            )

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
        if not self._codec.is_minigrid:
            return iterate(space, batch)
        # Gymnasium cannot iterate over missions.
        rest = iterate(Dict({key: x for key, x in space.items() if key != "mission"}), batch)
        return (obs | {"mission": text} for obs, text in zip(rest, batch["mission"], strict=True))
