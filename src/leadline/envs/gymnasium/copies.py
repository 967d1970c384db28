"""Running single Gymnasium environments, one per actor."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from leadline.core.environment import Advance, Step
from leadline.envs.gymnasium.simulator import GymnasiumSimulator, finite_reward
from leadline.envs.gymnasium.success import reports_success
from leadline.errors import InputError

# Read-only arrays for one actor's flags, indexed by the flag. Reusing them saves microseconds.
_FLAG = (np.broadcast_to(False, 1), np.broadcast_to(True, 1))


class _Episode:
    def __init__(self, obs: np.ndarray) -> None:
        self.obs, self.steps, self.total, self.succeeded = obs, 0, 0.0, False


class Copies(GymnasiumSimulator):
    def _first_observations(self, seeds: list[int]) -> np.ndarray:
        pairs = zip(self._envs, seeds, strict=True)
        self._episodes = [self._begin(env.reset(seed=seed)) for env, seed in pairs]
        return np.array([episode.obs for episode in self._episodes])

    def _begin(self, answer: Any) -> _Episode:
        if not (isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], Mapping)):
            raise InputError("The environment's reset must return (observation, info).")
        return _Episode(self._codec.encode(answer[0]))

    def step(self, actions: np.ndarray) -> Advance:
        if len(self._envs) == 1:
            obs, reward, terminated, truncated, success, first = self._step(0, actions.item())
            rewards = np.array((reward,), np.float32)
            step = Step(obs[None], rewards, _FLAG[terminated], _FLAG[truncated], _FLAG[success], {})
            return Advance(step, _FLAG[True], self._episodes[0].obs[None], _FLAG[first])
        rows = [self._step(*pair) for pair in enumerate(actions.tolist())]
        successors, rewards, *flags, over = map(np.array, zip(*rows, strict=True))
        step = Step(successors, rewards.astype(np.float32), flags[0], flags[1], flags[2], {})
        obs = np.array([episode.obs for episode in self._episodes])
        return Advance(step, np.ones(len(rows), bool), obs, over)

    def _step(self, actor: int, action: int) -> tuple[np.ndarray, float, bool, bool, bool, bool]:
        """The successor, reward, terminated, truncated, success, and whether it is over."""
        env, episode, rules = self._envs[actor], self._episodes[actor], self._rules
        answer = env.step(self._codec.action(action))
        if (count := len(answer) if isinstance(answer, tuple | list) else 1) != 5:
            raise InputError(
                "The environment's step must return (observation, reward, terminated, truncated, "
                f"info), but it returned {count} value{'s' * (count != 1)}."
            )
        obs, reward, terminated, truncated, info = answer
        episode.obs = successor = self._codec.encode(obs)
        reward, terminated, truncated = finite_reward(reward), bool(terminated), bool(truncated)
        episode.steps += 1
        episode.total += reward
        if not terminated and (episode.steps >= rules.limit or (truncated and rules.within)):
            self._note_cut()
            if not truncated and env.has_wrapper_attr("episode_returns"):
                self._read_statistics({"r": env.get_wrapper_attr("episode_returns")})
            truncated = True
        over = terminated or truncated
        if info:
            self._read_statistics(info.get("episode"))
        if rules.success_return is None:
            paid = rules.paid_ending and terminated and reward > 0
            success = not episode.succeeded and (paid or (bool(info) and reports_success(info)))
            episode.succeeded |= success
        else:
            success = over and episode.total >= rules.success_return
        if over:
            self._episodes[actor] = self._begin(env.reset())
        return successor, reward, terminated, truncated, success, over
