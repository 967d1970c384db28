"""Running single Gymnasium environments, one per actor."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from leadline.core.environment import Advance, LoneStep, Step
from leadline.envs.gymnasium.masks import KEY as MASK_KEY
from leadline.envs.gymnasium.observations import MISFITS
from leadline.envs.gymnasium.simulator import GymnasiumSimulator, finite_reward
from leadline.envs.gymnasium.success import reports_success
from leadline.errors import InputError

# Read-only arrays for one actor's flags, indexed by the flag. Reusing them saves microseconds.
_FLAG = _NO, _YES = (np.broadcast_to(False, 1), np.broadcast_to(True, 1))
# This makes a named tuple from all its fields in half the time that its constructor takes.
_new = tuple.__new__
_NUMBERS = (float, int)


def _read_only(reward: float) -> np.ndarray:
    rewards = np.array((reward,), np.float32)
    rewards.setflags(write=False)
    return rewards


class _Episode:
    __slots__ = ("allowed", "obs", "steps", "succeeded", "total")

    def __init__(self, obs: np.ndarray, allowed: Any) -> None:
        self.obs, self.allowed = obs, allowed
        self.steps, self.total, self.succeeded = 0, 0.0, False


class Copies(GymnasiumSimulator):
    def _first_observations(self, seeds: list[int]) -> np.ndarray:
        # What `step` needs of the codec, looked up once.
        self._encode, self._first_action = self._codec.translation.encode, self._codec.first_action
        self._combination = self._codec.action if self._codec.action_parts else None
        self._reward, self._rounded, self._rewards = 0.0, 0.0, _read_only(0.0)  # The last one.
        self._plain_steps = 0 if self._masked else self._rules.limit - 1
        pairs = zip(self._envs, seeds, strict=True)
        self._episodes = [self._begin(env.reset(seed=seed)) for env, seed in pairs]
        return np.array([episode.obs for episode in self._episodes])

    def _begin(self, answer: Any) -> _Episode:
        if not (isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], Mapping)):
            raise InputError("The environment's reset must return (observation, info).")
        return _Episode(self._codec.encode(answer[0]), self._read_mask(*answer))

    def allowed(self) -> np.ndarray | None:
        if not self._masked:
            return None
        return np.array([episode.allowed for episode in self._episodes])

    @property
    def step_alone(self) -> Callable[[int], LoneStep] | None:
        return self._step_alone if len(self._envs) == 1 else None

    def step(self, actions: np.ndarray) -> Advance:
        if len(self._envs) > 1:
            return self._step_several(actions)
        successor, _, terminated, truncated, success, mask, obs = self._step_alone(actions.item())
        flags = _FLAG[terminated], _FLAG[truncated], _FLAG[success]
        masks = None if mask is None else mask[None]
        step = _new(Step, (successor[None], self._rewards, *flags, {}, masks))
        return _new(Advance, (step, _YES, obs[None], _FLAG[terminated or truncated]))

    def _step_alone(self, action: int) -> LoneStep:
        episode, combination = self._episodes[0], self._combination
        answer = self._envs[0].step(
            combination(action) if combination else action + self._first_action
        )
        # In most steps only the observation is new, and there is nothing else to check.
        if type(answer) is tuple and len(answer) == 5 and episode.steps < self._plain_steps:
            obs, reward, terminated, truncated, info = answer
            same = type(reward) in _NUMBERS and reward == self._reward
            if same and not (terminated or truncated or info):
                try:
                    shown = self._encode(obs)
                except MISFITS as error:
                    raise self._codec.misfit(obs, error) from None
                episode.steps += 1
                episode.total += reward
                return shown, self._rounded, False, False, False, None, shown
        shown, reward, terminated, truncated, success, _, mask = self._read(0, answer)
        if reward != self._reward:
            self._reward, self._rewards = reward, _read_only(reward)
            self._rounded = self._rewards.item()
        return shown, self._rounded, terminated, truncated, success, mask, self._episodes[0].obs

    def _step_several(self, actions: np.ndarray) -> Advance:
        rows = [
            self._read(actor, self._envs[actor].step(self._codec.action(action)))
            for actor, action in enumerate(actions.tolist())
        ]
        successors, rewards, *flags, over, masks = map(np.array, zip(*rows, strict=True))
        step = Step(successors, rewards.astype(np.float32), flags[0], flags[1], flags[2], {})
        step = step._replace(action_mask=masks) if self._masked else step
        obs = np.array([episode.obs for episode in self._episodes])
        return Advance(step, np.ones(len(rows), bool), obs, over)

    def _read(
        self, actor: int, answer: Any
    ) -> tuple[np.ndarray, float, bool, bool, bool, bool, np.ndarray | None]:
        """The successor, reward, terminated, truncated, success, whether it is over, and mask."""
        env, episode = self._envs[actor], self._episodes[actor]
        limit, _, success_return, within, paid_ending, _ = self._rules
        if (count := len(answer) if isinstance(answer, (tuple, list)) else 1) != 5:
            raise InputError(
                "The environment's step must return (observation, reward, terminated, truncated, "
                f"info), but it returned {count} value{'s' * (count != 1)}."
            )
        obs, reward, terminated, truncated, info = answer
        episode.obs = successor = self._codec.encode(obs)
        reward, terminated, truncated = finite_reward(reward), bool(terminated), bool(truncated)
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
        if self._masked or (info and MASK_KEY in info):
            episode.allowed = self._read_mask(obs, info, over)
        if over:
            self._episodes[actor] = self._begin(env.reset())
        return successor, reward, terminated, truncated, success, over, episode.allowed
