"""Running single Gymnasium environments, one per actor."""

import warnings
from collections.abc import Mapping, Sequence

import gymnasium
import numpy as np

from leadline.core.environment import Advance, Simulator, Step
from leadline.envs.gymnasium.episodes import Rules, episode_seed, finite_reward, reports_success
from leadline.envs.gymnasium.spaces import Codec
from leadline.errors import InputError

# Read-only arrays for one actor's flags, indexed by the flag. Reusing them saves microseconds.
_FLAG = (np.broadcast_to(False, 1), np.broadcast_to(True, 1))


class _Copy:
    """One actor's environment. Its episode's number and actions so far are its whole state."""

    def __init__(
        self, env: gymnasium.Env, codec: Codec, rules: Rules, seed: int, actor: int
    ) -> None:
        self.env, self.codec, self.rules, self.seed, self.actor = env, codec, rules, seed, actor
        self.adrift = False

    def begin(self, episode: int) -> np.ndarray:
        self.episode, self.total, self.succeeded = episode, 0.0, False
        self.actions: list[int] = []
        answer = self.env.reset(seed=episode_seed(self.seed, self.actor, episode))
        if not (isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], Mapping)):
            raise InputError("The environment's reset must return (observation, info).")
        self.obs = self.codec.encode(answer[0])
        return self.obs

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, bool, bool, bool]:
        """The successor, reward, terminated, truncated, success, real and first."""
        if self.adrift:
            self.adrift = False
            return self.begin(self.episode + 1), 0.0, False, False, False, False, True
        answer = self.env.step(action + self.codec.first_action)
        if len(answer) != 5:
            raise InputError(
                "The environment's step must return (observation, reward, terminated, truncated, "
                f"info), but it returned {len(answer)} values."
            )
        obs, reward, terminated, truncated, info = answer
        self.obs = successor = self.codec.encode(obs)
        self.actions.append(action)
        reward = finite_reward(reward)
        self.total += reward
        terminated, truncated = bool(terminated), bool(truncated)
        truncated |= len(self.actions) >= self.rules.limit
        over = terminated or truncated
        if self.rules.success_return is None:
            success = bool(info) and not self.succeeded and reports_success(info)
            self.succeeded |= success
        else:
            success = over and self.total >= self.rules.success_return
        if over:
            self.begin(self.episode + 1)
        return successor, reward, terminated, truncated, success, True, over


class Copies(Simulator):
    """Seeds every episode, so that a run can be restored by playing its last actions again."""

    def __init__(
        self, envs: Sequence[gymnasium.Env], codec: Codec, rules: Rules, seed: int, *, owned: bool
    ) -> None:
        self._copies = [_Copy(env, codec, rules, seed, actor) for actor, env in enumerate(envs)]
        self._owned = owned

    def start(self) -> np.ndarray:
        return np.array([copy.begin(0) for copy in self._copies])

    def step(self, actions: np.ndarray) -> Advance:
        if len(self._copies) == 1:
            copy = self._copies[0]
            obs, reward, terminated, truncated, success, real, first = copy.step(actions.item())
            rewards = np.array((reward,), np.float32)
            step = Step(obs[None], rewards, _FLAG[terminated], _FLAG[truncated], _FLAG[success], {})
            return Advance(step, _FLAG[real], copy.obs[None], _FLAG[first])
        rows = [copy.step(a) for copy, a in zip(self._copies, actions.tolist(), strict=True)]
        successors, rewards, *flags = map(np.array, zip(*rows, strict=True))
        step = Step(successors, rewards.astype(np.float32), flags[0], flags[1], flags[2], {})
        return Advance(step, flags[3], np.array([copy.obs for copy in self._copies]), flags[4])

    def save(self) -> dict[str, np.ndarray]:
        return {
            "episodes": np.array([copy.episode for copy in self._copies]),
            "lengths": np.array([len(copy.actions) for copy in self._copies]),
            "actions": np.array([a for copy in self._copies for a in copy.actions], np.int32),
            "obs": np.array([copy.obs for copy in self._copies]),
        }

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        played = np.split(saved["actions"], np.cumsum(saved["lengths"])[:-1])
        for copy, episode, actions, obs in zip(
            self._copies, saved["episodes"].tolist(), played, saved["obs"], strict=True
        ):
            copy.begin(episode)
            for action in actions.tolist():
                copy.step(action)
            copy.adrift = copy.episode != episode or not np.array_equal(copy.obs, obs)
        if any(copy.adrift for copy in self._copies):
            warnings.warn(
                "The environment did not repeat an episode from the same seed and actions, so the "
                "run continues with a new episode. Draw from self.np_random to resume exactly.",
                stacklevel=2,
            )

    def close(self) -> None:
        if self._owned:
            for copy in self._copies:
                copy.env.close()
