"""Running single Gymnasium environments, one per actor."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from leadline.core.environment import Advance, LoneStep, Step
from leadline.envs.gymnasium.guard import Guard
from leadline.envs.gymnasium.masks import KEYS as MASK_KEYS
from leadline.envs.gymnasium.simulator import GymnasiumSimulator, finite_reward, reports_success
from leadline.errors import InputError


class _Episode:
    __slots__ = ("allowed", "obs", "raw", "steps", "succeeded", "total")

    def __init__(self, raw: Any, obs: np.ndarray, allowed: Any) -> None:
        self.raw, self.obs, self.allowed = raw, obs, allowed
        self.steps, self.total, self.succeeded = 0, 0.0, False


class Copies(GymnasiumSimulator):
    def _first_observations(self, seeds: list[int]) -> np.ndarray:
        self._guards = [Guard(env, self._rules.reset_options, self._masked) for env in self._envs]
        pairs = zip(self._guards, seeds, strict=True)
        self._episodes = [self._begin(env.reset(seed=seed)) for env, seed in pairs]
        return np.array([episode.obs for episode in self._episodes])

    def _begin(self, answer: Any) -> _Episode:
        if not (isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], Mapping)):
            raise InputError("The environment's reset must return (observation, info).")
        return _Episode(answer[0], self._codec.encode(answer[0]), self._read_mask(*answer))

    def allowed(self) -> np.ndarray | None:
        if not self._masked:
            return None
        return np.array([episode.allowed for episode in self._episodes])

    @property
    def step_alone(self) -> Callable[[int], LoneStep] | None:
        return functools.partial(self._step, 0) if len(self._envs) == 1 else None

    def step(self, actions: np.ndarray) -> Advance:
        rows = map(self._step, range(len(actions)), actions.tolist())
        successors, rewards, terminated, truncated, successes, masks, obs = map(
            np.array, zip(*rows, strict=True)
        )
        flags, allowed = (terminated, truncated, successes), masks if self._masked else None
        step = Step(successors, rewards.astype(np.float32), *flags, {}, allowed)
        return Advance(step, np.ones(len(actions), bool), obs, terminated | truncated)

    def _step(self, actor: int, action: Any) -> LoneStep:
        env, episode = self._guards[actor], self._episodes[actor]
        limit, _, success_return, within, paid_ending, _, _ = self._rules
        if self.pilots:
            answer = env.step(self.pilots[actor](episode.raw, not episode.steps, episode.allowed))
        else:
            answer = env.step(self._codec.action(action))
        if (count := len(answer) if isinstance(answer, (tuple, list)) else 1) != 5:
            raise InputError(
                "The environment's step must return (observation, reward, terminated, truncated, "
                f"info), but it returned {count} value{'s' * (count != 1)}."
            )
        obs, reward, terminated, truncated, info = answer
        episode.obs = successor = self._codec.encode(obs)
        episode.raw = obs
        reward, terminated, truncated = finite_reward(reward), bool(terminated), bool(truncated)
        if self._to_record:
            self._record([action], successor, reward, terminated, truncated)
        episode.steps += 1
        episode.total += reward
        if not terminated and (episode.steps >= limit or (truncated and within)):
            self._note_cut()
            if not truncated and env.has_wrapper_attr("episode_returns"):
                self._read_statistics({"r": env.get_wrapper_attr("episode_returns")})
            truncated = True
        over, success = terminated or truncated, paid_ending and terminated and reward > 0
        if info:
            self._read_statistics(info.get("episode"))
            success = success or (success_return is None and reports_success(info))
        if success_return is not None:
            success = over and episode.total >= success_return
        elif success:
            success, episode.succeeded = not episode.succeeded, True
        if self._masked or (info and any(map(info.__contains__, MASK_KEYS))):
            episode.allowed = self._read_mask(obs, info, over)
        if over:
            self._episodes[actor] = self._begin(env.reset())
        mask, following = episode.allowed, self._episodes[actor].obs
        return successor, float(np.float32(reward)), terminated, truncated, success, mask, following
